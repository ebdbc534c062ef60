#include "embeddings/job.h"

#include "embeddings/config_file.h"
#include "embeddings/dice.h"
#include "embeddings/draw.h"
#include "embeddings/overrides.h"
#include "embeddings/trace.h"
#include "report/terminal.h"

#include <inttypes.h>

bitroof_status br_select_tbe_job(const br_tbe_options *options, br_tbe_job *job, br_error *error)
{
    br_tbe_config *config = &job->config;
    if (!br_names_trace(options) && (options->tables || options->max_rows))
        return br_invalid(error, "%s applies only to a trace",
                          options->tables ? "--tables" : "--max-rows");
    if (!br_names_trace(options))
        return br_select_tbe_config(options, config, error);
    g_auto(br_trace) trace = {0};
    BR_TRY(br_check_flags_beside_trace(options, error));
    BR_TRY(br_load_trace(options, false, &trace, error));
    *config = br_describe_trace(&trace);
    BR_TRY(br_override_tbe_config(options, config, error));
    for (int64_t feature = 0; feature < config->T; feature++)
        if (br_feature_size(config, feature).rows < trace.Es[feature])
            return br_invalid(error,
                              "--tbe-num-embeddings: table %" PRId64 " of the trace has the index "
                              "%" PRId64 "; leave E out, or fold the tables with --max-rows",
                              trace.tables[feature], trace.Es[feature] - 1);
    job->trace_path = options->trace_path ? options->trace_path : options->indices_path;
    job->request = trace.request;
    trace.request = (br_tbe_request){0};
    BR_TRY(
        br_blame(error, "--tbe-indices-dtype",
                 br_convert_ids(&job->request.indices, config->indices_params.index_bits, error)));
    return br_blame(
        error, "--tbe-offsets-dtype",
        br_convert_ids(&job->request.offsets, config->indices_params.offset_bits, error));
}

/* Where dims are drawn, this D is still the config's, since a name must not depend on the seed. */
static void name_job(br_tbe_job *job)
{
    const br_tbe_config *config = &job->config;
    int64_t rows = 0, cols = 0;
    for (int64_t feature = 0; feature < config->T; feature++) {
        rows += br_feature_size(config, feature).rows;
        cols += br_feature_size(config, feature).dim;
    }
    job->mean_rows = rows / config->T;
    job->name = g_strdup_printf(
        "T=%" PRId64 " E=%" PRId64 " D=%" PRId64 " B=%" PRId64 " L=%" PRId64, config->T,
        job->mean_rows, cols / config->T, config->batch_params.B, config->pooling_params.L);
}

static void label_draws(const br_tbe_config *config, GString *label)
{
    const br_tbe_batch_params *batch = &config->batch_params;
    const br_tbe_pooling_params *pooling = &config->pooling_params;
    if (br_draws_batch_sizes(batch))
        g_string_append_printf(label, " sigma_B=%" PRId64 ",%s ranks=%" PRId64, batch->sigma_B,
                               br_tbe_distribution_names[batch->vbe_distribution],
                               batch->vbe_num_ranks);
    if (pooling->sigma_L != BR_TBE_UNSET && (!pooling->Ls.count || pooling->varies_around_Ls))
        g_string_append_printf(label, " sigma_L=%" PRId64 ",%s", pooling->sigma_L,
                               br_tbe_distribution_names[pooling->length_distribution]);
    if (!config->indices_params_list.count)
        g_string_append_printf(label, " zipf=%.9g,%.9g", config->indices_params.zipf_q,
                               config->indices_params.zipf_s);
}

/* A digest of the whole config stands for its lists, if it has any. */
static void label_lists(br_tbe_config config, GString *label)
{
    config.use_cpu = false;
    json_auto_t *root = br_tbe_config_json(&config);
    g_autofree char *text = json_dumps(root, JSON_COMPACT | JSON_REAL_PRECISION(6));
    uint64_t digest = 0;
    bool has_lists = false;
    for (const char *at = text; *at; at++) {
        digest = br_random_bits(digest, (uint8_t)*at);
        has_lists |= at[0] == '[' && at[1] != ']';
    }
    if (has_lists)
        g_string_append_printf(label, " lists=%08" PRIx32, (uint32_t)digest);
}

static void label_job(br_tbe_job *job)
{
    const br_tbe_config *config = &job->config;
    GString *label = g_string_new(job->name);
    g_string_append(label, config->mixed_dim ? " mixed_dim" : "");
    g_string_append(label, job->is_weighted ? " weighted" : "");
    if (job->trace_path)
        g_string_append_printf(label, " trace=%.100s", basename(job->trace_path));
    else
        label_draws(config, label);
    g_string_append_printf(label, " index_bits=%d offset_bits=%d",
                           config->indices_params.index_bits, config->indices_params.offset_bits);
    label_lists(*config, label);
    job->label = g_string_free(label, false);
}

