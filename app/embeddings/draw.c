#include "embeddings/draw.h"

#include "embeddings/dice.h"
#include "embeddings/rows.h"

#include <inttypes.h>

enum { DIM_STREAM, BATCH_STREAM, LENGTH_STREAM, FIRST_REQUEST_STREAM };
enum { MIXED_DIM_MULTIPLE = 4 };

br_tbe_table *br_draw_tbe_tables(const br_tbe_config *config, uint64_t seed)
{
    br_tbe_table *tables = g_new(br_tbe_table, (size_t)br_tbe_table_count(config));
    br_dice dice = br_dice_for(seed, DIM_STREAM);
    for (int64_t feature = 0; feature < config->T; feature++) {
        br_tbe_table table = br_feature_size(config, feature);
        if (config->mixed_dim && !config->embedding_specs.count && !config->Ds.count)
            table.dim = br_round_up(br_max(config->D / 2 + br_roll_below(&dice, config->D), 1),
                                    MIXED_DIM_MULTIPLE);
        tables[br_feature_table(config, feature)] = table;
    }
    return tables;
}

/* How batch sizes or lengths are spread. Without a sigma, only the mean counts. For the uniform
 * distribution, FBGEMM's mean and sigma are the two bounds. */
typedef struct spread {
    br_tbe_distribution distribution;
    double mean;
    int64_t sigma;
} spread;

static int64_t draw_size(spread sizes, br_dice *dice)
{
    if (sizes.distribution == BR_TBE_UNIFORM)
        return (int64_t)sizes.mean + br_roll_below(dice, sizes.sigma - (int64_t)sizes.mean + 1);
    return (int64_t)(sizes.mean + (double)sizes.sigma * br_roll_normal(dice));
}

/* No less than the mean of a size's magnitude. */
static double typical_size(spread sizes)
{
    if (sizes.sigma == BR_TBE_UNSET)
        return sizes.mean;
    return sizes.distribution == BR_TBE_UNIFORM ? (sizes.mean + (double)sizes.sigma) / 2
                                                : hypot(sizes.mean, (double)sizes.sigma);
}

static int64_t ranks_of(const br_tbe_batch_params *batch)
{
    return br_draws_batch_sizes(batch) ? batch->vbe_num_ranks : 1;
}

static spread batch_sizes_of(const br_tbe_batch_params *batch, int64_t feature)
{
    if (batch->Bs.count)
        return (spread){BR_TBE_NORMAL, (double)batch->Bs.items[feature], BR_TBE_UNSET};
    return (spread){batch->vbe_distribution, (double)batch->B, batch->sigma_B};
}

static spread lengths_of(const br_tbe_pooling_params *pooling, int64_t feature)
{
    if (!pooling->Ls.count)
        return (spread){pooling->length_distribution, (double)pooling->L, pooling->sigma_L};
    const bool varies = pooling->varies_around_Ls && pooling->sigma_L > 0;
    return (spread){BR_TBE_NORMAL, pooling->Ls.items[feature],
                    varies ? pooling->sigma_L : BR_TBE_UNSET};
}

/* FBGEMM draws one stream for all features. That needs them to be alike. */
static bool shares_one_stream(const br_tbe_config *config)
{
    for (int64_t feature = 1; feature < config->T; feature++)
        if (br_feature_size(config, feature).rows != br_feature_size(config, 0).rows)
            return false;
    return !config->indices_params_list.count;
}

int64_t br_tbe_drawing_bytes(const br_tbe_config *config)
{
    const br_tbe_batch_params *batch = &config->batch_params;
    const double ranks = (double)ranks_of(batch);
    double bags = 0, lookups = 0, most = 0;
    for (int64_t feature = 0; feature < config->T; feature++) {
        const double own_bags = ranks * typical_size(batch_sizes_of(batch, feature));
        const double own_lookups =
            own_bags * typical_size(lengths_of(&config->pooling_params, feature));
        bags += own_bags;
        lookups += own_lookups;
        most = fmax(most, own_lookups);
    }
    const br_tbe_indices_params *params = &config->indices_params;
    const double bytes = (double)config->T * ranks * sizeof(int64_t) +
                         bags * params->offset_bits / 8 + lookups * params->index_bits / 8 +
                         (shares_one_stream(config) ? lookups : most) * BR_SCRATCH_BYTES_PER_DRAW;
    return bytes < 0x1p63 ? (int64_t)bytes : INT64_MAX;
}

/* A fractional mean is kept by making that share of the bags one longer. */
static void draw_offsets(spread lengths, br_dice *dice, br_tbe_request *request, int64_t feature)
{
    const int64_t first = request->first_bags[feature], end = request->first_bags[feature + 1];
    const double shorter = floor(lengths.mean);
    int64_t longer =
        (int64_t)((lengths.mean - shorter) * (double)(end - first) + br_roll_unit(dice));
    for (int64_t bag = first; bag < end; bag++) {
        const int64_t length = lengths.sigma == BR_TBE_UNSET
                                   ? (int64_t)shorter + br_roll_pick(dice, end - bag, &longer)
                                   : draw_size(lengths, dice);
        request->indices.count = br_size_sum(request->indices.count, br_max(length, 0));
        br_set_id(&request->offsets, bag + 1, request->indices.count);
    }
}

bitroof_status br_draw_tbe_bags(const br_tbe_config *config, uint64_t seed, br_tbe_request *request,
                                br_error *error)
{
    const br_tbe_indices_params *params = &config->indices_params;
    *request = (br_tbe_request){.indices.bits = params->index_bits};
    br_shape_request(request, config->T, ranks_of(&config->batch_params));
    br_dice dice = br_dice_for(seed, BATCH_STREAM);
    for (int64_t i = 0; i < config->T * request->ranks; i++) {
        const spread sizes = batch_sizes_of(&config->batch_params, i / request->ranks);
        const int64_t size =
            sizes.sigma == BR_TBE_UNSET ? (int64_t)sizes.mean : draw_size(sizes, &dice);
        br_set_batch_size(request, i, br_max(1, llabs(size)));
    }
    request->offsets =
        br_new_ids(br_size_sum(request->first_bags[config->T], 1), params->offset_bits);
    br_set_id(&request->offsets, 0, 0);
    dice = br_dice_for(seed, LENGTH_STREAM);
    for (int64_t feature = 0; feature < config->T; feature++)
        draw_offsets(lengths_of(&config->pooling_params, feature), &dice, request, feature);
    if (params->offset_bits == 32 && request->indices.count > INT32_MAX)
        return br_invalid(
            error, "indices_params.offset_dtype: 32 bits cannot count the %" PRId64 " lookups",
            request->indices.count);
    return BITROOF_OK;
}

void br_draw_tbe_indices(const br_tbe_config *config, uint64_t seed, int64_t number,
                         br_tbe_request *request)
{
    if (!request->indices.data)
        request->indices = br_new_ids(request->indices.count, request->indices.bits);
    const bool is_shared = shares_one_stream(config);
    br_dice keys = br_dice_for(seed, FIRST_REQUEST_STREAM + (uint64_t)number);
    for (int64_t feature = 0; feature < (is_shared ? 1 : config->T); feature++) {
        const br_ids part = is_shared ? request->indices : br_feature_indices(request, feature);
        br_draw_rows(br_feature_params(config, feature), br_feature_size(config, feature).rows,
                     br_roll_bits(&keys), &part);
    }
}
