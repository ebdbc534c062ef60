/* The gradients of the weights of lookups into fp32, fp16 and bf16 tables. */
#include "cpu/kernels/exports.h"
#include "cpu/kernels/lanes.h"
#include "cpu/kernels/table_rows.h"
#include "cpu/ref/ref.h"

enum { LOOKUPS_AHEAD = 16 };

BR_INLINE float dot(element row_is, const uint8_t *row, element gradient_is,
                    const uint8_t *gradient, int64_t cols)
{
    vf32 sums = {0};
    for (; cols >= LANES; cols -= LANES) {
        sums = multiply_add(load_wide(row_is, row, LANES), load_wide(gradient_is, gradient, LANES),
                            sums);
        row += bytes_of(row_is, LANES);
        gradient += bytes_of(gradient_is, LANES);
    }
    if (cols)
        sums = multiply_add(load_wide(row_is, row, cols), load_wide(gradient_is, gradient, cols),
                            sums);
    return sum_of_lanes(sums);
}

BR_INLINE void weigh_bags(element row_is, element gradient_is, const br_bag_job *job,
                          float *weight_gradients)
{
    const row_finder finder = finder_for(job);
    const int64_t cols = job->table->cols;
    bool bad;
    for (int64_t bag = 0; bag < job->values.rows; bag++) {
        const int64_t start = br_bag_start(job, bag), end = br_bag_start(job, bag + 1);
        const float divisor = job->takes_mean ? (float)(end - start) : 1;
        const uint8_t *gradient = br_view_address(&job->values, bag, 0), *row;
        for (int64_t position = start; position < end; position++) {
            prefetch_span(TO_L2, row_ahead(&finder, position, LOOKUPS_AHEAD),
                          bytes_of(row_is, cols));
            if (find_row(&finder, position, &row, &bad))
                weight_gradients[position] =
                    dot(row_is, row, gradient_is, gradient, cols) / divisor;
        }
    }
}

BR_INLINE void weigh_rows(element row_is, const br_bag_job *job, float *weight_gradients)
{
    switch (job->values.format->id) {
    case BITROOF_FP32: weigh_bags(row_is, FP32, job, weight_gradients); break;
    case BITROOF_FP16: weigh_bags(row_is, FP16, job, weight_gradients); break;
    default: weigh_bags(row_is, BF16, job, weight_gradients); break;
    }
}

void BR_PER_BUILD(br_weigh)(const br_bag_job *job, float *weight_gradients)
{
    switch (job->table->format.id) {
    case BITROOF_FP32: weigh_rows(FP32, job, weight_gradients); break;
    case BITROOF_FP16: weigh_rows(FP16, job, weight_gradients); break;
    case BITROOF_BF16: weigh_rows(BF16, job, weight_gradients); break;
    default: br_ref_weigh(job, weight_gradients); break;
    }
}
