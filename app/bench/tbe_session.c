#include "bench/tbe_session.h"

#include "measure/cache.h"
#include "ops/tables_bench.h"

#include <stdlib.h>

enum { FBGEMM_FP8_EXPONENT_BITS = 4, FBGEMM_FP8_EXPONENT_BIAS = 7 };

/* For the kernels' scratch, and for each column that the checks hold. */
#define WORKING_BYTES (16 * BR_MIB)
#define CHECK_BYTES_PER_COL (4 * BR_KIB)

static int first_with_dtype(const br_tbe_group *group, int index)
{
    int first = 0;
    while (group->cases[first].dtype != group->cases[index].dtype)
        first++;
    return first;
}

static int first_with_tables(const br_tbe_group *group, int index)
{
    const br_tbe_case *cases = group->cases;
    int first = 0;
    while (cases[first].dtype != cases[index].dtype || cases[first].context != cases[index].context)
        first++;
    return first;
}

static int count_in_mode(const br_tbe_group *group, br_cache_mode cache)
{
    int count = 0;
    for (int i = 0; i < group->count; i++)
        count += group->cases[i].cache == cache;
    return count;
}

static bool any_trains(const br_tbe_group *group)
{
    for (int i = 0; i < group->count; i++)
        if (br_tbe_trains(group->cases[i].dtype))
            return true;
    return false;
}

br_candidate br_tbe_buffers(const br_tbe_group *group, br_tbe_phase phase,
                            void *const addresses[BR_TBE_BUFFERS])
{
    const int64_t weights = br_tbe_weight_bytes(group->job);
    const int64_t bytes[BR_TBE_BUFFERS] = {br_tbe_value_bytes(group->job, group->output), weights,
                                           phase == BR_TBE_BACKWARD ? weights : 0};
    br_candidate candidate = {.context = group->cases[0].context, .buffer_count = BR_TBE_BUFFERS};
    for (int i = 0; i < BR_TBE_BUFFERS; i++)
        candidate.buffers[i] =
            (br_buffer){.data = addresses ? addresses[i] : NULL, .bytes = bytes[i]};
    return candidate;
}

int64_t br_tbe_rotating_bytes(const br_tbe_group *group)
{
    int64_t bytes = 0;
    for (int i = 0; i < group->count; i++)
        if (group->cases[i].cache == BR_ROTATE)
            bytes = br_max(bytes, br_beyond_cache_bytes(br_device_of(group->cases[i].context)));
    return bytes && group->options->rotating_bytes ? group->options->rotating_bytes : bytes;
}

static br_tbe_coverage coverage_of(const br_tbe_group *group)
{
    const br_candidate buffers = br_tbe_buffers(group, BR_TBE_FORWARD, NULL);
    br_tbe_coverage coverage = {
        br_tbe_rotating_bytes(group), br_footprint_bytes(&buffers, group->options),
        group->cases[0].dtype->format, count_in_mode(group, BR_HOT) == group->count};
    for (int i = 1; i < group->count; i++) {
        const bitroof_format format = group->cases[i].dtype->format;
        if (br_tbe_table_bytes(group->job, format) <
            br_tbe_table_bytes(group->job, coverage.format))
            coverage.format = format;
    }
    return coverage;
}

/* Pruned lookups take scratch too. */
static int64_t training_bytes(const br_tbe_job *job, const bitroof_context *context)
{
    const br_ids *offsets = &job->request->offsets;
    int64_t most = 0, table_start = 0;
    for (int64_t i = 0; i < job->layout.feature_count; i++) {
        const br_tbe_feature *feature = &job->features[i];
        if (i > 0 && feature[-1].table != feature->table)
            table_start = br_id_at(offsets, feature->first_bag);
        most = br_max(most, br_id_at(offsets, feature->first_bag + feature->bags) - table_start);
    }
    return br_size_sum(br_tbe_device_share(job, br_tbe_state_bytes(job)),
                       br_tables_backward_bytes(context, job->request->indices.count, most));
}

static int64_t case_bytes(const br_tbe_group *group, int index)
{
    const br_tbe_case *which = &group->cases[index];
    /* A pass and its gather each have a sweep. */
    int64_t bytes =
        which->cache == BR_FLUSH ? 2 * br_beyond_cache_bytes(br_device_of(which->context)) : 0;
    if (first_with_dtype(group, index) == index)
        bytes = br_size_sum(bytes, br_tbe_rows_bytes(group->job, which->dtype->format));
    if (first_with_tables(group, index) == index && br_tbe_trains(which->dtype))
        bytes = br_size_sum(bytes, training_bytes(group->job, which->context));
    return bytes;
}

int64_t br_tbe_bytes(const br_tbe_group *group)
{
    const br_tbe_job *job = group->job;
    const br_tbe_coverage coverage = coverage_of(group);
    br_candidate buffers =
        br_tbe_buffers(group, any_trains(group) ? BR_TBE_BACKWARD : BR_TBE_FORWARD, NULL);
    int64_t bytes = br_size_sum(br_footprint_bytes(&buffers, group->options),
                                WORKING_BYTES + job->widest_dim * CHECK_BYTES_PER_COL);
    const int64_t copies =
        coverage.pass_bytes ? br_ceil_div(coverage.bytes, coverage.pass_bytes) : 0;
    if (copies > 1)
        bytes = br_size_sum(
            bytes, br_size_product(copies, br_plan_rotation(&buffers, group->options).set_bytes));
    bytes =
        br_size_sum(bytes, br_tbe_requests_bytes(br_device_of(buffers.context), job, &coverage));
    for (int i = 0; i < group->count; i++)
        bytes = br_size_sum(bytes, case_bytes(group, i));
    return bytes;
}

