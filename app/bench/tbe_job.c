#include "bench/tbe_job.h"

#include "embeddings/dice.h"

#include <inttypes.h>
#include <stdlib.h>

static int64_t count_lookups(const br_tbe_job *job, const br_tbe_feature *feature)
{
    const br_tbe_request *request = job->request;
    const int64_t first = br_id_at(&request->offsets, feature->first_bag),
                  end = br_id_at(&request->offsets, feature->first_bag + feature->bags);
    int64_t lookups = end - first;
    for (int64_t position = first; job->is_trace && position < end; position++)
        lookups -= br_id_at(&request->indices, position) < 0;
    return lookups;
}

static int64_t count_filled_bags(const br_ids *offsets, const br_tbe_feature *feature)
{
    int64_t filled = 0;
    for (int64_t bag = feature->first_bag; bag < feature->first_bag + feature->bags; bag++)
        filled += br_id_at(offsets, bag + 1) > br_id_at(offsets, bag);
    return filled;
}

static void describe_features(br_tbe_job *job)
{
    const int64_t count = job->layout.feature_count, asked = job->settings.features_with_gradients;
    int64_t bags = 0, cols = 0, values = 0, with_gradients = asked == BR_TBE_UNSET ? count : asked;
    br_dice dice = {job->seed, 0};
    for (int64_t i = 0; i < count; i++) {
        const int table = (int)job->layout.feature_tables[i];
        br_tbe_feature *feature = &job->features[i];
        *feature = (br_tbe_feature){.table = table,
                                    .dim = job->layout.tables[table].dim,
                                    .first_bag = bags,
                                    .bags = br_feature_bags(job->request, i),
                                    .first_col = cols,
                                    .has_weight_gradients =
                                        br_roll_pick(&dice, count - i, &with_gradients)};
        feature->lookups = count_lookups(job, feature);
        feature->filled_bags = count_filled_bags(&job->request->offsets, feature);
        job->widest_dim = br_max(job->widest_dim, feature->dim);
        bags += feature->bags;
        cols += feature->dim;
        values = br_size_sum(values, br_size_product(feature->bags, feature->dim));
    }
    job->value_rows = job->varies_batch ? 1 : job->features[0].bags;
    job->value_cols = job->varies_batch ? values : cols;
}

static bitroof_status lay_out_unpooled(br_tbe_job *job, br_error *error)
{
    job->value_rows = job->request->indices.count;
    job->value_cols = job->features[0].dim;
    if (job->varies_batch)
        return br_invalid(error, "pooling mode none needs one batch size for all features, so "
                                 "batch_params can have neither Bs nor sigma_B");
    for (int64_t i = 1; i < job->layout.feature_count; i++)
        if (job->features[i].dim != job->value_cols)
            return br_invalid(error,
                              "pooling mode none needs equal dims, but feature 0 has %" PRId64
                              " and feature %" PRId64 " has %" PRId64,
                              job->value_cols, i, job->features[i].dim);
    return BITROOF_OK;
}

bitroof_status br_prepare_tbe_job(br_tbe_job *job, br_error *error)
{
    const br_tbe_batch_params *batch = &job->config->batch_params;
    const bool pools = job->settings.pooling != BITROOF_POOLING_NONE;
    job->is_weighted = job->config->weighted && pools;
    job->varies_batch = batch->Bs.count || br_draws_batch_sizes(batch);
    BR_TRY(br_lay_out_tbe(job->config, job->seed, &job->layout, error));
    job->features = calloc((size_t)job->layout.feature_count, sizeof *job->features);
    if (!job->features)
        return br_no_memory(error);
    describe_features(job);
    return pools ? BITROOF_OK : lay_out_unpooled(job, error);
}

void br_free_tbe_job(br_tbe_job *job)
{
    br_free_tbe_layout(&job->layout);
    free(job->features);
}

/* For each rank, for each feature, its bags. */
static int64_t rank_major_index(const br_tbe_job *job, int64_t feature, int64_t bag)
{
    const br_tbe_request *request = job->request;
    for (int64_t rank = 0, index = 0;; rank++) {
        for (int64_t i = 0; i < request->features; i++) {
            const int64_t bags = request->batch_sizes[i * request->ranks + rank];
            if (i == feature && bag < bags)
                return index + bag * job->features[i].dim;
            bag -= i == feature ? bags : 0;
            index += bags * job->features[i].dim;
        }
    }
}

int64_t br_pooled_value_index(const br_tbe_job *job, const br_tbe_feature *feature, int64_t bag)
{
    return job->varies_batch ? rank_major_index(job, feature - job->features, bag)
                             : bag * job->value_cols + feature->first_col;
}

int64_t br_tbe_row_bytes(bitroof_format format, int64_t dim)
{
    return bitroof_dense_stride(format, dim) * br_format_bytes(br_format_of(format), 1);
}

