/* Fused rows are independent, so each task takes a run of them. */
#include "cpu/tiling.h"

typedef struct row_runs {
    void (*kernel)(const br_fused_job *);
    br_fused_job whole;
    int64_t length;
} row_runs;

static void convert_run(const void *argument, int64_t task, int worker)
{
    (void)worker;
    const row_runs *runs = argument;
    br_fused_job job = runs->whole;
    job.values = br_view_part(&job.values, task * runs->length, 0, runs->length, INT64_MAX);
    job.rows = br_view_part(&job.rows, task * runs->length, 0, runs->length, INT64_MAX);
    runs->kernel(&job);
}

static bitroof_status convert(bitroof_context *context, void (*kernel)(const br_fused_job *),
                              const br_view *values, const br_view *rows)
{
    br_cpu *cpu = context->state;
    row_runs runs = {
        kernel, {*values, *rows, br_outgrows_cache(context, values, rows)}, values->rows};
    const int64_t tasks = br_tasks_for(cpu, values);
    if (tasks == 1) { /* small tables take so little time that the pool's arithmetic would show */
        kernel(&runs.whole);
        return BITROOF_OK;
    }
    runs.length = br_ceil_div(values->rows, tasks);
    return br_pool_run(&cpu->pool, convert_run, &runs, br_ceil_div(values->rows, runs.length),
                       &context->error);
}

bitroof_status br_cpu_quantize_fused(bitroof_context *context, const br_view *in,
                                     const br_view *out)
{
    return convert(context, ((const br_cpu *)context->state)->kernels.quantize_fused, in, out);
}

bitroof_status br_cpu_dequantize_fused(bitroof_context *context, const br_view *in,
                                       const br_view *out)
{
    return convert(context, ((const br_cpu *)context->state)->kernels.dequantize_fused, out, in);
}

bitroof_status br_cpu_repack_rows(bitroof_context *context, const br_view *in, const br_view *out)
{
    (void)context;
    const br_row_layout from = br_lay_out_row(in->format, in->cols),
                        to = br_lay_out_row(out->format, in->cols);
    for (int64_t row = 0; row < in->rows; row++) {
        const uint8_t *source = br_view_address(in, row, 0);
        uint8_t *target = br_view_address(out, row, 0);
        const br_row_coding coding = br_load_trailer(from.fields_like, source + from.fields_at);
        br_store_trailer(to.fields_like, &coding, target + to.fields_at);
        memcpy(target + to.codes_at, source + from.codes_at,
               (size_t)br_fused_code_bytes(in->format->bits, in->cols));
    }
    return BITROOF_OK;
}
