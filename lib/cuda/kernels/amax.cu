#include "cuda/kernels/rows.cuh"

namespace
{

/* Enough to fill each multiprocessor, and few enough that their atomics cost nothing. */
constexpr int BLOCKS_PER_PROCESSOR = 4;

template <Kind kind> constexpr int LENGTH = kind == ANY ? 2 : PACK;
constexpr int PACKS = 4;

struct Amax {
    Matrix in;
    Stretches stretches;
    enum Use { PLAIN, CHOOSES_SCALE, RAISES } use;
    br_scale_rule rule;
    br_reduction_state *state;
    float *result;
};

__device__ float conclude(const Amax &job, float amax)
{
    if (job.use != Amax::CHOOSES_SCALE)
        return job.use == Amax::RAISES ? fmaxf(*job.result, br_reported_amax(amax)) : amax;
    if (job.rule.method == BR_SCALE_NVFP4)
        return br_choose_tensor_scale(&job.rule, amax);
    const br_block_scale chosen = br_choose_fp32_scale(&job.rule, amax);
    job.state->factor = chosen.factor;
    return chosen.scale;
}

/* The last block to finish sees every other block's maximum. */
__device__ void contribute(const Amax &job, unsigned largest)
{
    atomicMax(&job.state->largest, largest);
    __threadfence();
    if (atomicInc(&job.state->finished_blocks, gridDim.x - 1) == gridDim.x - 1)
        *job.result = conclude(job, __uint_as_float(atomicExch(&job.state->largest, 0)));
}

/* It goes backwards, so that a cast which follows finds the start of the matrix in L2. */
template <Kind kind>
__global__ void __launch_bounds__(BLOCK_THREADS, BLOCKS_PER_PROCESSOR) amax_kernel(const Amax job)
{
    const Team team(job.stretches.team_shift);
    const int64_t teams = teams_in_grid(job.stretches.team_shift);
    int32_t largest = 0;
    for (int64_t stretch = job.stretches.count - 1 - team.index; stretch >= 0; stretch -= teams) {
        const Share share = job.stretches.share(stretch, team);
        const Matrix in = matrix_from<kind>(job.in, share.row, share.col);
        Raw<kind, LENGTH<kind>> raw[PACKS] = {};
#pragma unroll
        for (int pack = 0; pack < PACKS; pack++)
            if (share.place(pack).exists())
                raw[pack] = load_pack<kind, LENGTH<kind>>(in, share.place(pack));
#pragma unroll
        for (int pack = 0; pack < PACKS; pack++)
            largest = max(largest, largest_magnitude(raw[pack]));
    }
    largest = Team(__ffs(BLOCK_THREADS) - 1).largest(largest);
    if (threadIdx.x == 0)
        contribute(job, largest);
}

cudaError_t launch_amax(br_launch_site site, const br_view &in, Amax::Use use, br_scale_rule rule,
                        br_reduction_state *state, float *result)
{
    return WideKindsOrAny::with(kind_of(in), [&](auto kind) {
        const Stretches stretches(in, LENGTH<kind()>, PACKS);
        const int64_t blocks = br_min(stretches.blocks(), site.processors * BLOCKS_PER_PROCESSOR);
        return launch(amax_kernel<kind()>, blocks, BLOCK_THREADS, site,
                      Amax{in, stretches, use, rule, state, result});
    });
}

} // namespace

cudaError_t br_launch_amax(br_launch_site site, const br_view *in, const br_scale_rule *rule,
                           br_reduction_state *state, float *result)
{
    return launch_amax(site, *in, rule ? Amax::CHOOSES_SCALE : Amax::PLAIN,
                       rule ? *rule : br_scale_rule{}, state, result);
}

cudaError_t br_launch_step_amax(br_launch_site site, const br_view *in, br_reduction_state *state,
                                float *step_amax)
{
    return launch_amax(site, *in, Amax::RAISES, {}, state, step_amax);
}
