#include "cli/tbe_workload.h"

#include "cli/tbe_config.h"
#include "cli/trace_source.h"
#include "core/random_bits.h"
#include "cpu/system.h"
#include "embeddings/config_fields.h"
#include "embeddings/config_file.h"
#include "report/terminal.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

static bitroof_status select_trace(const br_arguments *arguments, br_tbe_workload *workload)
{
    br_tbe_config *config = &workload->config;
    br_tbe_request *request = &workload->trace.request;
    br_error *error = arguments->error;
    BR_TRY(br_refuse_flags_beside_trace(arguments));
    BR_TRY(br_select_trace(arguments, false, &workload->trace));
    BR_TRY(br_describe_trace(&workload->trace, config, error));
    BR_TRY(br_complete_trace_config(arguments, config));
    for (int64_t feature = 0; feature < config->T; feature++)
        if (br_feature_rows(config, feature) < workload->trace.Es.items[feature])
            return br_blame_argument(arguments, "tbe-num-embeddings",
                                     br_invalid(error,
                                                "table %" PRId64
                                                " of the trace has the index %" PRId64
                                                "; leave E out, or fold the tables with --max-rows",
                                                workload->trace.tables.items[feature],
                                                workload->trace.Es.items[feature] - 1));
    BR_TRY(br_blame_argument(
        arguments, "tbe-indices-dtype",
        br_convert_ids(&request->indices, config->indices_params.index_bits, error)));
    return br_blame_argument(
        arguments, "tbe-offsets-dtype",
        br_convert_ids(&request->offsets, config->indices_params.offset_bits, error));
}

bitroof_status br_select_tbe_workload(const br_arguments *arguments, br_tbe_workload *workload)
{
    workload->config = br_default_tbe_config();
    workload->job = (br_tbe_job){.config = &workload->config,
                                 .request = &workload->trace.request,
                                 .is_trace = br_names_trace(arguments)};
    if (workload->job.is_trace)
        return select_trace(arguments, workload);
    BR_TRY(br_refuse_flags(arguments, br_trace_flags, "applies only to a trace"));
    return br_select_tbe_config(arguments, &workload->config);
}

__attribute__((format(printf, 2, 3))) static void add_to_label(br_tbe_workload *workload,
                                                               const char *format, ...)
{
    const size_t used = strlen(workload->label);
    va_list values;
    va_start(values, format);
    vsnprintf(workload->label + used, sizeof workload->label - used, format, values);
    va_end(values);
}

static void label_draws(br_tbe_workload *workload)
{
    const br_tbe_batch_params *batch = &workload->config.batch_params;
    const br_tbe_pooling_params *pooling = &workload->config.pooling_params;
    const br_tbe_indices_params *indices = &workload->config.indices_params;
    if (br_draws_batch_sizes(batch))
        add_to_label(workload, " sigma_B=%" PRId64 ",%s ranks=%" PRId64, batch->sigma_B,
                     br_tbe_distribution_names[batch->vbe_distribution], batch->vbe_num_ranks);
    if (pooling->sigma_L != BR_TBE_UNSET && (!pooling->Ls.count || pooling->varies_around_Ls))
        add_to_label(workload, " sigma_L=%" PRId64 ",%s", pooling->sigma_L,
                     br_tbe_distribution_names[pooling->length_distribution]);
    if (!workload->config.indices_params_list.count)
        add_to_label(workload, " zipf=%.9g,%.9g", indices->zipf_q, indices->zipf_s);
}

/* A digest of the whole config stands for its lists, if it has any. */
static bitroof_status label_lists(br_tbe_workload *workload, br_error *error)
{
    br_tbe_config config = workload->config;
    config.use_cpu = false;
    json_t *root = br_tbe_config_json(&config);
    char *text = json_dumps(root, JSON_COMPACT | JSON_REAL_PRECISION(6));
    json_decref(root);
    if (!text)
        return br_no_memory(error);
    uint64_t digest = 0;
    bool has_lists = false;
    for (const char *at = text; *at; at++) {
        digest = br_random_bits(digest, (uint8_t)*at);
        has_lists |= at[0] == '[' && at[1] != ']';
    }
    if (has_lists)
        add_to_label(workload, " lists=%08" PRIx32, (uint32_t)digest);
    free(text);
    return BITROOF_OK;
}

static bitroof_status make_label(const br_arguments *arguments, br_tbe_workload *workload)
{
    const br_tbe_config *config = &workload->config;
    const char *trace =
        br_value(arguments, br_value(arguments, "trace") ? "trace" : "indices-file");
    add_to_label(workload, "%s%s%s", workload->name, config->mixed_dim ? " mixed_dim" : "",
                 workload->job.is_weighted ? " weighted" : "");
    if (trace)
        add_to_label(workload, " trace=%.100s", basename(trace));
    else
        label_draws(workload);
    add_to_label(workload, " index_bits=%d offset_bits=%d", config->indices_params.index_bits,
                 config->indices_params.offset_bits);
    return label_lists(workload, arguments->error);
}

/* Where dims are drawn, D is the config's until the tables are laid out. A row's workload keeps
 * that one, since it must not depend on the seed. */
static void take_means(br_tbe_workload *workload)
{
    const br_tbe_config *config = &workload->config;
    int64_t rows = 0, cols = 0;
    for (int64_t feature = 0; feature < config->T; feature++) {
        rows += br_feature_rows(config, feature);
        cols += workload->job.features ? workload->job.features[feature].dim
                                       : br_feature_dim(config, feature);
    }
    workload->E = rows / config->T;
    workload->D = cols / config->T;
}

static bitroof_status draw_bags(br_tbe_workload *workload, br_error *error)
{
    const int64_t bytes = br_tbe_generation_bytes(&workload->config, 1);
    const int64_t available = br_available_memory("");
    if (bytes > available)
        return br_fail(error, BITROOF_OUT_OF_MEMORY,
                       "%s does not fit: one request needs %s%s of memory, and %s is free; lower "
                       "T, B or L",
                       workload->name, bytes == INT64_MAX ? "over " : "",
                       br_quantity_of((double)bytes, BR_BYTES).text,
                       br_quantity_of((double)available, BR_BYTES).text);
    return br_draw_tbe_bags(&workload->config, workload->job.seed, workload->job.request, error);
}

bitroof_status br_prepare_tbe_workload(const br_arguments *arguments, br_tbe_workload *workload)
{
    const br_tbe_config *config = &workload->config;
    take_means(workload);
    snprintf(workload->name, sizeof workload->name,
             "T=%" PRId64 " E=%" PRId64 " D=%" PRId64 " B=%" PRId64 " L=%" PRId64, config->T,
             workload->E, workload->D, config->batch_params.B, config->pooling_params.L);
    if (!workload->job.is_trace)
        BR_TRY(draw_bags(workload, arguments->error));
    BR_TRY(br_prepare_tbe_job(&workload->job, arguments->error));
    take_means(workload);
    return make_label(arguments, workload);
}

void br_free_tbe_workload(br_tbe_workload *workload)
{
    br_free_tbe_job(&workload->job);
    br_free_trace(&workload->trace);
    br_free_tbe_config(&workload->config);
}
