#include "cli/bench.h"

#include "cli/output.h"
#include "core/clock.h"
#include "io/console.h"
#include "io/number.h"
#include "predict/devices.h"
#include "report/ceilings.h"
#include "report/terminal.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#define ANNOUNCE_ABOVE_S 120.0

static bitroof_status read_rotating_size(const br_arguments *arguments, const br_list *modes,
                                         int64_t *bytes)
{
    const char *size = br_value(arguments, "rotating-size");
    if (size && !br_list_has(modes, BR_ROTATE))
        return br_invalid(arguments->error, "--rotating-size applies only to --cache rotate");
    return size ? br_blame_argument(arguments, "rotating-size",
                                    br_parse_bytes(size, bytes, arguments->error))
                : BITROOF_OK;
}

static bitroof_status read_options(br_bench *bench, br_list *modes)
{
    const br_arguments *arguments = bench->run->arguments;
    br_error *error = arguments->error;
    const char *max_time = br_value(arguments, "max-time");
    uint64_t seed = 0;
    bench->options = (br_measure_options){.max_time_s = 1, .keep_going = br_keep_going};
    BR_TRY(br_name_list(arguments, "cache", "rotate", BR_NAMES(br_cache_mode_names), "cache mode",
                        modes));
    BR_TRY(read_rotating_size(arguments, modes, &bench->options.rotating_bytes));
    if (max_time)
        BR_TRY(br_blame_argument(arguments, "max-time",
                                 br_parse_seconds(max_time, &bench->options.max_time_s, error)));
    BR_TRY(br_read_unsigned(arguments, "seed", &seed));
    bench->random = malloc(sizeof *bench->random);
    if (!bench->random)
        return br_no_memory(error);
    br_seed_random(bench->random, seed);
    return BITROOF_OK;
}

bitroof_status br_open_bench(br_run *run, br_bench *bench)
{
    br_list modes;
    bench->run = run;
    BR_TRY(read_options(bench, &modes));
    BR_TRY(br_open_ledger(run, &bench->ledger));
    BR_TRY(br_open_devices(&run->arguments->options.target, BR_LOCAL_DEVICE, &bench->targets,
                           &run->error));
    for (int target = 0; target < bench->targets.count; target++)
        for (int mode = 0; mode < modes.count; mode++)
            bench->settings[bench->setting_count++] =
                (br_setting){&bench->targets.items[target], (br_cache_mode)modes.items[mode]};
    br_describe_machine(&run->report.machine, br_bench_device(bench));
    if (!br_value(run->arguments, "device") && access("/dev/nvidiactl", F_OK) == 0)
        br_tell("measuring on the CPU; add --device cuda for this machine's GPU");
    return BITROOF_OK;
}

void br_close_bench(br_bench *bench)
{
    br_close_devices(&bench->targets);
    br_close_ledger(&bench->ledger);
    free(bench->random);
}

double br_candidate_seconds(const br_bench *bench, const br_setting *setting, const br_cost *cost)
{
    const double call_s = 1.3 * br_roof_time_s(&setting->device->roofs, cost, BR_FLUSH, 0);
    const double set_up_s = 0.1 + 1e-9 * ((double)cost->read_bytes + (double)cost->written_bytes);
    return set_up_s + call_s +
           (call_s > BR_LONG_CALL_S ? call_s : fmax(bench->options.max_time_s, 3 * call_s));
}

void br_name_step(br_step_plan *plan, br_shape shape)
{
    snprintf(plan->name, sizeof plan->name, "M = %" PRId64 ", K = %" PRId64 ", N = %" PRId64,
             shape.m, shape.k, shape.n);
}

static br_step_plan plan_of(const br_steps *steps, int64_t step)
{
    br_step_plan plan = {0};
    steps->plan(steps->user, step, &plan);
    return plan;
}

static bitroof_status check_largest_step(br_bench *bench, const br_steps *steps,
                                         int64_t *peak_bytes)
{
    br_step_plan largest = {0};
    for (int64_t step = 0; step < steps->count; step++) {
        const br_step_plan plan = plan_of(steps, step);
        if (plan.bytes >= largest.bytes)
            largest = plan;
    }
    *peak_bytes = largest.bytes;
    br_error cause;
    if (br_check_memory(bench->targets.items[0].context, largest.bytes, &cause) == BITROOF_OK)
        return BITROOF_OK;
    return br_fail(&bench->run->error, BITROOF_OUT_OF_MEMORY, "%s does not fit: it %s",
                   largest.name, cause.message);
}

