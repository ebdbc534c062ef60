#include "embeddings/trace_commands.h"

#include "embeddings/config_file.h"
#include "embeddings/draw.h"
#include "embeddings/estimate.h"
#include "embeddings/overrides.h"
#include "embeddings/trace.h"
#include "embeddings/trace_file.h"
#include "io/number.h"

#include <inttypes.h>
#include <math.h>

#define CLOSE_FIT 0.1
enum { REPEATS_FOR_S = 30 };

/* `trace fit`, after `table` and `E`, unless the trace has no offsets. */
BR_ROW(bags_row, bags, L, empty_bags, longest_bag);

/* `trace fit` goes on with these. Its `summary` is of all tables, and has the config's `file`. */
BR_ROW(estimate_row, lookups, distinct, hitters, hitter_share, zipf_q, zipf_s, kl_bits, fitted_E,
       fitted_distinct, notes);

/* `trace generate`: the file that was written. */
BR_ROW(generated_row, file, T, bags, lookups);

static bitroof_status estimate_feature(const br_trace *trace, int64_t feature, br_tally *all,
                                       br_rows_estimate *estimate, br_error *error)
{
    g_auto(br_tally) rows = {0};
    const br_ids indices = br_feature_indices(&trace->request, feature);
    BR_TRY(br_tally_rows(&rows, &indices, error));
    BR_TRY(br_estimate_rows(&rows, trace->Es[feature], trace->row_limit, estimate, error));
    return br_pour_tally(&rows, all, error);
}

/* There is an estimate for each feature, and then one for the whole trace, in which equal indices
 * count as one row, whatever their table. */
static bitroof_status estimate_all(const br_trace *trace, br_rows_estimate *estimates,
                                   br_error *error)
{
    const br_tbe_request *request = &trace->request;
    g_auto(br_tally) all = {0};
    g_autoptr(GTimer) timer = g_timer_new();
    int64_t most_rows = 0;
    for (int64_t feature = 0; feature < request->features; feature++) {
        const double done = (double)br_first_lookup(request, feature);
        const double left = (double)request->indices.count - done;
        br_show_progress(done ? g_timer_elapsed(timer, NULL) * left / done : NAN,
                         "fitting table %" PRId64 " of %" PRId64, feature + 1, request->features);
        BR_TRY(estimate_feature(trace, feature, &all, &estimates[feature], error));
        most_rows = br_max(most_rows, trace->Es[feature]);
    }
    return br_estimate_rows(&all, most_rows, trace->row_limit, &estimates[request->features],
                            error);
}

/* A config needs fewer hitters than rows, and rounding must not take their sum above 1. */
static void set_rows(br_tbe_indices_params *params, const br_rows_estimate *estimate, int64_t rows)
{
    br_reals *hitters = &params->heavy_hitters;
    *hitters = (br_reals){br_min(estimate->hitter_count, rows - 1), g_new(double, BR_MAX_HITTERS)};
    double sum = 0;
    for (int64_t i = 0; i < hitters->count; i++)
        sum += hitters->items[i] = fmin(estimate->hitters[i], 1 - sum);
    params->zipf_q = estimate->zipf_q;
    params->zipf_s = estimate->zipf_s;
}

