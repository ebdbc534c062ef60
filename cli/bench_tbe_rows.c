#include "cli/tbe_sweep.h"

#include <inttypes.h>

const char *const br_tbe_phase_names[BR_TBE_PHASES] = {"forward", "backward"};

br_cost br_tbe_case_cost(const br_tbe_sweep *sweep, const br_tbe_step *step, int index)
{
    br_cost cost = br_tbe_cost(&sweep->workload.job, step->phase, sweep->cases[index].dtype->format,
                               step->output->format);
    cost.own_roof_s = step->outcomes[index].gather_s;
    return cost;
}

static const char *optimizer_name(const br_tbe_settings *settings)
{
    switch (settings->optimizer) {
    case BITROOF_OPTIMIZER_DENSE: return "dense";
    case BITROOF_OPTIMIZER_ADAGRAD: return "adagrad";
    default: return "rowwise_adagrad";
    }
}

static void put_workload(br_table *table, const br_tbe_sweep *sweep, const br_tbe_step *step,
                         int index)
{
    const br_tbe_job *job = &sweep->workload.job;
    const br_tbe_settings *settings = &job->settings;
    const br_setting *setting = br_tbe_setting(sweep, index);
    const bool trains = step->phase == BR_TBE_BACKWARD;
    char gradients[48] = "", requests[32] = "";
    if (trains && job->is_weighted && settings->features_with_gradients != BR_TBE_UNSET)
        snprintf(gradients, sizeof gradients, " requires_grad=%" PRId64,
                 settings->features_with_gradients);
    if (settings->requests && !job->is_trace && setting->cache != BR_HOT)
        snprintf(requests, sizeof requests, " requests=%" PRId64, settings->requests);
    br_put_printf(
        table, "workload", "tbe %s %s output=%s pooling=%s %s bounds_check=%s%s%s%s%s%s%s%s%s",
        br_tbe_phase_names[step->phase], sweep->cases[index].dtype->name, step->output->name,
        br_pooling_names[settings->pooling], sweep->workload.label,
        br_bounds_check_names[settings->bounds_check], settings->location ? " location=" : "",
        settings->location ? br_location_names[settings->location] : "",
        trains ? " optimizer=" : "", trains ? optimizer_name(settings) : "",
        trains && settings->stochastic_rounding ? " stochastic_rounding" : "", gradients, requests,
        br_label_setting(&sweep->bench, setting).text);
}

static void put_shape(br_table *table, const br_tbe_workload *workload)
{
    const br_tbe_job *job = &workload->job;
    br_put_text(table, "pooling", br_pooling_names[job->settings.pooling]);
    br_put_boolean(table, "weighted", job->is_weighted);
    br_put_text(table, "bounds_check", br_bounds_check_names[job->settings.bounds_check]);
    br_put_text(table, "location", br_location_names[job->settings.location]);
    br_put_integer(table, "T", workload->config.T);
    br_put_integer(table, "E", workload->E);
    br_put_integer(table, "D", workload->D);
    br_put_integer(table, "B", workload->config.batch_params.B);
    br_put_integer(table, "L", workload->config.pooling_params.L);
    br_put_integer(table, "bags", job->request->offsets.count - 1);
    br_put_integer(table, "lookups", br_tbe_lookups(job));
    br_put_integer(table, "output_values", job->value_rows * job->value_cols);
}

/* What FBGEMM would count for the real lookups: the values alone, and backward twice. */
static int64_t fbgemm_bytes(const br_tbe_job *job, const br_tbe_step *step, bitroof_format format)
{
    const int64_t values = br_tbe_looked_up_bytes(job, BITROOF_FP32) / (int64_t)sizeof(float);
    return (br_format_bytes(br_format_of(format), values) +
            br_tbe_value_bytes(job, step->output->format)) *
           (step->phase == BR_TBE_BACKWARD ? 2 : 1);
}

static int bits_of(const br_tbe_case *which)
{
    return br_format_of(which->dtype->format)->bits;
}

/* The case with the widest dtype of the list, in the same setting. */
static int baseline_of(const br_tbe_sweep *sweep, int index)
{
    const br_tbe_case *cases = sweep->cases;
    const int settings = sweep->bench.setting_count;
    int widest = index % settings;
    for (int i = widest; i < sweep->case_count; i += settings) {
        const int more_bits = bits_of(&cases[i]) - bits_of(&cases[widest]);
        if (more_bits > 0 || (more_bits == 0 && cases[i].dtype < cases[widest].dtype))
            widest = i;
    }
    return widest;
}

static bool differ_clearly(const br_timing *a, const br_timing *b)
{
    return br_min(a->samples, b->samples) >= BR_SAMPLES_FOR_INTERVAL &&
           (a->time_s.high < b->time_s.low || b->time_s.high < a->time_s.low);
}

/* Why the gather is no roof of this pass, or NULL where it is. */
static const char *flaw_of_roof(const br_tbe_job *job, br_tbe_phase phase,
                                const br_tbe_outcome *outcome)
{
    if (br_tbe_lookups(job) == 0)
        return "no row is looked up, so there is no rate, speedup or roof";
    if (phase == BR_TBE_BACKWARD && job->settings.optimizer == BITROOF_OPTIMIZER_DENSE &&
        !job->is_weighted)
        return "no roof: a dense backward pass does not read the rows";
    if (outcome->gather_s > outcome->timing.time_s.median)
        return "no roof: the pass was faster than the bare gather";
    return NULL;
}

