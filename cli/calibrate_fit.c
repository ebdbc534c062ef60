#include "cli/calibrate_fit.h"

#include "predict/device_file.h"
#include "predict/fitted.h"

#include <inttypes.h>
#include <stdlib.h>

const br_flag br_fit_flags[] = {
    {"fit", NULL,
     .help = "Time a small sweep of layers, and fit the roofline's expected times to it."},
    {"from", "FILE.csv",
     .help = "Fit to these timings instead: columns M, K, N, bf16_s and low_s (or _ms, _us). "
             "--device may "
             "then be a preset or a device file."},
    {"check", "FILE.csv",
     .help = "Score the expected times, after any --fit, against these timings."},
    {"recipe", "RECIPE,..",
     .help = "Those to fit. The default is all of a file's, or rowwise, int8, mxfp4 and "
             "fp8_weight_only."},
    {0}};

typedef struct fit_job {
    br_run *run;
    br_bench bench; /* has only its targets for a preset or a device file */
    struct {
        const char *device;
        bool recipes[BR_RECIPE_COUNT];
    } choice;
    br_list recipes;
    GArray *timings[BR_MAX_TARGETS], *check;
    const char *unwelcome; /* why the fit must not replace the one that this machine keeps */
} fit_job;

static const char *flag(const fit_job *job, const char *name)
{
    return br_value(job->run->arguments, name);
}

static bool is_local(const fit_job *job)
{
    return br_names_local_device(flag(job, "device"));
}

static bitroof_status read_flags(fit_job *job)
{
    const br_arguments *arguments = job->run->arguments;
    br_error *error = arguments->error;
    if (flag(job, "from") && !flag(job, "fit"))
        return br_invalid(error, "--from applies only with --fit");
    if (flag(job, "output") && !flag(job, "fit"))
        return br_invalid(error, "--output: --check without --fit makes no device file");
    if (flag(job, "from") || !flag(job, "fit"))
        BR_TRY(br_refuse_flags(arguments, br_fit_sweep_flags,
                               "applies only where --fit takes the timings itself"));
    else if (!is_local(job))
        return br_invalid(error,
                          "--device: only cpu and cuda can be timed; for %s, give timings "
                          "with --from FILE.csv",
                          flag(job, "device"));
    br_list recipes;
    BR_TRY(br_name_list(arguments, "recipe", NULL, (br_names)BR_QUANTIZED_RECIPES, "recipe",
                        &recipes));
    job->recipes = recipes;
    for (int i = 0; i < recipes.count; i++)
        job->choice.recipes[BR_FIRST_QUANTIZED_RECIPE + recipes.items[i]] = true;
    return BITROOF_OK;
}

static bitroof_status read_timings(fit_job *job, const char *name, GArray *timings)
{
    if (!flag(job, name))
        return BITROOF_OK;
    if (job->bench.targets.count > 1)
        return br_invalid(&job->run->error, "--%s takes only one --isa and --threads", name);
    return br_blame_argument(job->run->arguments, name,
                             br_read_timings_csv(flag(job, name), job->choice.device, &job->recipes,
                                                 timings, &job->run->error));
}

static bitroof_status open_device(fit_job *job)
{
    if (is_local(job)) {
        BR_TRY(br_open_bench(job->run, &job->bench));
        job->choice.device = br_device_of(job->bench.targets.items[0].context)->id;
        return BITROOF_OK;
    }
    br_devices *devices = &job->bench.targets;
    BR_TRY(br_open_devices(&job->run->arguments->options.target, BR_ANY_DEVICE, devices,
                           &job->run->error));
    job->choice.device = devices->items[0].id;
    if (!devices->file)
        br_put_preset(br_new_file(devices), &devices->items[0]);
    return BITROOF_OK;
}

static void add_scores(const fit_job *job, const br_device *subject, const char *rows,
                       br_scores scores)
{
    br_table *table = &job->run->report.results;
    for (int i = 0; i < BR_MAX_CONSTANT_SETS; i++) {
        const br_score *score = &scores[i / BR_MODE_COUNT][i % BR_MODE_COUNT];
        const br_recipe *recipe = &br_recipes[i / BR_MODE_COUNT];
        if (!score->rows)
            continue;
        br_add_row(table);
        br_put_text(table, "device", subject->id);
        br_put_text(table, "isa", subject->isa);
        if (subject->threads)
            br_put_integer(table, "threads", subject->threads);
        br_put_text(table, "recipe", recipe->name);
        br_put_text(table, "mode", br_mode_names[i % BR_MODE_COUNT]);
        br_put_text(table, "timings", rows);
        br_put_integer(table, "rows", score->rows);
        br_put_real(table, "speedup_error", score->speedup_error);
        br_put_real(table, "bf16_error", score->bf16_error);
        br_put_real(table, "low_error", score->low_error);
        br_put_real(table, "band_lo", score->band.lo);
        br_put_real(table, "band_hi", score->band.hi);
        br_put_real(table, "in_band", score->in_band);
        br_put_real(table, "wrong_verdicts", score->wrong_verdicts);
    }
}

