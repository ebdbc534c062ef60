/* Weight-only GEMM for a few rows of x. Decoding the weights for cuBLASLt would move five bytes for
 * each, and this moves one. A warp has two rows of w, which share its loads of x. */
#include "cuda/kernels/epilogue.cuh"
#include "cuda/kernels/packs.cuh"

namespace
{

constexpr int MAX_X_ROWS = 4, W_ROWS = 2, LENGTH = 16, THREADS = 128;

using WeightKinds = Kinds<BITROOF_E4M3FN, BITROOF_E5M2, BITROOF_INT8>;

struct Stream {
    Matrix x, w;
    Epilogue epilogue;
};

/* A row past the last repeats the last. */
template <Kind kind>
__device__ Values<LENGTH> values_at(const Matrix &matrix, int64_t row, int64_t col)
{
    const Place<int64_t> at = {br_min(row, matrix.rows - 1), col, LENGTH};
    return decode_pack(load_pack<kind, LENGTH>(matrix, at));
}

template <Kind weights, int x_rows>
__global__ void __launch_bounds__(THREADS, 4) weight_stream_kernel(const Stream job)
{
    const Team warp(WARP_SHIFT);
    const int64_t first = warp.index * W_ROWS;
    float sums[x_rows * W_ROWS] = {};
#pragma unroll(MAX_X_ROWS / x_rows)
    for (int64_t col = warp.member * LENGTH; col < job.w.cols; col += WARP * LENGTH) {
        const Values<LENGTH> w[W_ROWS] = {values_at<weights>(job.w, first, col),
                                          values_at<weights>(job.w, first + 1, col)};
#pragma unroll
        for (int row = 0; row < x_rows; row++) {
            const Values<LENGTH> x = values_at<BITROOF_BF16>(job.x, row, col);
#pragma unroll
            for (int i = 0; i < LENGTH * W_ROWS; i++) {
                float &sum = sums[row * W_ROWS + i % W_ROWS];
                sum = fmaf(x.at[i / W_ROWS], w[i % W_ROWS].at[i / W_ROWS], sum);
            }
        }
    }
    float own = 0; /* lane i finishes sum i */
#pragma unroll
    for (int i = 0; i < x_rows * W_ROWS; i++) {
        sums[i] = warp.sum(sums[i]);
        own = warp.member == i ? sums[i] : own;
    }
    const int64_t row = warp.member / W_ROWS, col = first + warp.member % W_ROWS;
    if (row < job.x.rows && col < job.w.rows)
        job.epilogue.y.set(row, col, job.epilogue.result(row, col, own), false);
}

} // namespace

bool br_suits_weight_stream(const br_product *product)
{
    return product->x.values.rows <= MAX_X_ROWS &&
           kind_of(product->x.values, LENGTH) == BITROOF_BF16 &&
           WeightKinds::have(kind_of(product->w.values, LENGTH)) &&
           !br_has_blocks_along_k(&product->x) && !br_has_blocks_along_k(&product->w);
}

cudaError_t br_launch_weight_stream(br_launch_site site, const br_product *product)
{
    const Stream job = {product->x.values, product->w.values, *product};
    return WeightKinds::with(job.w.format.id, [&](auto weights) {
        const auto kernel = job.x.rows == 1 ? weight_stream_kernel<weights(), 1>
                                            : weight_stream_kernel<weights(), MAX_X_ROWS>;
        return launch(kernel, br_ceil_div(job.w.rows, W_ROWS * THREADS / WARP), THREADS, site, job);
    });
}
