#include "bench/tbe_results.h"

#include "bench/tbe_pass.h"
#include "report/output.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#define LOG_PREFIX "INFO:root:"
enum { FBGEMM_DEVICE = 0, FBGEMM_MANAGED = 1, FBGEMM_HOST = 3 };

/* `bench tbe`: one pass over tables of one dtype. The keys of its timing follow. */
BR_ROW(tbe_row, workload, benchmark, kernel, phase, weights_dtype, output_dtype, optimizer, pooling,
       weighted, bounds_check, location, T, E, D, B, L, bags, lookups, output_values, requests,
       table_bytes, state_bytes, fbgemm_bytes, lookups_per_s, mean_time_s, gather_s, speedup,
       sqnr_db);

static const char *const phase_names[] = {"forward", "backward"};
static const char *const location_names[] = {"device", "managed", "host_mapped"};
static const char *const optimizer_names[] = {[BITROOF_OPTIMIZER_DENSE] = "dense",
                                              [BITROOF_OPTIMIZER_ADAGRAD] = "adagrad",
                                              [BITROOF_OPTIMIZER_ROWWISE_ADAGRAD] =
                                                  "rowwise_adagrad"};

static char *workload_of(const br_tbe_job *job, const br_case *each)
{
    const br_tbe_settings *settings = &job->settings;
    const br_tbe_phase phase = br_tbe_phase_of(each->step);
    GString *text = g_string_new("");
    g_string_printf(text, "tbe %s %s output=%s pooling=%s %s bounds_check=%s", phase_names[phase],
                    br_tbe_dtype_of(each)->name, br_tbe_output_of(each->step)->name,
                    br_pooling_names[settings->pooling], job->label,
                    br_bounds_check_names[settings->bounds_check]);
    if (settings->location != BITROOF_LOCATION_DEVICE)
        g_string_append_printf(text, " location=%s", location_names[settings->location]);
    if (phase == BR_TBE_BACKWARD)
        g_string_append_printf(text, " optimizer=%s%s", optimizer_names[settings->optimizer],
                               settings->stochastic_rounding ? " stochastic_rounding" : "");
    if (phase == BR_TBE_BACKWARD && job->is_weighted &&
        settings->features_with_gradients != BR_TBE_UNSET)
        g_string_append_printf(text, " requires_grad=%" PRId64, settings->features_with_gradients);
    if (settings->requests && !job->trace_path && each->setting->cache != BR_HOT)
        g_string_append_printf(text, " requests=%" PRId64, settings->requests);
    g_string_append(text, br_conditions_of(each->step->rig, each->setting).text);
    return g_string_free(text, false);
}

/* The case with the widest dtype, in the same setting. Of fp16 and bf16, that is fp16. */
static const br_case *baseline_of(const br_case *each)
{
    const br_step *step = each->step;
    const br_case *widest = each;
    for (const br_case *other = step->cases; other < step->cases + step->count; other++) {
        const br_tbe_dtype *dtype = br_tbe_dtype_of(other), *best = br_tbe_dtype_of(widest);
        const int more_bits = br_format_of(dtype->format)->bits - br_format_of(best->format)->bits;
        if (other->setting == each->setting && (more_bits > 0 || (more_bits == 0 && dtype < best)))
            widest = other;
    }
    return widest;
}

static bool differ_clearly(const br_timing *a, const br_timing *b)
{
    return br_min(a->samples, b->samples) >= BR_SAMPLES_FOR_INTERVAL &&
           (a->time_s.high < b->time_s.low || b->time_s.high < a->time_s.low);
}

/* Why the gather is no roof of this pass, or NULL where it is. */
static const char *flaw_of_roof(const br_tbe_job *job, const br_case *each)
{
    if (job->lookups == 0)
        return "no row is looked up, so there is no rate, speedup or roof";
    if (br_tbe_phase_of(each->step) == BR_TBE_BACKWARD &&
        job->settings.optimizer == BITROOF_OPTIMIZER_DENSE && !job->is_weighted)
        return "no roof: a dense backward pass does not read the rows";
    if (each->cost.own_roof_s > each->timing.time_s.median)
        return "no roof: the pass was faster than the bare gather";
    return NULL;
}

