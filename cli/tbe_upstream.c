#include "cli/tbe_upstream.h"

#include "cli/console.h"
#include "cli/output.h"
#include "io/folder.h"
#include "private.h"

#include <inttypes.h>
#include <unistd.h>

#define DEFAULT_TRACE_URL "{emb_op_type}_tbe_{phase}_trace_{ospid}.json"
#define LOG_PREFIX "INFO:root:"
enum { FBGEMM_DEVICE = 0, FBGEMM_MANAGED = 1, FBGEMM_HOST = 3 };

const br_flag br_chrome_trace_flags[] = {
    {"bench-export-trace", NULL, .help = "Write the timed passes as Chrome traces."},
    {"bench-trace-url", "FILE", .help = "Their names. The default is " DEFAULT_TRACE_URL "."},
    {0}};

/* Scripts match the two spaces that "% .2f" leaves before a number. */
static void log_tables(const br_tbe_job *job, const br_tbe_case *which)
{
    const bitroof_format format = which->dtype->format;
    const double parameters = (double)br_tbe_table_bytes(job, BITROOF_FP32) / sizeof(float);
    fprintf(stderr, LOG_PREFIX "Managed option: %d\n",
            br_device_of(which->context)->shares_host_memory ? FBGEMM_HOST
            : job->settings.location                         ? FBGEMM_MANAGED
                                                             : FBGEMM_DEVICE);
    fprintf(stderr, LOG_PREFIX "Embedding parameters: % .2f GParam, % .2f GB\n", parameters / 1e9,
            (double)br_tbe_table_bytes(job, format) / 1e9);
    fprintf(stderr, LOG_PREFIX "Accessed weights per batch: % .2f GB\n",
            (double)br_tbe_looked_up_bytes(job, format) / 1e9);
}

void br_log_tbe_pass(const br_tbe_workload *workload, const br_tbe_case *which, br_tbe_phase phase,
                     const br_cost *cost, const br_timing *timing)
{
    const br_tbe_config *config = &workload->config;
    const bool is_forward = phase == BR_TBE_FORWARD;
    const char *weighted = workload->job.is_weighted ? "W: True, " : "W: False, ";
    br_clear_progress();
    if (is_forward)
        log_tables(&workload->job, which);
    fprintf(stderr,
            LOG_PREFIX "%s, B: %" PRId64 ", E: %" PRId64 ", T: %" PRId64 ", D: %" PRId64
                       ", L: %" PRId64 ", %sBW: % .2f GB/s, T: %.0fus\n",
            is_forward ? "Forward" : "Backward", config->batch_params.B, workload->E, config->T,
            workload->D, config->pooling_params.L, is_forward ? weighted : "",
            (double)(cost->read_bytes + cost->written_bytes) / timing->mean_s / 1e9,
            timing->mean_s * 1e6);
}

static bitroof_status expand_url(const char *url, const br_tbe_job *job, br_tbe_phase phase,
                                 br_path *path, br_error *error)
{
    char process[16];
    snprintf(process, sizeof process, "%d", (int)getpid());
    const char *const fields[][2] = {
        {"{emb_op_type}", job->settings.optimizer == BITROOF_OPTIMIZER_DENSE ? "dense" : "split"},
        {"{phase}", phase == BR_TBE_FORWARD ? "fwd" : "fwd_bwd"},
        {"{ospid}", process}};
    for (size_t used = 0; *url;) {
        const int plain = (int)strcspn(url, "{");
        int field = 0;
        while (field < BR_COUNT(fields) &&
               strncmp(url + plain, fields[field][0], strlen(fields[field][0])) != 0)
            field++;
        const bool is_known = field < BR_COUNT(fields);
        if (url[plain] && !is_known)
            return br_invalid(error, "'%.40s' is none of {emb_op_type}, {phase} and {ospid}",
                              url + plain);
        used += (size_t)snprintf(path->text + used, sizeof path->text - used, "%.*s%s", plain, url,
                                 is_known ? fields[field][1] : "");
        if (used >= sizeof path->text)
            return br_invalid(error, "the name is too long");
        url += plain + (is_known ? (int)strlen(fields[field][0]) : 0);
    }
    return BITROOF_OK;
}

static bitroof_status trace_path(const br_arguments *arguments, const br_tbe_job *job,
                                 br_tbe_phase phase, br_path *path)
{
    const char *url = br_value(arguments, "bench-trace-url");
    return br_blame_argument(
        arguments, "bench-trace-url",
        expand_url(url ? url : DEFAULT_TRACE_URL, job, phase, path, arguments->error));
}

bitroof_status br_check_chrome_traces(const br_arguments *arguments, const br_tbe_job *job)
{
    if (!br_value(arguments, "bench-export-trace")) {
        if (br_value(arguments, "bench-trace-url"))
            return br_invalid(arguments->error, "--%s needs --bench-export-trace",
                              br_spelling(arguments, "bench-trace-url"));
        return BITROOF_OK;
    }
    for (int phase = 0; phase < BR_TBE_PHASES; phase++) {
        br_path path;
        BR_TRY(trace_path(arguments, job, (br_tbe_phase)phase, &path));
        if (br_ends_with(path.text, ".gz"))
            return br_invalid(arguments->error,
                              "--bench-trace-url: the trace is plain JSON, so leave out .gz");
        BR_TRY(
            br_claim_output("--bench-trace-url", path.text, &br_timeline_output, arguments->error));
    }
    return BITROOF_OK;
}

bitroof_status br_export_chrome_trace(const br_arguments *arguments, const br_tbe_job *job,
                                      br_tbe_phase phase, const br_timeline *timeline)
{
    br_path path;
    br_output_file file;
    if (!br_value(arguments, "bench-export-trace"))
        return BITROOF_OK;
    if (timeline->out_of_memory)
        return br_no_memory(arguments->error);
    BR_TRY(trace_path(arguments, job, phase, &path));
    if (br_open_output(&file, path.text, arguments->error) != BITROOF_OK)
        return BITROOF_SYSTEM_ERROR; /* it was writable before the run */
    br_write_chrome_trace(file.stream, timeline, (int)getpid());
    BR_TRY(br_commit_output(&file, arguments->error));
    br_tell("wrote %s", path.text);
    return BITROOF_OK;
}
