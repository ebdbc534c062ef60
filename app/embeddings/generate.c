#include "embeddings/generate.h"

#include "embeddings/dice.h"
#include "embeddings/rows.h"

#include <inttypes.h>
#include <stdlib.h>

enum { DIM_STREAM, BATCH_STREAM, LENGTH_STREAM, FIRST_REQUEST_STREAM };
enum { MIXED_DIM_MULTIPLE = 4 };

static int64_t dim_of(const br_tbe_config *config, int64_t feature, br_dice *dice)
{
    if (!config->mixed_dim || config->embedding_specs.count || config->Ds.count)
        return br_feature_dim(config, feature);
    const int64_t drawn = config->D / 2 + br_roll_below(dice, config->D);
    return br_round_up(br_max(drawn, 1), MIXED_DIM_MULTIPLE);
}

bitroof_status br_lay_out_tbe(const br_tbe_config *config, uint64_t seed, br_tbe_layout *layout,
                              br_error *error)
{
    const int64_t tables = br_tbe_table_count(config);
    *layout = (br_tbe_layout){tables, config->T, calloc((size_t)tables, sizeof(br_tbe_table)),
                              calloc((size_t)config->T, sizeof(int64_t))};
    if (!layout->tables || !layout->feature_tables)
        return br_no_memory(error);
    br_dice dice = br_dice_for(seed, DIM_STREAM);
    for (int64_t feature = 0; feature < config->T; feature++) {
        layout->feature_tables[feature] = br_feature_table(config, feature);
        layout->tables[layout->feature_tables[feature]] =
            (br_tbe_table){br_feature_rows(config, feature), dim_of(config, feature, &dice)};
    }
    return BITROOF_OK;
}

void br_free_tbe_layout(br_tbe_layout *layout)
{
    free(layout->tables);
    free(layout->feature_tables);
    *layout = (br_tbe_layout){0};
}

/* For the uniform distribution, FBGEMM's mean and sigma are the two bounds. */
static int64_t draw_size(br_tbe_distribution distribution, double mean, int64_t sigma,
                         br_dice *dice)
{
    if (distribution == BR_TBE_UNIFORM)
        return (int64_t)mean + br_roll_below(dice, sigma - (int64_t)mean + 1);
    return (int64_t)(mean + (double)sigma * br_roll_normal(dice));
}

/* No less than the mean of draw_size's magnitude. */
static double typical_size(br_tbe_distribution distribution, double mean, int64_t sigma)
{
    if (sigma == BR_TBE_UNSET)
        return mean;
    return distribution == BR_TBE_UNIFORM ? (mean + (double)sigma) / 2 : hypot(mean, (double)sigma);
}

static int64_t ranks_of(const br_tbe_batch_params *batch)
{
    return br_draws_batch_sizes(batch) ? batch->vbe_num_ranks : 1;
}

/* The distribution of one feature's lengths. Without a sigma, only the mean counts. */
typedef struct lengths {
    br_tbe_distribution distribution;
    double mean;
    int64_t sigma;
} lengths;

static lengths lengths_of(const br_tbe_pooling_params *pooling, int64_t feature)
{
    if (!pooling->Ls.count)
        return (lengths){pooling->length_distribution, (double)pooling->L, pooling->sigma_L};
    const bool varies = pooling->varies_around_Ls && pooling->sigma_L > 0;
    return (lengths){BR_TBE_NORMAL, pooling->Ls.items[feature],
                     varies ? pooling->sigma_L : BR_TBE_UNSET};
}

/* FBGEMM draws one stream for all features. That needs them to be alike. */
static bool shares_one_stream(const br_tbe_config *config)
{
    for (int64_t feature = 1; feature < config->T; feature++)
        if (br_feature_rows(config, feature) != br_feature_rows(config, 0))
            return false;
    return !config->indices_params_list.count;
}

int64_t br_tbe_generation_bytes(const br_tbe_config *config, int64_t requests)
{
    const br_tbe_batch_params *batch = &config->batch_params;
    const double ranks = (double)ranks_of(batch);
    double bags = 0, lookups = 0, most = 0;
    for (int64_t feature = 0; feature < config->T; feature++) {
        const lengths length = lengths_of(&config->pooling_params, feature);
        const double own_bags =
            batch->Bs.count
                ? (double)batch->Bs.items[feature]
                : ranks * typical_size(batch->vbe_distribution, (double)batch->B, batch->sigma_B);
        const double own_lookups =
            own_bags * typical_size(length.distribution, length.mean, length.sigma);
        bags += own_bags;
        lookups += own_lookups;
        most = fmax(most, own_lookups);
    }
    const br_tbe_indices_params *params = &config->indices_params;
    const double bytes = (double)config->T * ranks * sizeof(int64_t) +
                         bags * params->offset_bits / 8 +
                         (double)requests * lookups * params->index_bits / 8 +
                         (shares_one_stream(config) ? lookups : most) * BR_SCRATCH_BYTES_PER_DRAW;
    return bytes < 0x1p63 ? (int64_t)bytes : INT64_MAX;
}

