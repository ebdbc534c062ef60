#include "bench/tbe_session.h"

#include "embeddings/draw.h"

#include <bitroof/quantize.h>

enum { FBGEMM_FP8_EXPONENT_BITS = 4, FBGEMM_FP8_EXPONENT_BIAS = 7 };
enum { TABLE_ALIGNMENT_BYTES = 256, PIECE_VALUES = 1 << 17 };

/* For the kernels' scratch, and for each column that the checks hold. */
#define WORKING_BYTES (16 * BR_MIB)
#define CHECK_BYTES_PER_COL (4 * BR_KIB)

/* Limits on what is drawn without being asked for. A stream's set-up takes about 20 us. */
#define UNASKED_BYTES (256 * BR_MIB)
enum { LEAST_REQUESTS = 4, UNASKED_STREAMS = 1 << 16 };

br_tbe_phase br_tbe_phase_of(const br_step *step)
{
    return (br_tbe_phase)(step->subject % BR_TBE_PHASES);
}

const br_tbe_dtype *br_tbe_output_of(const br_step *step)
{
    const br_tbe_session *session = step->user;
    return session->job->settings.outputs[step->subject / BR_TBE_PHASES];
}

const br_tbe_dtype *br_tbe_dtype_of(const br_case *each)
{
    const br_tbe_session *session = each->step->user;
    return session->job->settings.dtypes[each->variant];
}

bool br_is_always_hot(const br_rig *rig)
{
    return rig->setting_count == rig->devices.count && rig->settings[0].cache == BR_HOT;
}

br_candidate br_tbe_buffers(const br_tbe_session *session, br_tbe_phase phase,
                            bitroof_format output)
{
    const br_tbe_job *job = session->job;
    const bool trains = phase == BR_TBE_BACKWARD && br_trains_tables(&job->settings);
    const int64_t weights = br_tbe_weight_bytes(job);
    const int64_t bytes[] = {br_tbe_output_bytes(job, output), weights, trains ? weights : 0};
    br_candidate candidate = {session->rig->devices.items[0].context,
                              .buffer_count = BR_TBE_BUFFERS};
    for (int i = 0; i < BR_TBE_BUFFERS; i++)
        candidate.buffers[i] = (br_buffer){.data = session->inputs.buffers[i], .bytes = bytes[i]};
    return candidate;
}

/* Requests are drawn until the passes over them touch `bytes`, counting each row once. */
typedef struct request_plan {
    int64_t bytes;         /* 0 where nothing rotates */
    int64_t pass_bytes;    /* that each pass touches in buffers of its own */
    bitroof_format format; /* of the narrowest rows */
    int64_t least, most, stride_bytes;
} request_plan;

static request_plan plan_requests(const br_tbe_session *session, bitroof_format output)
{
    const br_tbe_job *job = session->job;
    const br_rig *rig = session->rig;
    const br_candidate buffers = br_tbe_buffers(session, BR_TBE_FORWARD, output);
    const int64_t lines = br_ceil_div(br_ids_bytes(&job->request.indices), BR_CACHE_LINE_BYTES);
    request_plan plan = {.pass_bytes = br_footprint_bytes(&buffers, &rig->options),
                         .format = job->settings.dtypes[0]->format,
                         .stride_bytes = br_size_product(lines, BR_CACHE_LINE_BYTES)};
    for (int i = 1; i < job->settings.dtype_count; i++) {
        const bitroof_format format = job->settings.dtypes[i]->format;
        if (br_tbe_bytes(job, job->table_rows, format) <
            br_tbe_bytes(job, job->table_rows, plan.format))
            plan.format = format;
    }
    for (const br_setting *at = rig->settings; at < rig->settings + rig->setting_count; at++)
        if (at->cache == BR_ROTATE)
            plan.bytes =
                br_max(plan.bytes, br_beyond_cache_bytes(br_device_of(at->device->context)));
    if (plan.bytes && rig->options.rotating_bytes)
        plan.bytes = rig->options.rotating_bytes;

    const bool needs_one = job->trace_path || br_is_always_hot(rig) || lines == 0;
    plan.least = plan.most = needs_one ? 1 : job->settings.requests;
    if (plan.least)
        return plan;
    /* Where it is cheap, each of a fixed number of passes gets a request of its own. */
    const int64_t limit = UNASKED_STREAMS / job->config.T;
    const int64_t cheap = br_min(UNASKED_BYTES / plan.stride_bytes, limit);
    const int64_t enough = br_ceil_div(plan.bytes, br_size_sum(plan.stride_bytes, plan.pass_bytes));
    plan.least = br_max(br_min(job->settings.passes, cheap), LEAST_REQUESTS);
    plan.most = br_max(plan.least, br_min(enough, limit));
    return plan;
}

