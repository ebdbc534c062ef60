/* Sums the contributions to hot rows. Their fixed order makes each column one chain of additions,
 * which one team would feed far too slowly. So a block takes a strip of a row's columns: all of
 * its threads load, and one warp adds what they staged while their next loads are in flight. */
#include "cuda/kernels/tables/rows.cuh"

namespace
{

constexpr int STRIP = WARP, QUADS = STRIP / QUAD, SWEEP = BLOCK_THREADS / QUADS;
constexpr int EACH = 8, BATCH = SWEEP * EACH, BLOCKS_PER_PROCESSOR = 4;

struct Staged {
    alignas(16) float values[BATCH][STRIP];
    float weights[BATCH];
};

/* A thread's part of a batch of contributions. */
template <Kind kind> struct Loaded {
    Raw<kind, QUAD> quads[EACH] = {};
    float weights[EACH] = {};

    __device__ void load(const Pooled &gradient, const br_contribution *batch, int64_t count,
                         int col, int cols)
    {
        br_contribution own[EACH];
#pragma unroll
        for (int i = 0; i < EACH; i++)
            own[i] = batch[br_min(i * SWEEP + threadIdx.x / QUADS, count - 1)];
#pragma unroll
        for (int i = 0; i < EACH; i++) {
            weights[i] = own[i].weight;
            if (col < cols && i * SWEEP < count)
                quads[i] = gradient.load<kind>(own[i].first_value + col, cols - col);
        }
    }

    __device__ void stage(Staged &staged) const
    {
#pragma unroll
        for (int i = 0; i < EACH; i++) {
            const int at = i * SWEEP + threadIdx.x / QUADS;
            *(Raw<BITROOF_FP32, QUAD> *)&staged.values[at][threadIdx.x % QUADS * QUAD] =
                encode_pack<BITROOF_FP32>(decode_pack(quads[i]));
            if (threadIdx.x % QUADS == 0)
                staged.weights[at] = weights[i];
        }
    }
};

/* The first warp's threads get the sums of the strip's columns. */
template <Kind kind>
__device__ float sum_strip(const Pooled &gradient, const br_contribution *next, int64_t left,
                           int first_col, int cols)
{
    __shared__ Staged staged;
    const int col = first_col + (int)threadIdx.x % QUADS * QUAD;
    Loaded<kind> loaded;
    float sum = 0;
    for (int staged_count = 0; staged_count > 0 || left > 0;) {
        if (left > 0)
            loaded.load(gradient, next, left, col, cols);
        if (threadIdx.x < STRIP) {
#pragma unroll 16
            for (int i = 0; i < staged_count; i++)
                sum = fmaf(staged.weights[i], staged.values[i][threadIdx.x], sum);
        }
        __syncthreads();
        loaded.stage(staged);
        __syncthreads();
        staged_count = (int)br_min(left, BATCH);
        next += staged_count;
        left -= staged_count;
    }
    return sum;
}

template <Kind kind>
__global__ void __launch_bounds__(BLOCK_THREADS)
    hot_kernel(const __grid_constant__ br_training job, const Pooled gradient, int strips)
{
    const int64_t tasks = (int64_t)job.progress->hot_runs * strips;
    for (int64_t task = blockIdx.x; task < tasks; task += gridDim.x) {
        const int64_t hot = divide(task, strips);
        const br_run run = job.hot_runs[hot];
        const int first_col = (int)(task - hot * strips) * STRIP,
                  cols = (int)job.lookup.device.tables[run.table].cols;
        if (first_col >= cols)
            continue;
        const float sum =
            sum_strip<kind>(gradient, job.by_row + run.first, run.count, first_col, cols);
        if (threadIdx.x < STRIP && first_col + threadIdx.x < job.widest_cols)
            job.hot_sums[hot * job.widest_cols + first_col + threadIdx.x] = sum;
    }
}

} // namespace

cudaError_t br_launch_hot_sums(br_launch_site site, const br_training *job)
{
    const int strips = (int)br_ceil_div(job->widest_cols, STRIP);
    const int64_t blocks = br_min(job->lookup.lookups / job->hot_length * strips,
                                  site.processors * BLOCKS_PER_PROCESSOR);
    if (blocks == 0)
        return cudaSuccess;
    const Pooled gradient(job->lookup.values);
    return WideKinds::with(gradient.kind, [&](auto kind) {
        return launch(hot_kernel<kind()>, blocks, BLOCK_THREADS, site, *job, gradient, strips);
    });
}
