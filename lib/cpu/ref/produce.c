#include "cpu/ref/ref.h"

static float get_or(const br_view *view, int64_t row, int64_t col, float absent)
{
    return view->data ? br_view_get(view, row, col) : absent;
}

static br_produced_from inputs_at(const br_production *job, int64_t row, int64_t col)
{
    return (br_produced_from){br_view_get(&job->in, row, col), get_or(&job->other, row, col, 0),
                              get_or(&job->weight, 0, col, BR_ABSENT_WEIGHT),
                              get_or(&job->bias, 0, col, BR_ABSENT_BIAS),
                              get_or(&job->gradient, row, col, 0)};
}

static br_moments moments_of(const br_production *job, int64_t row)
{
    br_moments moments = {{0}};
    for (int moment = 0; moment < BR_MOMENT_COUNT; moment++) {
        if (!br_needs_moment(job->operation, job->gradient.data, moment))
            continue;
        float sums[BR_PARTIAL_SUMS] = {0};
        for (int64_t col = 0; col < job->in.cols; col++)
            sums[col % BR_PARTIAL_SUMS] += br_summand(moment, &moments, inputs_at(job, row, col));
        moments.of[moment] = br_moment_of_sum(moment, br_fold_sums(sums, BR_PARTIAL_SUMS),
                                              job->in.cols, job->epsilon);
    }
    return moments;
}

void br_ref_produce(const br_produce_job *tile)
{
    const br_production *job = &tile->production;
    for (int64_t row = 0; row < job->in.rows; row++) {
        const br_moments moments = moments_of(job, row);
        for (int64_t col = 0; col < job->in.cols; col++) {
            const br_produced_from from = inputs_at(job, row, col);
            if (!job->gradient.data) {
                br_view_set(&job->out, row, col, br_produced(job->operation, &moments, from), true);
                continue;
            }
            const br_gradients gradients = br_gradients_of(job->operation, &moments, from);
            br_view_set(&job->out, row, col, gradients.in, true);
            if (job->other_out.data)
                br_view_set(&job->other_out, row, col, gradients.other, true);
        }
    }
}
