#include "cli/output.h"
#include "cli/tbe_config.h"
#include "cli/tbe_sweep.h"
#include "cli/tbe_upstream.h"
#include "cli/trace_source.h"
#include "core/clock.h"
#include "embeddings/config_file.h"

#include <inttypes.h>
#include <stdlib.h>

/* For the estimate of the time: making a table's value and a lookup, and a lookup's latency. */
#define FILL_VALUE_S 3e-9
#define DRAW_LOOKUP_S 50e-9
#define LOOKUP_S 10e-9
enum { UNTIMED_PASSES = 20 /* the checks, and the trials of gathers */ };

static const br_flag flags[] = {{"dump-config", "FILE",
                                 .help = "Also write the workload as FBGEMM's loader reads it, in "
                                         "JSON or YAML. A FILE of - prints it "
                                         "instead of measuring."},
                                {0}};

static br_tbe_group group_of(const br_tbe_sweep *sweep, const br_tbe_step *step)
{
    return (br_tbe_group){&sweep->workload.job, sweep->bench.random, step->output->format,
                          sweep->cases,         sweep->case_count,   &sweep->bench.options};
}

/* The pass and its gather take turns, and each timed call follows an untimed one. */
static double case_seconds(const br_tbe_sweep *sweep, const br_tbe_step *step, int index)
{
    const br_measure_options *options = &sweep->bench.options;
    const br_cost cost = br_tbe_cost(&sweep->workload.job, step->phase,
                                     sweep->cases[index].dtype->format, step->output->format);
    const double pass_s =
        br_roof_time_s(&br_tbe_setting(sweep, index)->device->roofs, &cost, BR_FLUSH, 0) +
        LOOKUP_S * (double)br_tbe_lookups(&sweep->workload.job);
    const double timed_s = options->fixed_samples ? 2 * (double)options->fixed_samples * pass_s
                                                  : fmax(options->max_time_s, 3 * pass_s);
    return 2 * (timed_s + (double)options->warm_up_calls * pass_s) +
           fmin(UNTIMED_PASSES * pass_s, 3 + 3 * pass_s);
}

static double set_up_seconds(const br_tbe_sweep *sweep)
{
    const br_tbe_job *job = &sweep->workload.job;
    const double values = (double)br_tbe_table_bytes(job, BITROOF_FP32) / sizeof(float);
    const double requests = job->is_trace ? 0 : (double)br_max(job->settings.requests, 4);
    return FILL_VALUE_S * values * sweep->options.dtypes.count +
           DRAW_LOOKUP_S * requests * (double)job->request->indices.count;
}

static void plan_step(void *user, int64_t number, br_step_plan *plan)
{
    const br_tbe_sweep *sweep = user;
    const br_tbe_step *step = &sweep->steps[number];
    const br_tbe_group group = group_of(sweep, step);
    snprintf(plan->name, sizeof plan->name, "%s", sweep->workload.name);
    plan->bytes = br_tbe_bytes(&group);
    plan->seconds = step->phase == BR_TBE_FORWARD ? set_up_seconds(sweep) : 0;
    for (int i = 0; i < sweep->case_count; i++)
        if (br_case_has_phase(&sweep->cases[i], step->phase))
            plan->seconds += case_seconds(sweep, step, i);
}

static void add_event(void *user, int index, double seconds, int64_t passes)
{
    br_tbe_sweep *sweep = user;
    const br_tbe_case *which = &sweep->cases[index];
    const br_device_info *device = br_device_of(which->context);
    br_add_event(&sweep->timeline,
                 (br_event){br_tbe_phase_names[sweep->latest->phase], which->dtype->name,
                            device->isa, br_cache_mode_names[which->cache], device->threads, index,
                            br_now_s() - seconds, seconds, passes});
}

