#include "embeddings/config.h"

#include <inttypes.h>

/* FBGEMM keeps the hitters in fp32, so shares that sum to 1 come back a little off. */
#define HITTER_SLACK 1e-6

const char *const br_tbe_distribution_names[2] = {"normal", "uniform"};

const br_tbe_config br_default_tbe_config = {
    .T = 32,
    .E = 100000,
    .D = 128,
    .max_indices = BR_TBE_UNSET,
    .batch_params = {.B = 512, .sigma_B = BR_TBE_UNSET, .vbe_num_ranks = BR_TBE_UNSET},
    .indices_params = {.zipf_q = 0.1, .zipf_s = 0.1, .index_bits = 64, .offset_bits = 64},
    .pooling_params = {.L = 20, .sigma_L = BR_TBE_UNSET}};

int64_t br_feature_table(const br_tbe_config *config, int64_t feature)
{
    return config->feature_table_map.count ? config->feature_table_map.items[feature] : feature;
}

br_tbe_table br_feature_size(const br_tbe_config *config, int64_t feature)
{
    if (config->embedding_specs.count)
        return config->embedding_specs.items[br_feature_table(config, feature)];
    return (br_tbe_table){config->Es.count ? config->Es.items[feature] : config->E,
                          config->Ds.count ? config->Ds.items[feature] : config->D};
}

const br_tbe_indices_params *br_feature_params(const br_tbe_config *config, int64_t feature)
{
    return config->indices_params_list.count ? &config->indices_params_list.items[feature]
                                             : &config->indices_params;
}

int64_t br_tbe_table_count(const br_tbe_config *config)
{
    if (config->embedding_specs.count)
        return config->embedding_specs.count;
    int64_t last = 0;
    for (int64_t feature = 0; feature < config->T; feature++)
        last = br_max(last, br_feature_table(config, feature));
    return br_min(last + 1, config->T);
}

static int64_t sum_of(const br_integers *list)
{
    int64_t sum = 0;
    for (int64_t i = 0; i < list->count; i++)
        sum += list->items[i];
    return sum;
}

int64_t br_mean_of(const br_integers *list)
{
    return sum_of(list) / br_max(list->count, 1);
}

static bitroof_status check_lengths(const br_tbe_config *config, br_error *error)
{
    const struct {
        const char *name;
        int64_t count;
    } lists[] = {{"Es", config->Es.count},
                 {"Ds", config->Ds.count},
                 {"feature_table_map", config->feature_table_map.count},
                 {"indices_params_list", config->indices_params_list.count},
                 {"batch_params.Bs", config->batch_params.Bs.count},
                 {"pooling_params.Ls", config->pooling_params.Ls.count}};
    if (config->T > BR_TBE_MAX_FEATURES)
        return br_invalid(error, "T: %" PRId64 " is more than the limit of %d features", config->T,
                          BR_TBE_MAX_FEATURES);
    for (int i = 0; i < BR_COUNT(lists); i++)
        if (lists[i].count && lists[i].count != config->T)
            return br_invalid(
                error,
                "%s: has %" PRId64 " item%s, but T is %" PRId64 "; give one for each feature",
                lists[i].name, lists[i].count, lists[i].count == 1 ? "" : "s", config->T);
    return BITROOF_OK;
}

static bitroof_status check_map(const br_tbe_config *config, br_error *error)
{
    const br_integers *map = &config->feature_table_map;
    if (!map->count && config->embedding_specs.count)
        return br_invalid(error, "embedding_specs: needs feature_table_map, which says which table "
                                 "each feature reads");
    const int64_t tables = map->count ? br_tbe_table_count(config) : 0;
    g_autofree bool *is_read = g_new0(bool, (size_t)tables);
    for (int64_t feature = 0; feature < map->count; feature++) {
        const int64_t table = map->items[feature];
        if (table >= tables)
            return br_invalid(error,
                              "feature_table_map[%" PRId64 "]: there is no table %" PRId64
                              "; the %" PRId64 " tables count from 0",
                              feature, table, tables);
        if (is_read[table] && map->items[feature - 1] != table)
            return br_invalid(error,
                              "feature_table_map[%" PRId64 "]: the features that share table "
                              "%" PRId64 " must be next to each other",
                              feature, table);
        is_read[table] = true;
    }
    for (int64_t table = 0; table < tables; table++)
        if (!is_read[table])
            return br_invalid(error, "feature_table_map: no feature reads table %" PRId64, table);
    return BITROOF_OK;
}

/* Es and Ds repeat, for each feature, the rows or the dim of its table. */
static bitroof_status check_sizes_agree(const br_tbe_config *config, const char *name,
                                        const br_integers *sizes, br_error *error)
{
    for (int64_t feature = 0; feature < sizes->count; feature++) {
        const int64_t table = br_feature_table(config, feature);
        const br_tbe_table spec = br_feature_size(config, feature);
        int64_t size = sizes == &config->Es ? spec.rows : spec.dim;
        if (!config->embedding_specs.count && feature > 0 &&
            table == br_feature_table(config, feature - 1))
            size = sizes->items[feature - 1];
        if (size != sizes->items[feature])
            return br_invalid(error,
                              "%s[%" PRId64 "]: is %" PRId64 ", but the feature reads table "
                              "%" PRId64 ", for which %s gives %" PRId64,
                              name, feature, sizes->items[feature], table,
                              config->embedding_specs.count ? "embedding_specs" : "the one before",
                              size);
    }
    return BITROOF_OK;
}