/* The rows that requests read are marked with a bit each. */
static int64_t mark_words(const br_tbe_job *job)
{
    int64_t words = 0;
    for (int i = 0; i < job->table_count; i++)
        words += br_ceil_div(job->tables[i].rows, 64);
    return words;
}

/* The tables are in the order of their features. */
static void count_new_rows(const br_tbe_job *job, uint64_t *marks, int64_t *rows)
{
    for (int64_t i = 0; i < job->config.T; i++) {
        const int table = job->features[i].table;
        if (i > 0 && job->features[i - 1].table != table)
            marks += br_ceil_div(job->tables[job->features[i - 1].table].rows, 64);
        const br_ids indices = br_feature_indices(&job->request, i);
        int64_t found = 0;
        for (int64_t at = 0; at < indices.count; at++) {
            const int64_t row = br_id_at(&indices, at);
            if (row < 0)
                continue;
            found += !(marks[row >> 6] >> (row & 63) & 1);
            marks[row >> 6] |= UINT64_C(1) << (row & 63);
        }
        rows[table] += found;
    }
}

/* A CPU reads the job's own arrays. */
static void *place(br_device_memory *memory, const br_ids *ids)
{
    if (br_device_of(memory->context)->shares_host_memory)
        return ids->data;
    void *copy = br_take_memory(memory, br_ids_bytes(ids));
    if (copy)
        memory->status = br_device_copy(memory->context, copy, ids->data, br_ids_bytes(ids));
    return copy;
}

static bitroof_status build_requests(br_tbe_session *session, const request_plan *plan)
{
    br_tbe_job *job = session->job;
    br_tbe_inputs *inputs = &session->inputs;
    bitroof_context *context = inputs->memory.context;
    const int64_t index_bytes = br_ids_bytes(&job->request.indices);
    inputs->request_stride_bytes = plan->stride_bytes;
    inputs->offsets = place(&inputs->memory, &job->request.offsets);
    inputs->indices = job->trace_path ? place(&inputs->memory, &job->request.indices)
                                      : br_take_memory(&inputs->memory,
                                                       br_max(plan->most * plan->stride_bytes, 1));
    BR_TRY(inputs->memory.status);
    inputs->rows_of_first = g_new0(int64_t, job->table_count);
    inputs->rows_of_all = g_new0(int64_t, job->table_count);
    g_autofree uint64_t *marks = g_new0(uint64_t, mark_words(job));
    int64_t missing = plan->bytes;
    while (inputs->requests < (missing > 0 ? plan->most : plan->least)) {
        BR_TRY(br_check_interrupt(br_keep_going, br_error_of(context)));
        if (!job->trace_path)
            br_draw_tbe_indices(&job->config, job->seed, inputs->requests, &job->request);
        if (!job->trace_path && index_bytes)
            BR_TRY(br_device_copy(context, inputs->indices + inputs->requests * plan->stride_bytes,
                                  job->request.indices.data, index_bytes));
        count_new_rows(job, marks, inputs->rows_of_all);
        if (inputs->requests++ == 0)
            memcpy(inputs->rows_of_first, inputs->rows_of_all,
                   (size_t)job->table_count * sizeof(int64_t));
        inputs->passes += missing > 0;
        missing = plan->bytes - br_tbe_bytes(job, inputs->rows_of_all, plan->format) -
                  inputs->requests * (index_bytes + plan->pass_bytes);
    }
    /* Once the requests run out, further passes touch only their own buffers. */
    if (missing > 0 && plan->pass_bytes)
        inputs->passes += br_ceil_div(missing, plan->pass_bytes);
    return BITROOF_OK;
}

static bitroof_status build_buffers(br_tbe_session *session)
{
    const br_tbe_job *job = session->job;
    br_tbe_inputs *inputs = &session->inputs;
    bitroof_context *context = inputs->memory.context;
    const br_candidate sizes = br_tbe_buffers(session, BR_TBE_BACKWARD, inputs->output->format);
    for (int i = 0; i < BR_TBE_BUFFERS; i++)
        inputs->buffers[i] = br_take_memory(&inputs->memory, sizes.buffers[i].bytes);
    if (!job->is_weighted)
        return inputs->memory.status;
    if (job->settings.features_with_gradients != BR_TBE_UNSET)
        inputs->needs_weight_gradients = br_take_memory(&inputs->memory, job->config.T);
    BR_TRY(inputs->memory.status);
    for (int64_t i = 0; inputs->needs_weight_gradients && i < job->config.T; i++)
        BR_TRY(br_device_fill(context, inputs->needs_weight_gradients + i,
                              job->features[i].has_weight_gradients, 1));
    return br_fill_random(context, session->rig->random, BR_TBE_WEIGHTS_TENSOR,
                          inputs->buffers[BR_TBE_WEIGHTS], BITROOF_FP32,
                          job->request.indices.count);
}