/* A backward step goes on with the tables of its forward step, if that has run. */
static bitroof_status measure_step(void *user, int64_t number)
{
    br_tbe_sweep *sweep = user;
    br_run *run = sweep->bench.run;
    const br_tbe_step *step = &sweep->steps[number];
    const br_tbe_observer observer = {add_event, sweep};
    if (!sweep->latest || sweep->latest->output != step->output) {
        const br_tbe_group group = group_of(sweep, step);
        br_close_tbe(sweep->session);
        BR_TRY(br_open_tbe(&group, &sweep->session, &run->error));
    }
    sweep->latest = step;
    BR_TRY(br_measure_tbe(sweep->session, step->phase,
                          br_value(run->arguments, "bench-export-trace") ? &observer : NULL,
                          step->outcomes, &run->error));
    for (int i = 0; i < sweep->case_count; i++) {
        if (!br_case_has_phase(&sweep->cases[i], step->phase))
            continue;
        const br_cost cost = br_tbe_case_cost(sweep, step, i);
        br_log_tbe_pass(&sweep->workload, &sweep->cases[i], step->phase, &cost,
                        &step->outcomes[i].timing);
    }
    return br_export_chrome_trace(run->arguments, &sweep->workload.job, step->phase,
                                  &sweep->timeline);
}

static bitroof_status add_rows(void *user)
{
    br_tbe_sweep *sweep = user;
    for (int step = 0; step < sweep->step_count; step++)
        for (int i = 0; i < sweep->case_count; i++)
            if (br_case_has_phase(&sweep->cases[i], sweep->steps[step].phase) &&
                br_row_is_due(&sweep->bench.ledger, step))
                br_add_tbe_row(sweep, &sweep->steps[step], i);
    return BITROOF_OK;
}

static bitroof_status list_cases(br_tbe_sweep *sweep)
{
    const int settings = sweep->bench.setting_count;
    sweep->case_count = sweep->options.dtypes.count * settings;
    sweep->cases = calloc((size_t)sweep->case_count, sizeof *sweep->cases);
    sweep->outcomes = calloc((size_t)sweep->case_count * BR_TBE_MAX_STEPS, sizeof *sweep->outcomes);
    if (!sweep->cases || !sweep->outcomes)
        return br_no_memory(&sweep->bench.run->error);
    for (int i = 0; i < sweep->case_count; i++)
        sweep->cases[i] = (br_tbe_case){br_tbe_setting(sweep, i)->device->context,
                                        &br_tbe_dtypes[sweep->options.dtypes.items[i / settings]],
                                        br_tbe_setting(sweep, i)->cache};
    return BITROOF_OK;
}

/* Returns the rows that they make. */
static int64_t list_steps(br_tbe_sweep *sweep)
{
    const br_list *outputs = &sweep->options.outputs;
    int64_t rows = 0;
    for (int i = 0; i < outputs->count * BR_TBE_PHASES; i++) {
        const br_tbe_step step = {&br_tbe_dtypes[outputs->items[i / BR_TBE_PHASES]],
                                  (br_tbe_phase)(i % BR_TBE_PHASES),
                                  sweep->outcomes + (ptrdiff_t)i * sweep->case_count};
        const int64_t before = rows;
        for (int index = 0; index < sweep->case_count; index++)
            rows += br_case_has_phase(&sweep->cases[index], step.phase);
        if (rows > before)
            sweep->steps[sweep->step_count++] = step;
    }
    return rows;
}

static bitroof_status check_subcommand(const br_arguments *arguments)
{
    static const char *const names[] = {"device", "device-with-speclist"};
    int index;
    if (!arguments->operand_count)
        return BITROOF_OK;
    const char *word = arguments->operands[0];
    if (strpbrk(word, "./"))
        return br_invalid(arguments->error,
                          "%s: a trace goes after --trace, and a workload after --tbe-config",
                          word);
    return br_choose_name(BR_NAMES(names), "FBGEMM command", word, &index, arguments->error);
}

static bool only_prints_config(const br_arguments *arguments)
{
    const char *path = br_value(arguments, "dump-config");
    return path && strcmp(path, "-") == 0;
}

static bitroof_status dump_config(const br_arguments *arguments, const br_tbe_config *config)
{
    static const br_flag results[] = {
        {.name = "json"}, {.name = "output"}, {.name = "dry-run"}, {0}};
    const br_tbe_pooling_params *pooling = &config->pooling_params;
    const char *path = br_value(arguments, "dump-config");
    if (!path)
        return BITROOF_OK;
    if (only_prints_config(arguments))
        BR_TRY(br_refuse_flags(arguments, results, "does not go with --dump-config -"));
    if (pooling->varies_around_Ls && pooling->Ls.count && pooling->sigma_L > 0)
        return br_invalid(arguments->error,
                          "--dump-config: in a file, Ls overrides sigma_L, so the lengths would "
                          "not vary; leave out the sigma or the list");
    return br_blame_argument(arguments, "dump-config",
                             br_write_tbe_config(path, config, arguments->error));
}

