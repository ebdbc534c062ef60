#include "cpu/gemm.h"

#include <float.h>

/* Bound a task's sums and its decoded scales, while its streams stay long. */
enum { MAX_TASK_ROWS = 1024, MAX_TASK_SCALES = 32768 };

typedef struct stream_plan {
    const br_gemm *gemm;
    const br_stream_kernel *kernel;
    br_stream_job job; /* what all tasks share */
    int64_t task_rows;
    uint32_t *scratch; /* for each worker: its sums, then its scales */
    int64_t worker_words;
} stream_plan;

/* A host program may have asked the CPU to treat subnormals as zero. */
static bool subnormals_are_kept(void)
{
    const volatile float subnormal = FLT_TRUE_MIN;
    return subnormal * 0x1p100f != 0;
}

static const br_stream_kernel *kernel_for_formats(const br_gemm *gemm)
{
    const br_gemm_kernels *kernels = gemm->kernels;
    const br_operand *x = &gemm->product->x, *w = &gemm->product->w;
    const bool w_is_e4m3 = w->values.format->id == BITROOF_E4M3FN;
    if (w->values.format->id == BITROOF_E2M1) {
        const bool alike = x->values.format->id == BITROOF_E2M1 && br_scales_fit_words(w) &&
                           x->block.col_shift == w->block.col_shift;
        return alike ? &gemm->all_kernels->stream_fp4 : NULL;
    }
    if (br_scales_sums(x) != br_scales_sums(w))
        return NULL;
    if (br_has_blocks_along_k(w))
        return w_is_e4m3 ? &kernels->stream_blocks : NULL;
    if (kernels->stream_subnormal.run && w_is_e4m3 && x->values.format->family == BR_FAMILY_FP8 &&
        !br_has_blocks_along_k(x) && subnormals_are_kept())
        return &kernels->stream_subnormal;
    return &kernels->stream;
}

/* Up to a whole panel, two passes do less work than the blocked path, which pads x to one. With
 * 16-bit weights that gain is gone before the panel is full, and with scales along K there is none.
 */
static int64_t most_rows_of_x(const br_gemm *gemm)
{
    const br_operand *w = &gemm->product->w;
    const int64_t in_one_pass = gemm->kernels->stream_rows;
    if (gemm->kernels->lanes != 2 * in_one_pass || br_has_blocks_along_k(w))
        return in_one_pass;
    return w->values.format->bits == 8 ? 2 * in_one_pass : in_one_pass * 3 / 2;
}

const br_stream_kernel *br_gemm_stream_kernel(const br_gemm *gemm)
{
    const br_product *product = gemm->product;
    const br_stream_kernel *kernel = kernel_for_formats(gemm);
    const bool contiguous = product->x.values.col_stride == 1 && product->w.values.col_stride == 1;
    return kernel && kernel->run && contiguous && product->y.rows <= most_rows_of_x(gemm) ? kernel
                                                                                          : NULL;
}

static void stream_twice(const stream_plan *plan, const br_stream_job *whole)
{
    enum {
        PASS_BYTES = 128 * BR_KIB,
        ANY_STREAMS = 12
    }; /* which every number of streams divides */
    const br_gemm_kernels *kernels = plan->gemm->kernels;
    const int64_t row_bytes = br_format_bytes(whole->w.format, whole->w.cols);
    const int64_t rows = br_round_up(br_ceil_div(PASS_BYTES, row_bytes), ANY_STREAMS);
    for (int64_t first = 0; first < whole->w.rows; first += rows) {
        br_stream_job pass = *whole;
        pass.w = br_view_part(&whole->w, first, 0, rows, INT64_MAX);
        pass.sums += first * kernels->lanes;
        pass.x_rows = kernels->stream_rows;
        plan->kernel->run(&pass);
        pass.x_words += pass.x_rows * pass.x_stride;
        pass.x_rows = whole->x_rows - pass.x_rows;
        pass.next_pass_bytes = br_max(pass.w.rows * br_view_stride_bytes(&pass.w), 1);
        plan->kernel->run(&pass);
    }
}

static void stream_task(const void *argument, int64_t task, int worker)
{
    const stream_plan *plan = argument;
    const br_gemm *gemm = plan->gemm;
    const br_operand *w = &gemm->product->w;
    const int64_t first = task * plan->task_rows;
    br_stream_job job = plan->job;
    job.w = br_view_part(&w->values, first, 0, plan->task_rows, INT64_MAX);
    job.sums = plan->scratch + worker * plan->worker_words;
    if (br_has_blocks_along_k(w))
        job.w_scales = br_load_row_scales(
            gemm, w, &job.w, first, 0, (float *)job.sums + plan->task_rows * gemm->kernels->lanes);
    if (job.x_rows > gemm->kernels->stream_rows)
        stream_twice(plan, &job);
    else
        plan->kernel->run(&job);
    br_gemm_finish(gemm, job.sums, 0, first, job.w.rows);
}

static int64_t blocks_of(const br_operand *operand)
{
    return br_has_blocks_along_k(operand) ? operand->scales.cols : 0;
}

static void prepare_x(stream_plan *plan, uint32_t *words, float *scales)
{
    const br_operand *x = &plan->gemm->product->x;
    br_row_scales folded = {0};
    if (br_has_blocks_along_k(x))
        *(br_scales_sums(x) ? &plan->job.x_scales : &folded) =
            br_load_row_scales(plan->gemm, x, &x->values, 0, 0, scales);
    plan->kernel->prepare_x(&x->values, folded, plan->gemm->product->w.values.format, words,
                            plan->job.x_stride);
    plan->job.x_words = words;
}

bitroof_status br_gemm_stream(bitroof_context *context, const br_gemm *gemm,
                              const br_stream_kernel *kernel)
{
    const br_operand *x = &gemm->product->x, *w = &gemm->product->w;
    const int64_t m = x->values.rows, n = w->values.rows;
    const int64_t most_rows =
        br_max(br_min(MAX_TASK_ROWS, MAX_TASK_SCALES / (blocks_of(w) + 1)), BR_MAX_LANES);
    const int64_t tasks = br_round_up(br_ceil_div(n, most_rows), gemm->threads);
    /* No kernel needs more than a word for each value. One cache line more keeps the rows of x out
     * of each other's cache sets. */
    stream_plan plan = {
        .gemm = gemm,
        .kernel = kernel,
        .job = {.x_rows = m,
                .x_stride = br_round_up(x->values.cols, BR_WORD_PADDING) + BR_MAX_LANES},
        .task_rows = br_round_up(br_ceil_div(n, tasks), BR_MAX_LANES)};
    plan.worker_words = plan.task_rows * (gemm->kernels->lanes + blocks_of(w));
    const int64_t x_words = m * plan.job.x_stride,
                  all_workers = br_min(tasks, context->device.threads) * plan.worker_words;
    void *scratch;
    BR_TRY(br_cpu_scratch(context,
                          (x_words + all_workers + m * blocks_of(x) + BR_MAX_LANES) *
                              (int64_t)sizeof(uint32_t),
                          &scratch));
    plan.scratch = (uint32_t *)scratch + x_words;
    prepare_x(&plan, scratch, (float *)plan.scratch + all_workers);
    br_cpu *cpu = context->state;
    return br_pool_run(&cpu->pool, stream_task, &plan, br_ceil_div(n, plan.task_rows),
                       &context->error);
}