static void warn_of_gaps(const GArray *timings)
{
    bool seen[BR_KERNEL_COUNT] = {0};
    for (int64_t i = 0; i < timings->len; i++) {
        if (g_array_index(timings, br_layer_timing, i).layer.mode == BR_TRAINING)
            return; /* which has no use for few rows */
        seen[br_kernel_for(g_array_index(timings, br_layer_timing, i).layer.shape.m)] = true;
    }
    for (int i = 0; i < BR_KERNEL_COUNT; i++) {
        const int64_t least = i ? br_kernel_most_rows[i - 1] + 1 : 1;
        char most[32] = "up";
        if (i + 1 < BR_KERNEL_COUNT)
            snprintf(most, sizeof most, "to %" PRId64, br_kernel_most_rows[i]);
        if (!seen[i])
            br_caveat("no timing has M from %" PRId64 " %s, so the band there is wider", least,
                      most);
    }
}

static int processors_of(const fit_job *job, int index)
{
    const br_device *subject = &job->bench.targets.items[index];
    if (subject->threads)
        return subject->threads;
    return is_local(job) ? br_device_of(job->bench.targets.items[index].context)->processors
                         : br_processors_of(subject);
}

/* A busy machine gives timings that scatter, and that the kept fit predicts better than their own.
 */
static const char *objection(const fit_job *job, const br_fit *old, br_scores before, br_scores now)
{
    const double much_wider = 1.25;
    for (int i = 0; old && i < old->count; i++) {
        const br_constants *set = &old->sets[i];
        const br_score *was = &before[set->recipe][set->mode], *is = &now[set->recipe][set->mode];
        if (flag(job, "from") && strcmp(set->kernels, BR_OWN_KERNELS) == 0)
            return "it is of bitroof's own kernels, which `roofline --measure` runs";
        if (is->rows && was->speedup_error < is->speedup_error &&
            is->band.hi / is->band.lo > much_wider * was->band.hi / was->band.lo)
            return "it predicts these timings better than a fit to them does, as when the machine "
                   "is busy";
    }
    return NULL;
}

/* Recipes that were fitted before and are not timed now keep their constants. */
static bitroof_status fit_subject(fit_job *job, int index)
{
    br_device *subject = &job->bench.targets.items[index];
    br_error *error = &job->run->error;
    const br_fit *old = subject->fit;
    br_fit fit = old && !old->borrowed ? *old : (br_fit){.processors = processors_of(job, index)};
    br_scores before, scores;
    const char *from = flag(job, "from");
    if (br_score_timings(subject, job->timings[index], before, error) != BITROOF_OK ||
        br_fit_timings(subject, job->timings[index], from ? "the timed library's" : BR_OWN_KERNELS,
                       &fit, scores, error) != BITROOF_OK) {
        br_error_prefix(error, "%s%s", from ? "--from: " : "--fit", from ? from : "");
        return BITROOF_INVALID_ARGUMENT;
    }
    if (is_local(job) && !job->unwelcome)
        job->unwelcome = objection(job, old, before, scores);
    warn_of_gaps(job->timings[index]);
    g_free(subject->fit);
    subject->fit = br_copy_fit(&fit);
    add_scores(job, subject, "left out", scores);
    return br_put_fit(job->bench.targets.file, subject, error);
}

bitroof_status br_save_calibration(const br_arguments *arguments, const br_devices *devices)
{
    const char *path = br_value(arguments, "output");
    return path ? br_blame(arguments->error, "--output",
                           br_save_device_file(path, devices->file, arguments->error))
                : BITROOF_OK;
}

static bitroof_status save(fit_job *job)
{
    br_run *run = job->run;
    const char *output = flag(job, "output");
    if (job->unwelcome && !output)
        return br_invalid(&run->error,
                          "the fit in %s stays, since %s; --output FILE.json saves the new one",
                          job->bench.targets.cache_path, job->unwelcome);
    if (job->unwelcome) {
        br_tell("the fit in %s stays, since %s", job->bench.targets.cache_path, job->unwelcome);
        return br_save_calibration(run->arguments, &job->bench.targets);
    }
    if (is_local(job))
        br_keep_roofs(&job->bench.targets);
    if (job->bench.targets.cache_path)
        br_tell("kept in %s, where `bitroof roofline` finds it", job->bench.targets.cache_path);
    else if (!output)
        br_tell("the fit is not kept; --output FILE.json saves it for --device");
    return br_save_calibration(run->arguments, &job->bench.targets);
}