int64_t br_tbe_state_cols(const br_tbe_job *job, int64_t dim)
{
    return job->settings.optimizer == BITROOF_OPTIMIZER_ROWWISE_ADAGRAD ? 1 : dim;
}

static int64_t plus_product(int64_t sum, int64_t count, int64_t size)
{
    return br_size_sum(sum, br_size_product(count, size));
}

int64_t br_tbe_table_bytes(const br_tbe_job *job, bitroof_format format)
{
    int64_t bytes = 0;
    for (int64_t i = 0; i < job->layout.table_count; i++) {
        const br_tbe_table *table = &job->layout.tables[i];
        bytes = plus_product(bytes, table->rows, br_tbe_row_bytes(format, table->dim));
    }
    return bytes;
}

int64_t br_tbe_state_bytes(const br_tbe_job *job)
{
    int64_t values = 0;
    for (int64_t i = 0; i < job->layout.table_count; i++) {
        const br_tbe_table *table = &job->layout.tables[i];
        values = plus_product(values, table->rows, br_tbe_state_cols(job, table->dim));
    }
    return br_size_product(values, sizeof(float));
}

int64_t br_tbe_lookups(const br_tbe_job *job)
{
    int64_t lookups = 0;
    for (int64_t i = 0; i < job->layout.feature_count; i++)
        lookups += job->features[i].lookups;
    return lookups;
}

int64_t br_tbe_looked_up_bytes(const br_tbe_job *job, bitroof_format format)
{
    int64_t bytes = 0;
    for (int64_t i = 0; i < job->layout.feature_count; i++) {
        const br_tbe_feature *feature = &job->features[i];
        bytes = plus_product(bytes, feature->lookups, br_tbe_row_bytes(format, feature->dim));
    }
    return bytes;
}

int64_t br_tbe_value_bytes(const br_tbe_job *job, bitroof_format output)
{
    return br_size_product(br_size_product(job->value_rows, job->value_cols),
                           br_tbe_row_bytes(output, 1));
}

int64_t br_tbe_weight_bytes(const br_tbe_job *job)
{
    return job->is_weighted ? br_size_product(job->request->indices.count, sizeof(float)) : 0;
}

/* Backward never reads the gradient of an empty bag, or without pooling that of a pruned row. */
static int64_t read_gradient_bytes(const br_tbe_job *job, bitroof_format output)
{
    const bool pools = job->settings.pooling != BITROOF_POOLING_NONE;
    int64_t bytes = 0;
    for (int64_t i = 0; i < job->layout.feature_count; i++) {
        const br_tbe_feature *feature = &job->features[i];
        const int64_t rows =
            pools ? br_min(feature->filled_bags, feature->lookups) : feature->lookups;
        bytes = plus_product(bytes, rows, br_tbe_row_bytes(output, feature->dim));
    }
    return bytes;
}

/* The rows and state that the lookups update, or the dense gradient that they fill. */
static void add_updates(const br_tbe_job *job, bitroof_format format, br_cost *cost)
{
    if (job->settings.optimizer == BITROOF_OPTIMIZER_DENSE) {
        cost->written_bytes = br_size_sum(cost->written_bytes, br_tbe_state_bytes(job));
        if (job->is_weighted)
            cost->read_bytes = br_size_sum(cost->read_bytes, br_tbe_looked_up_bytes(job, format));
        return;
    }
    int64_t bytes = br_tbe_looked_up_bytes(job, format);
    for (int64_t i = 0; i < job->layout.feature_count; i++)
        bytes = plus_product(bytes, job->features[i].lookups,
                             br_tbe_state_cols(job, job->features[i].dim) * (int64_t)sizeof(float));
    cost->read_bytes = br_size_sum(cost->read_bytes, bytes);
    cost->written_bytes = br_size_sum(cost->written_bytes, bytes);
}

br_cost br_tbe_cost(const br_tbe_job *job, br_tbe_phase phase, bitroof_format format,
                    bitroof_format output)
{
    const bool is_forward = phase == BR_TBE_FORWARD;
    const int64_t values = br_tbe_value_bytes(job, output), weights = br_tbe_weight_bytes(job);
    const int64_t request = br_size_sum(
        br_size_sum(br_ids_bytes(&job->request->indices), br_ids_bytes(&job->request->offsets)),
        weights);
    br_cost cost = {.read_bytes =
                        br_size_sum(request, is_forward ? br_tbe_looked_up_bytes(job, format)
                                                        : read_gradient_bytes(job, output)),
                    .written_bytes = is_forward ? values : weights};
    if (!is_forward)
        add_updates(job, format, &cost);
    const bool sums = !is_forward || job->settings.pooling != BITROOF_POOLING_NONE;
    for (int64_t i = 0; sums && i < job->layout.feature_count; i++)
        cost.flops += (double)job->features[i].lookups * (double)job->features[i].dim *
                      (job->is_weighted ? 2 : 1);
    return cost;
}
