/* The bounds check of embedding tables. Each kernel's last block to finish draws the conclusion. */
#include "cuda/kernels/tables/bags.cuh"

namespace
{

constexpr int BLOCKS_PER_PROCESSOR = 8;

struct Check {
    br_lookup lookup;
    int64_t *repaired;
    br_reduction_state *state;
    br_faults *tally;
};

/* Every thread of the block must call this. The last block sees what all the others wrote. */
__device__ bool finishes_last(br_reduction_state *state)
{
    __shared__ bool is_last;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) {
        is_last = atomicInc(&state->finished_blocks, gridDim.x - 1) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    return is_last;
}

__device__ void note_fault(br_reduction_state *state, int64_t position)
{
    atomicAdd(&state->faults, 1ull);
    atomicMax(&state->first_fault_inverted, ~(unsigned long long)position);
}

struct Noted {
    int64_t count, first;

    /* Leaves zeros behind. */
    __device__ explicit Noted(br_reduction_state *state)
        : count((int64_t)atomicExch(&state->faults, 0ull)),
          first((int64_t)~atomicExch(&state->first_fault_inverted, 0ull))
    {
    }

    __device__ void add_to(br_faults *tally, br_index_array values, int feature) const
    {
        if (tally->bad_indices == 0 && tally->bad_offsets == 0)
            *tally = {0, 0, first, br_index_at(values, first), feature};
        (feature < 0 ? tally->bad_offsets : tally->bad_indices) += count;
    }
};

/* By one block, as bad offsets are rare. Each thread has a stretch, and goes over it twice. */
__device__ void repair(const Check &job)
{
    __shared__ int64_t stretch_ends[BLOCK_THREADS];
    const br_lookup &lookup = job.lookup;
    const int64_t length = br_ceil_div(lookup.bags + 1, BLOCK_THREADS),
                  first = threadIdx.x * length, end = br_min(first + length, lookup.bags + 1);
    int64_t before = 0;
    for (int64_t bag = first; bag < end; bag++)
        before = br_repaired_offset(br_index_at(lookup.offsets, bag), before, lookup.lookups);
    stretch_ends[threadIdx.x] = before;
    __syncthreads();
    before = 0;
    for (unsigned earlier = 0; earlier < threadIdx.x; earlier++)
        before = br_max(before, stretch_ends[earlier]);
    for (int64_t bag = first; bag < end; bag++) {
        const int64_t offset = br_index_at(lookup.offsets, bag);
        job.repaired[bag] = before = bag == lookup.bags
                                         ? lookup.lookups
                                         : br_repaired_offset(offset, before, lookup.lookups);
        if (before != offset)
            note_fault(job.state, bag);
    }
    __threadfence();
    __syncthreads();
    if (threadIdx.x != 0)
        return;
    const Noted noted(job.state);
    if (job.tally)
        noted.add_to(job.tally, lookup.offsets, -1);
}

__global__ void __launch_bounds__(BLOCK_THREADS) offsets_kernel(const __grid_constant__ Check job)
{
    __shared__ bool needs_repair;
    const br_lookup &lookup = job.lookup;
    for (int64_t bag = Team(0).index; bag <= lookup.bags; bag += teams_in_grid(0)) {
        const int64_t offset = job.repaired[bag] = br_index_at(lookup.offsets, bag);
        if (offset < (bag ? br_index_at(lookup.offsets, bag - 1) : 0) ||
            (bag == lookup.bags && offset != lookup.lookups))
            atomicMax(&job.state->largest, 1u);
    }
    if (!finishes_last(job.state))
        return;
    if (threadIdx.x == 0)
        needs_repair = atomicExch(&job.state->largest, 0u);
    __syncthreads();
    if (needs_repair)
        repair(job);
}

__global__ void __launch_bounds__(BLOCK_THREADS) indices_kernel(const __grid_constant__ Check job)
{
    const br_lookup &lookup = job.lookup;
    for (int64_t position = start_of(lookup, 0) + Team(0).index; position < lookup.lookups;
         position += teams_in_grid(0)) {
        const int64_t index = br_index_at(lookup.indices, position);
        const int feature = segment_of_position(lookup, position).feature;
        if (br_is_bad_index(index, table_of(lookup, feature).rows))
            note_fault(job.state, position);
    }
    if (!finishes_last(job.state) || threadIdx.x != 0)
        return;
    const Noted noted(job.state);
    if (noted.count)
        noted.add_to(job.tally, lookup.indices, segment_of_position(lookup, noted.first).feature);
}

int64_t few_blocks_for(br_launch_site site, int64_t threads)
{
    return br_min(blocks_for(threads, 0), site.processors * BLOCKS_PER_PROCESSOR);
}

} // namespace

cudaError_t br_launch_offset_repair(br_launch_site site, const br_lookup *lookup, int64_t *repaired,
                                    br_reduction_state *state, br_faults *tally)
{
    return launch(offsets_kernel, few_blocks_for(site, lookup->bags + 1), BLOCK_THREADS, site,
                  Check{*lookup, repaired, state, tally});
}

cudaError_t br_launch_index_check(br_launch_site site, const br_lookup *lookup,
                                  br_reduction_state *state, br_faults *tally)
{
    return launch(indices_kernel, few_blocks_for(site, lookup->lookups), BLOCK_THREADS, site,
                  Check{*lookup, nullptr, state, tally});
}
