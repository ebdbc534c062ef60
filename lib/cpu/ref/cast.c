#include "cpu/ref/ref.h"

void br_ref_cast(const br_cast_job *job)
{
    for (int64_t row = 0; row < job->in.rows; row++) {
        const float *factors = job->factors + (row >> job->block.row_shift) * job->factor_stride;
        for (int64_t col = 0; col < job->in.cols; col++) {
            const float value =
                br_view_get(&job->in, row, col) * factors[col >> job->block.col_shift];
            br_view_set(&job->out, row, col, value, job->saturate);
        }
    }
}

void br_ref_amax(const br_view *in, br_block block, int64_t prefetch_bytes, float *amax)
{
    (void)prefetch_bytes;
    const int64_t grid_cols = br_block_count(in->cols, block.col_shift);
    memset(amax, 0, (size_t)(br_block_count(in->rows, block.row_shift) * grid_cols) * sizeof *amax);
    for (int64_t row = 0; row < in->rows; row++) {
        for (int64_t col = 0; col < in->cols; col++) {
            float *largest = &amax[(row >> block.row_shift) * grid_cols + (col >> block.col_shift)];
            *largest = br_larger_magnitude(*largest, br_view_get(in, row, col));
        }
    }
}

void br_ref_choose_scales(const br_scale_rule *rule, const float *amax, int64_t count,
                          float *factors, float *scales)
{
    for (int64_t i = 0; i < count; i++) {
        const br_block_scale chosen = br_choose_scale(rule, amax[i]);
        factors[i] = chosen.factor;
        scales[i] = chosen.scale;
    }
}

br_tally br_ref_cast_watched(const br_watched_job *job)
{
    const br_cast_job *cast = &job->cast;
    const float least_overflow = br_least_overflow(cast->out.format);
    br_tally tally = {0};
    for (int64_t row = 0; row < cast->in.rows; row++) {
        for (int64_t col = 0; col < cast->in.cols; col++) {
            const float value = br_view_get(&cast->in, row, col), product = value * *cast->factors;
            tally.amax = br_larger_magnitude(tally.amax, value);
            tally.saturated += br_saturates(product, least_overflow);
            br_view_set(&cast->out, row, col, product, true);
            if (job->copy.data)
                br_view_set(&job->copy, row, col, product, true);
        }
    }
    return tally;
}

void br_ref_transpose(const br_view *in, const br_view *out)
{
    for (int64_t row = 0; row < in->rows; row++)
        for (int64_t col = 0; col < in->cols; col++)
            br_store_code(out->format, out->data, br_view_index(out, row, col),
                          br_load_code(in->format, in->data, br_view_index(in, row, col)));
}

void br_ref_transpose_far(const br_view *in, const br_view *out, bool ends_run)
{
    (void)ends_run;
    br_ref_transpose(in, out);
}