static int64_t piece_bytes(const br_tbe_job *job)
{
    return br_max(PIECE_VALUES, job->widest_dim) * (int64_t)sizeof(float);
}

static int64_t block_bytes(const br_tbe_job *job, bitroof_format format)
{
    return br_size_sum(br_tbe_bytes(job, job->table_rows, format),
                       (int64_t)job->table_count * TABLE_ALIGNMENT_BYTES);
}

/* Rounds or quantizes the same N(0, 1) values, whatever the format, a piece at a time. */
static bitroof_status fill_tables(const br_tbe_session *session, const bitroof_matrix *tables,
                                  int count)
{
    bitroof_context *context = session->inputs.memory.context;
    g_auto(br_device_memory) staging = {.context = context};
    g_autofree float *on_host = g_malloc((size_t)piece_bytes(session->job));
    void *on_device = br_take_memory(&staging, piece_bytes(session->job));
    BR_TRY(staging.status);
    for (int i = 0; i < count; i++) {
        const bitroof_format format = tables[i].format;
        const int64_t cols = tables[i].cols, piece_rows = br_max(PIECE_VALUES / cols, 1);
        for (int64_t row = 0; row < tables[i].rows; row += piece_rows) {
            BR_TRY(br_check_interrupt(br_keep_going, br_error_of(context)));
            const int64_t rows = br_min(piece_rows, tables[i].rows - row);
            const bitroof_matrix from = bitroof_dense(on_device, BITROOF_FP32, rows, cols);
            const bitroof_matrix to =
                bitroof_dense((uint8_t *)tables[i].data + row * br_tbe_row_bytes(format, cols),
                              format, rows, cols);
            br_random_values(session->rig->random, BR_TBE_FIRST_TABLE_TENSOR + i, row * cols,
                             rows * cols, on_host);
            BR_TRY(
                br_device_copy(context, on_device, on_host, rows * cols * (int64_t)sizeof(float)));
            BR_TRY(br_format_of(format)->family == BR_FAMILY_FUSED
                       ? bitroof_quantize(context, &from, &to, NULL)
                       : bitroof_cast(context, &from, &to, NULL));
        }
    }
    return bitroof_synchronize(context);
}

static bitroof_status create_tables(bitroof_context *context, const br_tbe_job *job,
                                    const br_tbe_dtype *dtype, const bitroof_matrix *rows,
                                    bitroof_tables **tables)
{
    g_autofree int *feature_tables = g_new(int, job->config.T);
    for (int64_t i = 0; i < job->config.T; i++)
        feature_tables[i] = job->features[i].table;
    bitroof_tables_options options;
    bitroof_tables_options_init(&options, sizeof options);
    options.feature_tables = feature_tables;
    options.feature_count = (int)job->config.T;
    options.pooling = job->settings.pooling;
    options.location = job->settings.location;
    options.bounds_check = job->settings.bounds_check;
    if (br_is_wide_dtype(dtype))
        options.optimizer = job->settings.optimizer;
    if (dtype->is_fbgemm_fp8) {
        options.fp8_exponent_bits = FBGEMM_FP8_EXPONENT_BITS;
        options.fp8_exponent_bias = FBGEMM_FP8_EXPONENT_BIAS;
    }
    return bitroof_tables_create(context, tables, rows, job->table_count, &options);
}

static bitroof_status build_variant(br_tbe_session *session, int variant)
{
    const br_tbe_job *job = session->job;
    const br_tbe_dtype *dtype = job->settings.dtypes[variant];
    bitroof_context *context = session->inputs.memory.context;
    br_error *error = session->rig->error;
    br_placed *block = &session->inputs.rows[variant];
    *block = (br_placed){NULL, block_bytes(job, dtype->format), job->settings.location};
    BR_TRY(br_take_error(context, br_allocate_placed(context, "the tables", block), error));
    g_autofree bitroof_matrix *rows = g_new0(bitroof_matrix, job->table_count);
    uint8_t *next = block->memory;
    for (int i = 0; i < job->table_count; i++) {
        rows[i] = bitroof_dense(next, dtype->format, job->tables[i].rows, job->tables[i].dim);
        next += br_round_up(rows[i].rows * br_tbe_row_bytes(dtype->format, rows[i].cols),
                            TABLE_ALIGNMENT_BYTES);
    }
    BR_TRY(br_take_error(context, fill_tables(session, rows, job->table_count), error));
    for (int device = 0; device < session->rig->devices.count; device++) {
        context = session->rig->devices.items[device].context;
        bitroof_tables **tables = &session->inputs.tables[variant][device];
        BR_TRY(br_take_error(context, create_tables(context, job, dtype, rows, tables), error));
    }
    return BITROOF_OK;
}