static bitroof_status check_max_indices(const br_tbe_config *config, br_error *error)
{
    const int64_t rows = sum_of(&config->Es);
    if (config->max_indices == BR_TBE_UNSET || config->max_indices == rows - 1 ||
        !config->Es.count || !config->Ds.count)
        return BITROOF_OK;
    return br_invalid(error, "max_indices: is %" PRId64 ", but must be sum(Es) - 1 = %" PRId64,
                      config->max_indices, rows - 1);
}

static bitroof_status check_hitter_sum(const br_reals *hitters, const char *path, br_error *error)
{
    double sum = 0;
    for (int64_t i = 0; i < hitters->count; i++)
        sum += hitters->items[i];
    if (sum <= 1 + HITTER_SLACK)
        return BITROOF_OK;
    return br_invalid(error,
                      "%s.heavy_hitters: they sum to %.7g, but are probabilities, so they must "
                      "sum to 1 at most",
                      path, sum);
}

static bitroof_status check_feature_indices(const br_tbe_config *config, int64_t feature,
                                            br_error *error)
{
    const br_reals *hitters = &br_feature_params(config, feature)->heavy_hitters;
    const int64_t rows = br_feature_size(config, feature).rows;
    g_autofree char *path = config->indices_params_list.count
                                ? g_strdup_printf("indices_params_list[%" PRId64 "]", feature)
                                : g_strdup("indices_params");
    if (config->indices_params_list.count)
        BR_TRY(check_hitter_sum(hitters, path, error));
    if (hitters->count >= rows)
        return br_invalid(error,
                          "%s.heavy_hitters: there are %" PRId64 ", but they must be fewer than "
                          "the %" PRId64 " rows (E) of feature %" PRId64,
                          path, hitters->count, rows, feature);
    if (config->indices_params.index_bits == 32 && rows - 1 > INT32_MAX)
        return br_invalid(error,
                          "indices_params.index_dtype: 32 bits cannot number the %" PRId64
                          " rows of feature %" PRId64,
                          rows, feature);
    return BITROOF_OK;
}

static bitroof_status check_uniform(const char *path, const char *least_name, int64_t least,
                                    int64_t most, br_error *error)
{
    if (most == BR_TBE_UNSET || most >= least)
        return BITROOF_OK;
    return br_invalid(error,
                      "%s: a uniform distribution runs from %s up to this, so %" PRId64
                      " must be at least %" PRId64,
                      path, least_name, most, least);
}

static bitroof_status check_draws(const br_tbe_config *config, br_error *error)
{
    const br_tbe_batch_params *batch = &config->batch_params;
    const br_tbe_pooling_params *pooling = &config->pooling_params;
    if (br_draws_batch_sizes(batch) && batch->vbe_num_ranks == BR_TBE_UNSET)
        return br_invalid(error, "batch_params.sigma_B: a batch size is drawn for each rank, so "
                                 "it needs vbe_num_ranks (--tbe-batch-vbe-ranks)");
    if (!batch->Bs.count && batch->vbe_distribution == BR_TBE_UNIFORM)
        BR_TRY(check_uniform("batch_params.sigma_B", "B", batch->B, batch->sigma_B, error));
    if (!pooling->Ls.count && pooling->length_distribution == BR_TBE_UNIFORM)
        BR_TRY(check_uniform("pooling_params.sigma_L", "L", pooling->L, pooling->sigma_L, error));
    return BITROOF_OK;
}

bitroof_status br_check_tbe_config(const br_tbe_config *config, br_error *error)
{
    BR_TRY(check_lengths(config, error));
    BR_TRY(check_map(config, error));
    BR_TRY(check_sizes_agree(config, "Es", &config->Es, error));
    BR_TRY(check_sizes_agree(config, "Ds", &config->Ds, error));
    BR_TRY(check_max_indices(config, error));
    BR_TRY(check_hitter_sum(&config->indices_params.heavy_hitters, "indices_params", error));
    for (int64_t feature = 0; feature < config->T; feature++)
        BR_TRY(check_feature_indices(config, feature, error));
    return check_draws(config, error);
}

void br_free_tbe_config(br_tbe_config *config)
{
    g_free(config->Es.items);
    g_free(config->Ds.items);
    g_free(config->embedding_specs.items);
    g_free(config->feature_table_map.items);
    g_free(config->batch_params.Bs.items);
    g_free(config->indices_params.heavy_hitters.items);
    for (int64_t i = 0; i < config->indices_params_list.count; i++)
        g_free(config->indices_params_list.items[i].heavy_hitters.items);
    g_free(config->indices_params_list.items);
    g_free(config->pooling_params.Ls.items);
    *config = br_default_tbe_config;
}