static void set_title(const br_tbe_sweep *sweep)
{
    const br_tbe_job *job = &sweep->workload.job;
    char what[256];
    snprintf(what, sizeof what, "Embeddings, %s, %s%s of %" PRId64 " lookups, measured",
             sweep->workload.name, job->is_weighted ? "weighted " : "",
             job->settings.pooling == BITROOF_POOLING_NONE  ? "copies"
             : job->settings.pooling == BITROOF_POOLING_SUM ? "sums"
                                                            : "means",
             br_tbe_lookups(job));
    br_set_bench_title(&sweep->bench, what);
}

static bitroof_status run_sweep(br_run *run, br_tbe_sweep *sweep)
{
    const br_arguments *arguments = run->arguments;
    br_tbe_job *job = &sweep->workload.job;
    BR_TRY(check_subcommand(arguments));
    BR_TRY(br_open_bench(run, &sweep->bench));
    BR_TRY(br_read_tbe_options(&sweep->bench, &sweep->options));
    BR_TRY(br_select_tbe_workload(arguments, &sweep->workload));
    BR_TRY(dump_config(arguments, &sweep->workload.config));
    if (only_prints_config(arguments))
        return BITROOF_OK;
    job->settings = sweep->options.settings;
    job->seed = sweep->bench.random->seed;
    BR_TRY(br_check_chrome_traces(arguments, job));
    BR_TRY(br_prepare_tbe_workload(arguments, &sweep->workload));
    BR_TRY(br_fit_tbe_options(&sweep->bench, &sweep->options, job));
    BR_TRY(list_cases(sweep));
    if (job->is_trace && !br_bench_is_on_gpu(&sweep->bench))
        sweep->bench.loaded_bytes =
            br_ids_bytes(&job->request->indices) + br_ids_bytes(&job->request->offsets);
    const int64_t rows = list_steps(sweep);
    set_title(sweep);
    const br_steps steps = {sweep->step_count, rows, sweep, plan_step, measure_step};
    sweep->bench.ledger.maker = (br_row_maker){sweep, add_rows};
    return br_run_steps(&sweep->bench, &steps);
}

static bitroof_status run_bench_tbe(br_run *run)
{
    const char *config = br_value(run->arguments, "dump-config");
    if (config && !only_prints_config(run->arguments))
        BR_TRY(br_claim_output("--dump-config", config, &br_workload_output, &run->error));
    br_tbe_sweep sweep = {0};
    const bitroof_status status = run_sweep(run, &sweep);
    br_close_tbe(sweep.session);
    free(sweep.outcomes);
    free(sweep.cases);
    free(sweep.timeline.events);
    br_free_tbe_workload(&sweep.workload);
    br_close_bench(&sweep.bench);
    return status;
}

const br_command br_bench_tbe_command = {
    .name = "bench tbe",
    .summary = "Time table-batched embeddings, on FBGEMM's workloads or a recorded trace",
    .usage = "[device] [--tbe-config FILE | --trace FILE] [FLAGS]",
    .examples =
        (const char *const[]){
            "bench tbe",
            "bench tbe --emb-weights-dtype fp32,fp16,int8,int4 --tbe-indices-zipf 1 1.05",
            "bench tbe --tbe-config workload.yaml --tbe-batch-size 2048 --bench-iterations 100",
            "bench tbe --trace fbgemm_t856_bs65536.pt.gz --tables 0,1,2,3 --max-rows 1m", NULL},
    .flags =
        (const br_flag *const[]){br_tbe_request_flags, br_tbe_table_flags, br_trace_flags,
                                 br_tbe_option_flags, br_chrome_trace_flags, flags, br_device_flags,
                                 br_cpu_flags, br_measure_flags, br_output_flags, NULL},
    .aliases = (const br_alias *const[]){br_tbe_early_aliases, br_trace_aliases,
                                         br_tbe_other_aliases, NULL},
    .operands = 1,
    .run = run_bench_tbe,
    .print = br_print_tbe_rows};