/* Replaces the figures that mean nothing by nulls, and says why. */
static void qualify_row(br_table *table, const br_tbe_job *job, const br_case *each)
{
    static const char *const rates[] = {BR_KEY(lookups_per_s), BR_KEY(bytes_per_s),
                                        BR_KEY(flops_per_s), BR_KEY(speedup), BR_KEY(sqnr_db)};
    const br_tbe_case *state = each->state;
    const br_case *baseline = baseline_of(each);
    const char *flaw = flaw_of_roof(job, each);
    br_cost cost = each->cost;
    cost.own_roof_s = fmin(cost.own_roof_s, each->timing.time_s.median); /* `flaw` says more */
    br_notes notes = {""};
    br_note_timing(&notes, each->setting, &cost, &each->timing);
    if (flaw) {
        br_put(table, roof_share, NAN);
        br_add_note(&notes, "%s", flaw);
    }
    for (int i = 0; !job->lookups && i < BR_COUNT(rates); i++)
        br_put_real(table, rates[i], NAN);
    if (job->lookups && each != baseline && !differ_clearly(&each->timing, &baseline->timing))
        br_add_note(&notes, "not clearly faster or slower than %s",
                    br_tbe_dtype_of(baseline)->name);
    if (job->lookups && each->setting->cache == BR_ROTATE &&
        state->row_bytes < br_last_cache_bytes(br_device_of(each->context)))
        br_add_note(&notes, "the rows that the requests read fit in the cache, and may stay there");
    br_put(table, notes, notes.text);
}

void br_put_tbe_row(void *user, G_GNUC_UNUSED int64_t item, const br_case *measured,
                    br_table *table)
{
    const br_tbe_job *job = ((const br_tbe_session *)user)->job;
    const br_tbe_settings *settings = &job->settings;
    const br_tbe_case *state = measured->state;
    const br_tbe_dtype *dtype = br_tbe_dtype_of(measured),
                       *output = br_tbe_output_of(measured->step);
    const bool trains = br_tbe_phase_of(measured->step) == BR_TBE_BACKWARD;
    const double time_s = measured->timing.time_s.median;
    /* FBGEMM counts the values alone, and counts them twice for backward. */
    const int64_t fbgemm_bytes =
        br_format_bytes(br_format_of(dtype->format), br_tbe_values(job, job->table_lookups)) +
        br_tbe_output_bytes(job, output->format);
    g_autofree char *workload = workload_of(job, measured);
    br_put_row(
        table, tbe_row, .workload = workload, .benchmark = "tbe", .kernel = dtype->name,
        .phase = phase_names[trains], .weights_dtype = dtype->name, .output_dtype = output->name,
        .optimizer = trains ? optimizer_names[settings->optimizer] : NULL,
        .pooling = br_pooling_names[settings->pooling], .weighted = job->is_weighted,
        .bounds_check = br_bounds_check_names[settings->bounds_check],
        .location = location_names[settings->location], .T = job->config.T, .E = job->mean_rows,
        .D = job->mean_dim, .B = job->config.batch_params.B,
        .L = (double)job->config.pooling_params.L, .bags = br_bag_count(&job->request),
        .lookups = job->lookups, .output_values = job->value_rows * job->value_cols,
        .requests = state->requests,
        .table_bytes = br_tbe_bytes(job, job->table_rows, dtype->format),
        .state_bytes = trains ? br_tbe_state_bytes(job, job->table_rows) : 0,
        .fbgemm_bytes = fbgemm_bytes * (trains ? 2 : 1),
        .lookups_per_s = (double)job->lookups / time_s, .mean_time_s = measured->timing.mean_s,
        .gather_s = measured->cost.own_roof_s,
        .speedup =
            settings->dtype_count > 1 ? baseline_of(measured)->timing.time_s.median / time_s : NAN,
        .sqnr_db = measured->sqnr_db);
    br_put_timing(table, measured->setting, &measured->cost, &measured->timing);
    qualify_row(table, job, measured);
}

/* Scripts match the two spaces that "% .2f" leaves before a number. */
static void log_tables(FILE *log, const br_tbe_job *job, const br_case *each)
{
    const bitroof_format format = br_tbe_dtype_of(each)->format;
    fprintf(log, LOG_PREFIX "Managed option: %d\n",
            br_device_of(each->context)->shares_host_memory ? FBGEMM_HOST
            : job->settings.location                        ? FBGEMM_MANAGED
                                                            : FBGEMM_DEVICE);
    fprintf(log, LOG_PREFIX "Embedding parameters: % .2f GParam, % .2f GB\n",
            (double)br_tbe_values(job, job->table_rows) / 1e9,
            (double)br_tbe_bytes(job, job->table_rows, format) / 1e9);
    fprintf(log, LOG_PREFIX "Accessed weights per batch: % .2f GB\n",
            (double)br_tbe_bytes(job, job->table_lookups, format) / 1e9);
}