static void draw_batch_sizes(const br_tbe_batch_params *batch, br_dice dice,
                             const br_tbe_request *request)
{
    for (int64_t i = 0; i < request->features * request->ranks; i++) {
        int64_t size = batch->Bs.count ? batch->Bs.items[i] : batch->B;
        if (br_draws_batch_sizes(batch))
            size = draw_size(batch->vbe_distribution, (double)size, batch->sigma_B, &dice);
        request->batch_sizes[i] = br_max(1, llabs(size));
    }
}

/* A fractional mean is kept by making that share of the bags one longer. Returns the new total. */
static int64_t draw_offsets(lengths length, br_dice *dice, const br_ids *ends, int64_t total)
{
    const double shorter = floor(length.mean);
    int64_t longer = (int64_t)((length.mean - shorter) * (double)ends->count + br_roll_unit(dice));
    for (int64_t bag = 0; bag < ends->count; bag++) {
        const int64_t size = length.sigma == BR_TBE_UNSET
                                 ? (int64_t)shorter + br_roll_pick(dice, ends->count - bag, &longer)
                                 : draw_size(length.distribution, length.mean, length.sigma, dice);
        total = br_size_sum(total, br_max(size, 0));
        br_set_id(ends, bag, total);
    }
    return total;
}

bitroof_status br_draw_tbe_bags(const br_tbe_config *config, uint64_t seed, br_tbe_request *request,
                                br_error *error)
{
    const br_tbe_indices_params *params = &config->indices_params;
    const int64_t ranks = ranks_of(&config->batch_params);
    *request = (br_tbe_request){config->T, ranks, .indices.bits = params->index_bits};
    request->batch_sizes = calloc((size_t)(config->T * ranks), sizeof(int64_t));
    if (!request->batch_sizes)
        return br_no_memory(error);
    draw_batch_sizes(&config->batch_params, br_dice_for(seed, BATCH_STREAM), request);
    int64_t count = 1;
    for (int64_t feature = 0; feature < config->T; feature++)
        count = br_size_sum(count, br_feature_bags(request, feature));
    BR_TRY(br_allocate_ids(&request->offsets, count, params->offset_bits, error));
    br_set_id(&request->offsets, 0, 0);
    br_dice dice = br_dice_for(seed, LENGTH_STREAM);
    for (int64_t feature = 0, first = 1; feature < config->T; feature++) {
        const br_ids ends =
            br_ids_part(&request->offsets, first, br_feature_bags(request, feature));
        request->indices.count = draw_offsets(lengths_of(&config->pooling_params, feature), &dice,
                                              &ends, request->indices.count);
        first += ends.count;
    }
    if (params->offset_bits == 32 && request->indices.count > INT32_MAX)
        return br_invalid(
            error, "indices_params.offset_dtype: 32 bits cannot count the %" PRId64 " lookups",
            request->indices.count);
    return BITROOF_OK;
}

bitroof_status br_draw_tbe_indices(const br_tbe_config *config, uint64_t seed, int64_t number,
                                   const br_tbe_request *request, br_error *error)
{
    br_dice keys = br_dice_for(seed, FIRST_REQUEST_STREAM + (uint64_t)number);
    if (shares_one_stream(config))
        return br_draw_rows(&config->indices_params, br_feature_rows(config, 0),
                            br_roll_bits(&keys), &request->indices, error);
    for (int64_t feature = 0, bag = 0; feature < config->T; feature++) {
        const int64_t first = br_id_at(&request->offsets, bag);
        bag += br_feature_bags(request, feature);
        const br_ids part =
            br_ids_part(&request->indices, first, br_id_at(&request->offsets, bag) - first);
        BR_TRY(br_draw_rows(br_feature_indices(config, feature), br_feature_rows(config, feature),
                            br_roll_bits(&keys), &part, error));
    }
    return BITROOF_OK;
}

bitroof_status br_generate_tbe_request(const br_tbe_config *config, uint64_t seed,
                                       br_tbe_request *request, br_error *error)
{
    BR_TRY(br_draw_tbe_bags(config, seed, request, error));
    br_ids *indices = &request->indices;
    BR_TRY(br_allocate_ids(indices, indices->count, indices->bits, error));
    return br_draw_tbe_indices(config, seed, 0, request, error);
}
