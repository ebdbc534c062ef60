#include "cpu/gemm.h"

#include "cpu/scales.h"

/* About 20 microseconds of multiply-adds. */
#define WORK_PER_THREAD (INT64_C(1) << 20)

br_row_scales br_load_row_scales(const br_gemm *gemm, const br_operand *operand,
                                 const br_view *part, int64_t row, int64_t k, float *scales)
{
    const int shift = operand->block.col_shift;
    const br_scale_part grid = {&operand->scales, operand->swizzled, row,
                                k >> shift,       part->rows,        part->cols >> shift};
    if (br_scales_fit_words(operand)) {
        br_load_scales(gemm->all_kernels, &grid, 1, scales);
        return (br_row_scales){scales, grid.cols, shift};
    }
    const int64_t step = operand->scales.col_stride;
    for (int64_t i = 0; i < grid.rows; i++) {
        const float *stored = (const float *)br_view_address(
            &operand->scales, (row + i) >> operand->block.row_shift, grid.col);
        for (int64_t block = 0; block < grid.cols; block++)
            scales[i * grid.cols + block] = stored[block * step];
    }
    return (br_row_scales){scales, grid.cols, shift};
}

/* The scales that apply after the sum. */
static const float *final_scales(const br_operand *operand, int64_t row, int64_t *step)
{
    static const float one = 1.0f;
    const bool applies = operand->scales.data && !br_has_blocks_along_k(operand);
    *step = applies && operand->block.row_shift == 0;
    if (applies)
        return (const float *)operand->scales.data + row * *step;
    return operand->tensor_scale ? operand->tensor_scale : &one;
}

void br_gemm_finish(const br_gemm *gemm, const void *sums, int64_t row, int64_t col, int64_t cols)
{
    const br_product *product = gemm->product;
    br_finish_job job = {.sums = sums,
                         .lanes = gemm->kernels->lanes,
                         .sums_are_integers = br_sums_integers(product),
                         .y = br_view_part(&product->y, row, col, gemm->kernels->lanes, cols)};
    job.x_scales = final_scales(&product->x, row, &job.x_scale_step);
    job.w_scales = final_scales(&product->w, col, &job.w_scale_step);
    if (product->bias.data)
        job.bias = br_view_part(&product->bias, 0, col, 1, cols);
    gemm->kernels->finish(&job);
}

static void store_empty_sums(const br_product *product)
{
    for (int64_t row = 0; row < product->y.rows; row++)
        for (int64_t col = 0; col < product->y.cols; col++)
            br_view_set(&product->y, row, col,
                        product->bias.data ? br_view_get(&product->bias, 0, col) : 0, false);
}

static const br_gemm_kernels *choose_kernels(const br_kernels *kernels, const br_product *product)
{
    if (br_sums_integers(product))
        return &kernels->gemm_int8;
    const bool in_bf16 =
        product->x.values.format->exact_in_bf16 && product->w.values.format->exact_in_bf16;
    return in_bf16 ? &kernels->gemm_bf16 : &kernels->gemm_fp32;
}

bitroof_status br_cpu_gemm(bitroof_context *context, const br_product *product)
{
    const br_cpu *cpu = context->state;
    const int64_t depth = product->x.values.cols;
    if (depth == 0) {
        store_empty_sums(product);
        return BITROOF_OK;
    }
    /* Fetching a weight costs about as much as eight products with it. */
    const int64_t work = br_size_product(br_max(product->y.rows, 8), product->y.cols * depth);
    const br_gemm gemm = {&cpu->kernels, choose_kernels(&cpu->kernels, product), product,
                          br_cpu_threads_for(cpu, work, WORK_PER_THREAD)};
    const br_stream_kernel *streaming = br_gemm_stream_kernel(&gemm);
    return streaming ? br_gemm_stream(context, &gemm, streaming) : br_gemm_blocked(context, &gemm);
}