/* Replaces the figures that mean nothing by nulls, and says why. */
static void qualify_row(br_table *table, const br_tbe_sweep *sweep, const br_tbe_step *step,
                        int index)
{
    static const char *const rates[] = {"lookups_per_s", "bytes_per_s", "flops_per_s", "speedup",
                                        "sqnr_db"};
    const br_tbe_job *job = &sweep->workload.job;
    const br_setting *setting = br_tbe_setting(sweep, index);
    const br_tbe_outcome *outcome = &step->outcomes[index];
    const char *flaw = flaw_of_roof(job, step->phase, outcome);
    const bool looks_up = br_tbe_lookups(job) > 0;
    const int baseline = baseline_of(sweep, index);
    br_cost cost = br_tbe_case_cost(sweep, step, index);
    cost.own_roof_s = fmin(cost.own_roof_s, outcome->timing.time_s.median); /* `flaw` says more */
    br_notes notes = {""};
    br_note_timing(&notes, setting, &cost, &outcome->timing);
    if (flaw) {
        br_put_real(table, "roof_share", NAN);
        br_add_note(&notes, "%s", flaw);
    }
    for (int i = 0; !looks_up && i < BR_COUNT(rates); i++)
        br_put_real(table, rates[i], NAN);
    if (looks_up && index != baseline &&
        !differ_clearly(&outcome->timing, &step->outcomes[baseline].timing))
        br_add_note(&notes, "not clearly faster or slower than %s",
                    sweep->cases[baseline].dtype->name);
    if (looks_up && setting->cache == BR_ROTATE &&
        outcome->row_bytes < br_last_cache_bytes(br_device_of(setting->device->context)))
        br_add_note(&notes, "the rows that the requests read fit in the cache, and may stay there");
    br_put_text(table, "notes", notes.text);
}

void br_add_tbe_row(const br_tbe_sweep *sweep, const br_tbe_step *step, int index)
{
    br_table *table = &sweep->bench.run->report.results;
    const br_tbe_job *job = &sweep->workload.job;
    const br_tbe_dtype *dtype = sweep->cases[index].dtype;
    const br_tbe_outcome *outcome = &step->outcomes[index];
    const br_tbe_outcome *baseline = &step->outcomes[baseline_of(sweep, index)];
    const br_cost cost = br_tbe_case_cost(sweep, step, index);
    const bool trains = step->phase == BR_TBE_BACKWARD;
    br_add_row(table);
    put_workload(table, sweep, step, index);
    br_put_text(table, "benchmark", "tbe");
    br_put_text(table, "kernel", dtype->name);
    br_put_text(table, "phase", br_tbe_phase_names[step->phase]);
    br_put_text(table, "weights_dtype", dtype->name);
    br_put_text(table, "output_dtype", step->output->name);
    br_put_text(table, "optimizer", trains ? optimizer_name(&job->settings) : NULL);
    put_shape(table, &sweep->workload);
    br_put_integer(table, "requests", outcome->requests);
    br_put_integer(table, "table_bytes", br_tbe_table_bytes(job, dtype->format));
    br_put_integer(table, "state_bytes", trains ? br_tbe_state_bytes(job) : 0);
    br_put_integer(table, "fbgemm_bytes", fbgemm_bytes(job, step, dtype->format));
    br_put_real(table, "lookups_per_s",
                (double)br_tbe_lookups(job) / outcome->timing.time_s.median);
    br_put_real(table, "mean_time_s", outcome->timing.mean_s);
    br_put_real(table, "gather_s", outcome->gather_s);
    br_put_real(table, "speedup",
                sweep->options.dtypes.count > 1
                    ? baseline->timing.time_s.median / outcome->timing.time_s.median
                    : NAN);
    br_put_real(table, "sqnr_db", outcome->sqnr_db);
    br_put_timing(table, br_tbe_setting(sweep, index), &cost, &outcome->timing);
    qualify_row(table, sweep, step, index);
}

void br_print_tbe_rows(const br_run *run)
{
    static const br_column columns[] = {{"phase", "phase", BR_AS_IS, BR_IF_KNOWN, NULL},
                                        {"weights_dtype", "tables", BR_AS_IS, BR_IF_KNOWN, NULL},
                                        {"table_bytes", "size", BR_BYTES, BR_IF_KNOWN, NULL},
                                        {"output_dtype", "output", BR_AS_IS, BR_IF_VARIED, NULL},
                                        {"isa", "isa", BR_AS_IS, BR_IF_VARIED, NULL},
                                        {"threads", "threads", BR_AS_IS, BR_IF_VARIED, NULL},
                                        {"cache", "cache", BR_AS_IS, BR_IF_VARIED, NULL},
                                        {"time_s", "time", BR_SECONDS, BR_IF_KNOWN, NULL},
                                        {"speedup", "speedup", BR_SPEEDUP, BR_IF_KNOWN, NULL},
                                        {"lookups_per_s", "lookups/us", BR_MEGA, BR_IF_KNOWN, NULL},
                                        {"bytes_per_s", "GB/s", BR_GIGA, BR_IF_KNOWN, NULL},
                                        {"roof_share", "roof", BR_PERCENT, BR_IF_KNOWN, NULL},
                                        {"sqnr_db", "SQNR dB", BR_TENTHS, BR_IF_KNOWN, NULL},
                                        {"notes", "", BR_AS_IS, BR_AS_FOOTNOTES, NULL},
                                        {0}};
    if (run->report.results.row_count == 0 && br_value(run->arguments, "dump-config"))
        return;
    br_print_bench(run, columns);
    puts("The roof is a bare gather of the same rows. GB/s counts a row each time that it is "
         "looked up.\n"
         "SQNR is against unrounded tables; 6 dB is one bit.");
}