static bitroof_status create_tables(const br_tbe_job *job, const br_tbe_case *which,
                                    const br_tbe_rows *rows, bitroof_tables **tables)
{
    int *feature_tables = calloc((size_t)job->layout.feature_count, sizeof *feature_tables);
    if (!feature_tables)
        return br_no_memory(br_error_of(which->context));
    for (int64_t i = 0; i < job->layout.feature_count; i++)
        feature_tables[i] = job->features[i].table;
    bitroof_tables_options options;
    bitroof_tables_options_init(&options, sizeof options);
    options.feature_tables = feature_tables;
    options.feature_count = (int)job->layout.feature_count;
    options.pooling = job->settings.pooling;
    options.location = job->settings.location;
    options.bounds_check = job->settings.bounds_check;
    if (br_tbe_trains(which->dtype))
        options.optimizer = job->settings.optimizer;
    if (which->dtype->is_fbgemm_fp8) {
        options.fp8_exponent_bits = FBGEMM_FP8_EXPONENT_BITS;
        options.fp8_exponent_bias = FBGEMM_FP8_EXPONENT_BIAS;
    }
    const bitroof_status status = bitroof_tables_create(which->context, tables, rows->tables,
                                                        (int)job->layout.table_count, &options);
    free(feature_tables);
    return status;
}

static bitroof_status build_case(br_tbe_session *session, int index)
{
    const br_tbe_group *group = &session->group;
    const br_tbe_case *which = &group->cases[index];
    br_tbe_holding *holdings = session->holdings;
    br_tbe_rows *rows = &holdings[first_with_dtype(group, index)].own_rows;
    bitroof_tables **tables = &holdings[first_with_tables(group, index)].own_tables;
    if (!rows->tables)
        BR_TRY(br_make_tbe_rows(which->context, group->job, group->random, which->dtype->format,
                                group->options->keep_going, rows));
    if (!*tables)
        BR_TRY(create_tables(group->job, which, rows, tables));
    holdings[index].tables = *tables;
    return BITROOF_OK;
}

static bitroof_status mark_features(bitroof_context *context, const br_tbe_job *job, void **marks)
{
    const int64_t count = job->layout.feature_count;
    BR_TRY(br_device_allocate(context, count, marks));
    for (int64_t i = 0; i < count; i++)
        BR_TRY(br_device_fill(context, (uint8_t *)*marks + i, job->features[i].has_weight_gradients,
                              1));
    return BITROOF_OK;
}

static bitroof_status build_inputs(bitroof_context *context, br_tbe_session *session)
{
    const br_tbe_group *group = &session->group;
    const br_tbe_job *job = group->job;
    const br_tbe_coverage coverage = coverage_of(group);
    BR_TRY(br_make_tbe_requests(context, job, &coverage, group->options->keep_going,
                                &session->requests));
    const br_candidate sizes =
        br_tbe_buffers(group, any_trains(group) ? BR_TBE_BACKWARD : BR_TBE_FORWARD, NULL);
    for (int i = 0; i < BR_TBE_BUFFERS; i++)
        BR_TRY(br_device_allocate(context, sizes.buffers[i].bytes, &session->buffers[i]));
    if (!job->is_weighted)
        return BITROOF_OK;
    if (job->settings.features_with_gradients != BR_TBE_UNSET)
        BR_TRY(mark_features(context, job, &session->needs_weight_gradients));
    return br_fill_random(context, group->random, BR_TBE_WEIGHTS_TENSOR,
                          session->buffers[BR_TBE_WEIGHTS], BITROOF_FP32,
                          job->request->indices.count);
}

bitroof_status br_open_tbe(const br_tbe_group *group, br_tbe_session **session, br_error *error)
{
    bitroof_context *context = group->cases[0].context;
    *session = calloc(1, sizeof **session);
    if (!*session)
        return br_no_memory(error);
    (*session)->group = *group;
    (*session)->holdings = calloc((size_t)group->count, sizeof(br_tbe_holding));
    if (!(*session)->holdings)
        return br_no_memory(error);
    bitroof_status status = build_inputs(context, *session);
    for (int i = 0; i < group->count && status == BITROOF_OK; i++) {
        context = group->cases[i].context;
        status = build_case(*session, i);
    }
    if (status != BITROOF_OK)
        *error = *br_error_of(context);
    return status;
}

void br_close_tbe(br_tbe_session *session)
{
    if (!session)
        return;
    bitroof_context *context = session->group.cases[0].context;
    for (int i = 0; session->holdings && i < session->group.count; i++) {
        bitroof_tables_destroy(session->holdings[i].own_tables);
        br_free_tbe_rows(context, &session->holdings[i].own_rows);
    }
    for (int i = 0; i < BR_TBE_BUFFERS; i++)
        br_device_release(context, session->buffers[i]);
    br_device_release(context, session->needs_weight_gradients);
    br_free_tbe_requests(context, &session->requests);
    free(session->holdings);
    free(session);
}
