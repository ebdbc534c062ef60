/* What GEMM's two paths share. gemm_kernels.h describes words, strips and panels. */
#ifndef BR_CPU_GEMM_H
#define BR_CPU_GEMM_H

#include "cpu/backend.h"

typedef struct br_gemm {
    const br_kernels *all_kernels;
    const br_gemm_kernels *kernels;
    const br_product *product;
    int64_t threads;
} br_gemm;

/* MX and NVFP4 scales have so few bits that a word holds a value times its scale exactly. */
static inline bool br_scales_fit_words(const br_operand *operand)
{
    return br_has_blocks_along_k(operand) && operand->scales.format->bits == 8;
}

/* Other scales multiply the sum of each block, which is this long. */
enum { BR_SUM_BLOCK_SHIFT = 7 };

static inline bool br_scales_sums(const br_operand *operand)
{
    return br_has_blocks_along_k(operand) && !br_scales_fit_words(operand);
}

/* Fills `scales` with a row for each of `part`, which starts at (row, k) of the operand. */
br_row_scales br_load_row_scales(const br_gemm *gemm, const br_operand *operand,
                                 const br_view *part, int64_t row, int64_t k, float *scales);

/* NULL where the product cannot be streamed. */
const br_stream_kernel *br_gemm_stream_kernel(const br_gemm *gemm);

/* For a few rows of x: reads w once, straight into registers. */
bitroof_status br_gemm_stream(bitroof_context *context, const br_gemm *gemm,
                              const br_stream_kernel *kernel);

/* For any shape and strides: multiplies decoded blocks that stay in the caches. */
bitroof_status br_gemm_blocked(bitroof_context *context, const br_gemm *gemm);

/* Scales one panel's sums, and stores them in `cols` columns of y from (row, col) on. */
void br_gemm_finish(const br_gemm *gemm, const void *sums, int64_t row, int64_t col, int64_t cols);

#endif