static void free_inputs(br_tbe_inputs *inputs)
{
    for (int variant = 0; inputs->output && variant < BR_TBE_DTYPES; variant++) {
        for (int device = 0; device < BR_MAX_TARGETS; device++)
            bitroof_tables_destroy(inputs->tables[variant][device]);
        br_release_placed(inputs->memory.context, &inputs->rows[variant]);
    }
    br_free_device_memory(&inputs->memory);
    g_free(inputs->rows_of_first);
    g_free(inputs->rows_of_all);
}

bitroof_status br_build_tbe_inputs(br_tbe_session *session, const br_tbe_dtype *output)
{
    if (session->inputs.output == output)
        return BITROOF_OK;
    bitroof_context *context = session->rig->devices.items[0].context;
    free_inputs(&session->inputs);
    session->inputs = (br_tbe_inputs){.output = output, .memory.context = context};
    const request_plan plan = plan_requests(session, output->format);
    BR_TRY(br_take_error(context, build_requests(session, &plan), session->rig->error));
    BR_TRY(br_take_error(context, build_buffers(session), session->rig->error));
    for (int variant = 0; variant < session->job->settings.dtype_count; variant++)
        BR_TRY(build_variant(session, variant));
    return BITROOF_OK;
}

void br_close_tbe_session(br_tbe_session *session)
{
    free_inputs(&session->inputs);
    g_clear_pointer(&session->timeline, g_array_unref);
    for (int phase = 0; phase < BR_TBE_PHASES; phase++)
        g_free(session->timeline_paths[phase]);
}

/* Pruned lookups take scratch too, so they count here. */
static int64_t most_lookups_in_a_table(const br_tbe_job *job)
{
    int64_t most = 0, start = 0;
    for (int64_t i = 0; i < job->config.T; i++) {
        if (i > 0 && job->features[i - 1].table != job->features[i].table)
            start = br_first_lookup(&job->request, i);
        most = br_max(most, br_first_lookup(&job->request, i + 1) - start);
    }
    return most;
}

static void count_variant(const br_tbe_session *session, const br_tbe_dtype *dtype,
                          br_device_memory *memory)
{
    const br_tbe_job *job = session->job;
    const br_rig *rig = session->rig;
    /* Managed rows and their state must fit on the device too. */
    const bool is_on_device = job->settings.location != BITROOF_LOCATION_HOST_MAPPED;
    br_count_memory(memory, is_on_device ? block_bytes(job, dtype->format) : 0);
    br_count_memory(memory, 2 * piece_bytes(job));
    for (int i = 0; br_is_wide_dtype(dtype) && i < rig->devices.count; i++) {
        br_count_memory(memory, is_on_device ? br_tbe_state_bytes(job, job->table_rows) : 0);
        br_count_memory(memory, br_tables_backward_bytes(rig->devices.items[i].context,
                                                         job->request.indices.count,
                                                         most_lookups_in_a_table(job)));
    }
    /* To flush, a pass and its gather each read a buffer that outgrows the cache. */
    for (const br_setting *at = rig->settings; at < rig->settings + rig->setting_count; at++)
        if (at->cache == BR_FLUSH)
            br_count_memory(memory, 2 * br_beyond_cache_bytes(br_device_of(at->device->context)));
}

int64_t br_tbe_session_bytes(const br_tbe_session *session, bitroof_format output)
{
    const br_tbe_job *job = session->job;
    const br_measure_options *options = &session->rig->options;
    const request_plan plan = plan_requests(session, output);
    const br_candidate buffers = br_tbe_buffers(session, BR_TBE_BACKWARD, output);
    const int64_t copies = plan.pass_bytes ? br_ceil_div(plan.bytes, plan.pass_bytes) : 0;
    const bool is_host = br_rig_device(session->rig)->shares_host_memory;
    br_device_memory memory = {.bytes = WORKING_BYTES + job->widest_dim * CHECK_BYTES_PER_COL};
    br_count_memory(&memory, br_footprint_bytes(&buffers, options));
    if (copies > 1)
        br_count_memory(&memory,
                        br_size_product(copies, br_plan_rotation(&buffers, options).set_bytes));
    if (!is_host || !job->trace_path)
        br_count_memory(&memory, br_size_product(plan.most, plan.stride_bytes));
    if (is_host && !job->trace_path)
        br_count_memory(&memory, br_tbe_drawing_bytes(&job->config));
    br_count_memory(&memory, is_host ? mark_words(job) * (int64_t)sizeof(uint64_t)
                                     : br_ids_bytes(&job->request.offsets));
    for (int variant = 0; variant < job->settings.dtype_count; variant++)
        count_variant(session, job->settings.dtypes[variant], &memory);
    return memory.bytes;
}