static void report_plan(br_run *run, int64_t rows, int64_t peak_bytes, double seconds)
{
    br_table *summary = &run->report.summary;
    br_add_row(summary);
    br_put_integer(summary, "planned_rows", rows);
    br_put_integer(summary, "memory_bytes", peak_bytes);
    br_put_real(summary, "estimated_time_s", seconds);
    snprintf(run->title, sizeof run->title,
             "%" PRId64 " row%s would take %s of memory and about %.0f %s.", rows,
             rows == 1 ? "" : "s", br_quantity_of((double)peak_bytes, BR_BYTES).text,
             ceil(seconds < 120 ? seconds : seconds / 60), seconds < 120 ? "s" : "minutes");
}

/* The steps that this run has to measure. */
typedef struct backlog {
    int64_t count, done;
    double seconds;
} backlog;

static backlog backlog_of(const br_ledger *ledger, const br_steps *steps)
{
    backlog work = {0};
    for (int64_t step = 0; step < steps->count; step++) {
        if (br_step_is_pending(ledger, step)) {
            work.count++;
            work.seconds += plan_of(steps, step).seconds;
        }
    }
    return work;
}

/* The time left is the plan's, corrected by how the finished steps compared with theirs. */
static bitroof_status measure_steps(br_ledger *ledger, const br_steps *steps, backlog *work,
                                    int64_t *step)
{
    if (work->seconds > ANNOUNCE_ABOVE_S)
        br_tell("this will take about %.0f minutes; Ctrl-C keeps the finished rows",
                work->seconds / 60);
    const double start_s = br_now_s(), prior_s = 2;
    for (double done_s = 0; *step < steps->count; ++*step) {
        if (!br_step_is_pending(ledger, *step))
            continue;
        const br_step_plan plan = plan_of(steps, *step);
        const double pace = (br_now_s() - start_s + prior_s) / (done_s + prior_s);
        br_show_progress(pace * (work->seconds - done_s),
                         "measuring %" PRId64 " of %" PRId64 ": %s", work->done + 1, work->count,
                         plan.name);
        BR_TRY(steps->measure(steps->user, *step));
        BR_TRY(br_record_step(ledger, *step));
        done_s += plan.seconds;
        work->done++;
    }
    return BITROOF_OK;
}

bitroof_status br_run_steps(br_bench *bench, const br_steps *steps)
{
    br_run *run = bench->run;
    br_ledger *ledger = &bench->ledger;
    int64_t peak_bytes, reached = 0;
    BR_TRY(check_largest_step(bench, steps, &peak_bytes));
    br_catch_interrupts();
    BR_TRY(br_load_roofs(&bench->targets, &run->error));
    BR_TRY(br_plan_ledger(ledger, steps->count, steps->rows));
    backlog work = backlog_of(ledger, steps);
    if (br_value(run->arguments, "dry-run")) {
        report_plan(run, ledger->rows_to_measure, peak_bytes + bench->loaded_bytes, work.seconds);
        return BITROOF_OK;
    }
    if (run->report.ceilings.row_count == 0)
        br_add_measured_ceilings(&run->report.ceilings, &bench->targets);
    const bitroof_status status = measure_steps(ledger, steps, &work, &reached);
    if (status == BR_INTERRUPTED)
        br_error_set(&run->error, "interrupted after %" PRId64 " of %" PRId64 " shapes%s",
                     work.done, work.count,
                     br_resumable_path(run) && ledger->rows.row_count ? "; --resume continues"
                                                                      : "");
    else if (status != BITROOF_OK)
        br_error_prefix(&run->error, "%s", plan_of(steps, reached).name);
    BR_TRY(br_settle_ledger(ledger));
    return status;
}

void br_set_bench_title(const br_bench *bench, const char *what)
{
    const bool one_mode = bench->setting_count == bench->targets.count;
    snprintf(bench->run->title, sizeof bench->run->title, "%s on %s%s%s", what,
             bench->targets.description, one_mode ? ", cache " : "",
             one_mode ? br_cache_mode_names[bench->settings[0].cache] : "");
}