static bitroof_status check(fit_job *job)
{
    br_scores scores;
    const br_device *subject = &job->bench.targets.items[0];
    if (br_score_timings(subject, job->check, scores, &job->run->error) != BITROOF_OK) {
        br_error_prefix(&job->run->error, "--check: %s", flag(job, "check"));
        return BITROOF_INVALID_ARGUMENT;
    }
    add_scores(job, subject, "checked", scores);
    return BITROOF_OK;
}

static bitroof_status run_job(fit_job *job)
{
    br_run *run = job->run;
    BR_TRY(read_flags(job));
    BR_TRY(open_device(job));
    if (is_local(job) && job->bench.targets.count > BR_MAX_FITS)
        return br_invalid(&run->error, "--isa and --threads make more than %d fits", BR_MAX_FITS);
    BR_TRY(read_timings(job, "from", job->timings[0]));
    BR_TRY(read_timings(job, "check", job->check));
    if (flag(job, "fit") && !flag(job, "from"))
        BR_TRY(br_time_fit_sweep(&job->bench, job->choice.recipes, job->timings));
    if (flag(job, "dry-run"))
        return BITROOF_OK;
    BR_TRY(br_load_roofs(&job->bench.targets, &run->error));
    snprintf(run->title, sizeof run->title, "Expected times of %s against timings",
             job->bench.targets.description);
    for (int i = 0; flag(job, "fit") && i < job->bench.targets.count; i++)
        BR_TRY(fit_subject(job, i));
    if (flag(job, "fit"))
        BR_TRY(save(job));
    return flag(job, "check") ? check(job) : BITROOF_OK;
}

bitroof_status br_run_fit(br_run *run)
{
    fit_job *job = calloc(1, sizeof *job);
    if (!job)
        return br_no_memory(&run->error);
    job->run = run;
    job->check = br_new_timings();
    for (int i = 0; i < BR_MAX_TARGETS; i++)
        job->timings[i] = br_new_timings();
    const bitroof_status status = run_job(job);
    if (status == BITROOF_INVALID_ARGUMENT)
        br_truncate_table(&run->report.results,
                          0); /* or a refused fit would look like a kept one */
    for (int i = 0; i < BR_MAX_TARGETS; i++)
        g_array_unref(job->timings[i]);
    g_array_unref(job->check);
    br_close_bench(&job->bench);
    free(job);
    return status;
}

void br_print_fit(const br_run *run)
{
    static const br_column columns[] = {
        {"isa", "isa", BR_AS_IS, BR_IF_VARIED, NULL},
        {"threads", "threads", BR_AS_IS, BR_IF_VARIED, NULL},
        {"recipe", "recipe", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"mode", "mode", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"timings", "timings", BR_AS_IS, BR_IF_VARIED, NULL},
        {"rows", "rows", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"speedup_error", "speedup", BR_PERCENT, BR_IF_KNOWN, "mean error"},
        {"bf16_error", "bf16", BR_PERCENT, BR_IF_KNOWN, "mean error"},
        {"low_error", "low", BR_PERCENT, BR_IF_KNOWN, "mean error"},
        {"band_lo", "from", BR_SPEEDUP, BR_IF_KNOWN, "band"},
        {"band_hi", "to", BR_SPEEDUP, BR_IF_KNOWN, "band"},
        {"in_band", "holds", BR_PERCENT, BR_IF_KNOWN, "band"},
        {"wrong_verdicts", "wrong", BR_PERCENT, BR_IF_KNOWN, NULL},
        {0}};
    const br_table *table = &run->report.results;
    br_print_paragraph(stdout, 0, "%s", run->title);
    if (table->row_count == 0)
        return;
    puts("");
    br_print_table(stdout, table, 0, table->row_count, columns);
    puts("");
    br_print_paragraph(stdout, 0,
                       "%sThe band is the measured speedup over the expected one, and wrong counts "
                       "the verdicts of pays or loses that a timing contradicts.",
                       br_value(run->arguments, "fit")
                           ? "A fit's errors are on rows whose source, or else whose (K, N), "
                             "was left out of it. "
                           : "");
}