/* A config has no pruned rows, so its bags are shorter by those. */
static br_tbe_config fitted_config(const br_trace *trace, const br_rows_estimate *estimates,
                                   int64_t D)
{
    br_tbe_config config = br_describe_trace(trace);
    br_tbe_pooling_params *pooling = &config.pooling_params;
    const int64_t T = config.T, bags = br_bag_count(&trace->request);
    br_tbe_indices_params *params = g_new(br_tbe_indices_params, (size_t)T);
    config.indices_params_list = (br_tbe_indices_list){T, params};
    config.Ds = (br_integers){T, g_new(int64_t, (size_t)T)};
    for (int64_t i = 0; i < T; i++) {
        config.Es.items[i] = estimates[i].rows;
        config.Ds.items[i] = D;
        pooling->Ls.items[i] =
            (double)estimates[i].lookups / (double)br_feature_bags(&trace->request, i);
        params[i] = config.indices_params;
        set_rows(&params[i], &estimates[i], estimates[i].rows);
    }
    config.E = br_mean_of(&config.Es);
    config.D = D;
    pooling->L = br_max((estimates[T].lookups + bags / 2) / bags, 1);
    set_rows(&config.indices_params, &estimates[T], config.E);
    if (trace->lacks_offsets) {
        g_free(pooling->Ls.items);
        *pooling = br_default_tbe_config.pooling_params;
        config.batch_params.B = br_default_tbe_config.batch_params.B;
    }
    return config;
}

static void put_bags(br_table *table, const br_tbe_request *request, int64_t first, int64_t count)
{
    int64_t indices = 0, empty = 0, longest = 0;
    for (int64_t bag = first; bag < first + count; bag++) {
        const int64_t length = br_bag_length(request, bag);
        indices += length;
        empty += length == 0;
        longest = br_max(longest, length);
    }
    br_put_row(table, bags_row, .bags = count, .L = (double)indices / (double)count,
               .empty_bags = empty, .longest_bag = longest);
}

/* Of the features from `first` to before `end`. */
static void put_fit(br_table *table, const br_trace *trace, int64_t first, int64_t end,
                    const br_rows_estimate *fit)
{
    const int64_t *first_bags = trace->request.first_bags;
    const bool has_tail = fit->distinct > fit->hitter_count;
    br_notes notes = {""};
    if (fit->rows > fit->given_rows)
        br_add_note(&notes, "the config's table is larger, since draws from E rows would repeat "
                            "more often than the trace does");
    if (fit->rows < fit->given_rows)
        br_add_note(&notes, "the config's table is smaller, since the trace keeps to fewer rows "
                            "than any tail over E would");
    if (has_tail && fit->tail_repeats < REPEATS_FOR_S)
        br_add_note(&notes, "the tail repeats too seldom to tell its s");
    if (fit->worst_miss > CLOSE_FIT)
        br_add_note(&notes, "a loose fit: in all or part of the trace, the config's distinct rows "
                            "are over 10%% off, so replay the trace itself");
    br_put(table, E, fit->given_rows);
    if (!trace->lacks_offsets)
        put_bags(table, &trace->request, first_bags[first], first_bags[end] - first_bags[first]);
    br_put_row(table, estimate_row, .lookups = fit->lookups, .distinct = fit->distinct,
               .hitters = fit->hitter_count, .hitter_share = fit->hitter_share,
               .zipf_q = has_tail ? fit->zipf_q : NAN, .zipf_s = has_tail ? fit->zipf_s : NAN,
               .kl_bits = fit->kl_bits, .fitted_E = fit->rows,
               .fitted_distinct = llround(fit->expected_distinct), .notes = notes.text);
}

/* Where the config is printed in place of the fit, the notes are told instead. */
static void report_fit(br_report *report, const br_trace *trace, const br_rows_estimate *estimates,
                       bool tells_notes)
{
    const int64_t T = trace->request.features;
    for (int64_t i = 0; i < T; i++) {
        br_add_row(&report->results);
        br_put(&report->results, table, trace->tables[i]);
        put_fit(&report->results, trace, i, i + 1, &estimates[i]);
        const char *notes = br_get(&report->results, i, notes);
        if (tells_notes && *notes)
            br_tell("table %" PRId64 ": %s", trace->tables[i], notes);
    }
    br_add_row(&report->summary);
    put_fit(&report->summary, trace, 0, T, &estimates[T]);
}