void br_log_tbe_step(const br_step *step)
{
    const br_tbe_session *session = step->user;
    const br_tbe_job *job = session->job;
    const bool is_forward = br_tbe_phase_of(step) == BR_TBE_FORWARD;
    const char *weighted = job->is_weighted ? "W: True, " : "W: False, ";
    br_end_progress();
    for (const br_case *each = step->cases; each < step->cases + step->count; each++) {
        if (is_forward)
            log_tables(session->log, job, each);
        fprintf(
            session->log,
            LOG_PREFIX "%s, B: %" PRId64 ", E: %" PRId64 ", T: %" PRId64 ", D: %" PRId64
                       ", L: %" PRId64 ", %sBW: % .2f GB/s, T: %.0fus\n",
            is_forward ? "Forward" : "Backward", job->config.batch_params.B, job->mean_rows,
            job->config.T, job->mean_dim, job->config.pooling_params.L, is_forward ? weighted : "",
            (double)(each->cost.read_bytes + each->cost.written_bytes) / each->timing.mean_s / 1e9,
            each->timing.mean_s * 1e6);
    }
}

static bitroof_status expand_url(const char *url, const br_tbe_job *job, br_tbe_phase phase,
                                 char **path, br_error *error)
{
    g_autofree char *process = g_strdup_printf("%d", (int)getpid());
    const char *const fields[][2] = {
        {"{emb_op_type}", job->settings.optimizer == BITROOF_OPTIMIZER_DENSE ? "dense" : "split"},
        {"{phase}", phase == BR_TBE_FORWARD ? "fwd" : "fwd_bwd"},
        {"{ospid}", process}};
    *path = g_strdup(url);
    for (int i = 0; i < BR_COUNT(fields); i++) {
        g_auto(GStrv) pieces = g_strsplit(*path, fields[i][0], 0);
        g_free(*path);
        *path = g_strjoinv(fields[i][1], pieces);
    }
    if (strchr(*path, '{'))
        return br_invalid(error, "'%.40s' is none of {emb_op_type}, {phase} and {ospid}",
                          strchr(*path, '{'));
    if (g_str_has_suffix(*path, ".gz"))
        return br_invalid(error, "the trace is plain JSON, so leave out .gz");
    return BITROOF_OK;
}

bitroof_status br_open_timeline(const br_tbe_options *options, br_tbe_session *session)
{
    const char *flag = "--bench-trace-url";
    const char *url = options->timeline_url ? options->timeline_url : BR_DEFAULT_TIMELINE_URL;
    br_error *error = session->rig->error;
    if (!options->exports_timeline)
        return options->timeline_url ? br_invalid(error, "%s needs --bench-export-trace", flag)
                                     : BITROOF_OK;
    for (br_tbe_phase phase = 0; phase < BR_TBE_PHASES; phase++) {
        char **path = &session->timeline_paths[phase];
        BR_TRY(br_blame(error, flag, expand_url(url, session->job, phase, path, error)));
        BR_TRY(br_claim_output(flag, *path, &br_timeline_output, error));
    }
    session->timeline = g_array_new(false, false, sizeof(br_tbe_event));
    return BITROOF_OK;
}

/* The Trace Event format, which Perfetto and chrome://tracing show. */
static void write_timeline(FILE *stream, const br_tbe_session *session)
{
    const br_rig *rig = session->rig;
    const br_tbe_event *events = &g_array_index(session->timeline, br_tbe_event, 0);
    const int process = (int)getpid();
    fputs("{\"displayTimeUnit\": \"ms\", \"traceEvents\": [", stream);
    for (const br_tbe_event *event = events; event < events + session->timeline->len; event++) {
        const br_setting *setting = &rig->settings[event->track % rig->setting_count];
        const br_device_info *device = br_device_of(setting->device->context);
        fprintf(stream,
                "%s\n{\"name\": \"%s\", \"cat\": \"kernel\", \"ph\": \"X\", \"pid\": %d, "
                "\"tid\": %d, \"ts\": %.3f, \"dur\": %.3f, \"args\": {\"dtype\": \"%s\", "
                "\"isa\": \"%s\", \"threads\": %d, \"cache\": \"%s\", \"passes\": %" PRId64 "}}",
                event > events ? "," : "", phase_names[event->phase], process, event->track,
                1e6 * (event->start_s - events->start_s), 1e6 * event->seconds,
                session->job->settings.dtypes[event->track / rig->setting_count]->name, device->isa,
                device->threads, br_cache_mode_names[setting->cache], event->passes);
    }
    fputs("\n]}\n", stream);
}

bitroof_status br_export_timeline(const br_step *step)
{
    const br_tbe_session *session = step->user;
    const char *path = session->timeline_paths[br_tbe_phase_of(step)];
    br_output_file file;
    if (!session->timeline)
        return BITROOF_OK;
    if (br_open_output(&file, path, step->rig->error) != BITROOF_OK)
        return BITROOF_SYSTEM_ERROR; /* it was writable before the run */
    write_timeline(file.stream, session);
    BR_TRY(br_commit_output(&file, step->rig->error));
    br_tell("wrote %s", path);
    return BITROOF_OK;
}