static bitroof_status draw_bags(br_tbe_job *job, br_error *error)
{
    const int64_t bytes = br_tbe_drawing_bytes(&job->config), available = br_host_available_bytes();
    if (bytes > available)
        return br_fail(error, BITROOF_OUT_OF_MEMORY,
                       "%s does not fit: one request needs %s%s of memory, and %s is free; lower "
                       "T, B or L",
                       job->name, bytes == INT64_MAX ? "over " : "",
                       br_quantity_of((double)bytes, BR_BYTES).text,
                       br_quantity_of((double)available, BR_BYTES).text);
    return br_draw_tbe_bags(&job->config, job->seed, &job->request, error);
}

/* Backward never reads the gradient of an empty bag, or without pooling that of a pruned row. */
static void count_lookups(br_tbe_job *job, int64_t feature, int table)
{
    const br_tbe_request *request = &job->request;
    const int64_t first = br_first_lookup(request, feature),
                  end = br_first_lookup(request, feature + 1);
    int64_t lookups = end - first, filled_bags = 0;
    for (int64_t at = first; job->trace_path && at < end; at++)
        lookups -= br_id_at(&request->indices, at) < 0;
    for (int64_t bag = request->first_bags[feature]; bag < request->first_bags[feature + 1]; bag++)
        filled_bags += br_bag_length(request, bag) > 0;
    job->lookups += lookups;
    job->table_lookups[table] += lookups;
    job->gradient_rows[table] +=
        job->settings.pooling == BITROOF_POOLING_NONE ? lookups : br_min(filled_bags, lookups);
}

static void lay_out(br_tbe_job *job)
{
    const int64_t T = job->config.T, asked = job->settings.features_with_gradients;
    job->table_count = (int)br_tbe_table_count(&job->config);
    job->tables = br_draw_tbe_tables(&job->config, job->seed);
    job->table_rows = g_new0(int64_t, job->table_count);
    job->table_lookups = g_new0(int64_t, job->table_count);
    job->gradient_rows = g_new0(int64_t, job->table_count);
    job->features = g_new0(br_tbe_feature, T);
    int64_t cols = 0, values = 0, with_gradients = asked == BR_TBE_UNSET ? T : asked;
    br_dice dice = {job->seed, 0};
    for (int64_t i = 0; i < T; i++) {
        const int table = (int)br_feature_table(&job->config, i);
        const int64_t dim = job->tables[table].dim;
        job->features[i] =
            (br_tbe_feature){table, dim, cols, br_roll_pick(&dice, T - i, &with_gradients)};
        job->table_rows[table] = job->tables[table].rows;
        count_lookups(job, i, table);
        job->widest_dim = br_max(job->widest_dim, dim);
        cols += dim;
        values = br_size_sum(values, br_size_product(br_feature_bags(&job->request, i), dim));
    }
    job->mean_dim = cols / T;
    job->value_rows = job->varies_batch ? 1 : br_feature_bags(&job->request, 0);
    job->value_cols = job->varies_batch ? values : cols;
}

static bitroof_status lay_out_unpooled(br_tbe_job *job, br_error *error)
{
    job->value_rows = job->request.indices.count;
    job->value_cols = job->features[0].dim;
    if (job->varies_batch)
        return br_invalid(error, "pooling mode none needs one batch size for all features, so "
                                 "batch_params can have neither Bs nor sigma_B");
    for (int64_t i = 1; i < job->config.T; i++)
        if (job->features[i].dim != job->value_cols)
            return br_invalid(error,
                              "pooling mode none needs equal dims, but feature 0 has %" PRId64
                              " and feature %" PRId64 " has %" PRId64,
                              job->value_cols, i, job->features[i].dim);
    return BITROOF_OK;
}

bitroof_status br_prepare_tbe_job(br_tbe_job *job, uint64_t seed, br_error *error)
{
    const br_tbe_config *config = &job->config;
    const int64_t with_gradients = job->settings.features_with_gradients;
    const bool pools = job->settings.pooling != BITROOF_POOLING_NONE;
    job->seed = seed;
    job->is_weighted = config->weighted && pools;
    job->varies_batch =
        config->batch_params.Bs.count || br_draws_batch_sizes(&config->batch_params);
    name_job(job);
    label_job(job);
    if (!job->trace_path)
        BR_TRY(draw_bags(job, error));
    lay_out(job);
    if (!pools)
        BR_TRY(lay_out_unpooled(job, error));
    if (with_gradients > config->T)
        return br_invalid(error,
                          "--weighted-num-requires-grad: %" PRId64 " is more than the %" PRId64
                          " features (T)",
                          with_gradients, config->T);
    if (with_gradients > 0 && !config->weighted)
        return br_invalid(error, "--weighted-num-requires-grad needs --tbe-weighted");
    return BITROOF_OK;
}

void br_free_tbe_job(br_tbe_job *job)
{
    br_free_tbe_config(&job->config);
    br_free_tbe_request(&job->request);
    g_free(job->tables);
    g_free(job->features);
    g_free(job->table_rows);
    g_free(job->table_lookups);
    g_free(job->gradient_rows);
    g_free(job->name);
    g_free(job->label);
}