/* What FBGEMM's `estimate` prints for indices without offsets. */
static void print_estimate(FILE *stream, const br_tbe_config *config, int64_t lookups)
{
    json_auto_t *root = br_tbe_config_json(config);
    json_dumpf(json_object_get(root, "indices_params"), stream,
               JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    fprintf(stream, "\nmax_index=%" PRId64 "\nnum_indices=%" PRId64 "\n", config->E - 1, lookups);
}

bitroof_status br_fit_trace(br_run *run, const br_tbe_options *options)
{
    br_error *error = &run->error;
    int64_t D = br_default_tbe_config.D;
    if (options->D)
        BR_TRY(br_blame(error, "--tbe-embedding-dim", br_parse_size(options->D, &D, error)));
    g_auto(br_trace) trace = {0};
    BR_TRY(br_load_trace(options, true, &trace, error));
    g_autofree br_rows_estimate *estimates =
        g_new(br_rows_estimate, (size_t)trace.request.features + 1);
    BR_TRY(estimate_all(&trace, estimates, error));
    g_auto(br_tbe_config) config = fitted_config(&trace, estimates, D);
    br_end_progress();

    const char *path = run->output.path;
    const bool prints = !path && !run->output.json;
    const bool gives_config = path || (prints && !trace.lacks_offsets);
    if (options->D && !gives_config)
        return br_invalid(error, "--tbe-embedding-dim is for a config, so add --output");
    if (gives_config && trace.lacks_offsets)
        br_caveat("without offsets, the config has the default B and L");
    if (gives_config)
        BR_TRY(br_write_tbe_config(path ? path : "-", run->sink.stream, &config, error));
    else if (prints)
        print_estimate(run->sink.stream, &config, estimates[config.T].lookups);
    report_fit(&run->report, &trace, estimates, prints);
    if (path)
        br_put(&run->report.summary, file, path);
    return BITROOF_OK;
}

static void note_what_is_lost(const br_tbe_config *config)
{
    bool has_own_dims = config->mixed_dim;
    for (int64_t feature = 0; feature < config->T; feature++)
        has_own_dims |= br_feature_size(config, feature).dim != br_default_tbe_config.D;
    if (has_own_dims)
        br_caveat("a trace has no dims, so its replay needs --tbe-embedding-dim or its list");
    if (config->weighted)
        br_caveat("the file has no weights, so its replay needs --tbe-weighted");
    if (br_tbe_table_count(config) < config->T)
        br_caveat("features that share a table each have their own in a trace");
}

bitroof_status br_generate_trace(br_run *run, const br_tbe_options *options)
{
    const char *path = run->output.path;
    g_auto(br_tbe_config) config = {0};
    BR_TRY(br_select_tbe_config(options, &config, &run->error));
    /* Drawing takes scratch, and then the file is made in memory, with its lengths. */
    const int64_t bytes = br_size_product(br_tbe_drawing_bytes(&config), 2);
    const int64_t available = br_host_available_bytes();
    if (bytes > available)
        return br_fail(&run->error, BITROOF_OUT_OF_MEMORY,
                       "this trace needs up to %s of memory, and %s is free; lower T, B or L",
                       br_quantity_of((double)bytes, BR_BYTES).text,
                       br_quantity_of((double)available, BR_BYTES).text);
    note_what_is_lost(&config);

    br_show_progress(NAN, "drawing the trace");
    g_auto(br_tbe_request) request = {0};
    BR_TRY(br_draw_tbe_bags(&config, options->seed, &request, &run->error));
    br_draw_tbe_indices(&config, options->seed, 0, &request);

    br_show_progress(NAN, "writing the trace");
    const bool has_bags = !options->indices_only;
    BR_TRY(br_save_trace(path, has_bags ? &request : &(br_tbe_request){.indices = request.indices},
                         &run->error));
    br_add_row(&run->report.results);
    br_put_row(&run->report.results, generated_row, .file = path,
               .T = has_bags ? request.features : 0, .bags = has_bags ? br_bag_count(&request) : 0,
               .lookups = request.indices.count);
    return BITROOF_OK;
}
