#include "embeddings/trace_fit.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/trace_source.h"
#include "core/clock.h"
#include "embeddings/config_file.h"
#include "private.h"
#include "report/text_table.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define CLOSE_FIT 0.1
enum { REPEATS_FOR_S = 30 };

static const br_flag flags[] = {
    {"output", "FILE",
     "Write the config to a .json or .yaml file, and print the fit instead. An .html file "
     "gets a "
     "report of the fit.",
     BR_INTO(text, output.path)},
    {"json", NULL, "Print the fit as JSON.", BR_INTO(switch, output.json)},
    {"tbe-num-tables", "T", .help = "For a trace that does not state its shape."},
    {"tbe-batch-size", "B", .help = "The same. One of the two is enough."},
    {"tbe-embedding-dim", "D",
     .help = "The config's columns, which no trace states. The default is 128."},
    {0}};

static const br_alias aliases[] = {{"indices", BR_FLAG_ALIAS, "FILE", "indices-file"}, {0}};

typedef struct progress {
    const br_tbe_request *request;
    double start_s;
} progress;

static void show_progress(void *user, int64_t feature, int64_t done)
{
    const progress *so_far = user;
    const double left = (double)(so_far->request->indices.count - done);
    br_show_progress(done ? (br_now_s() - so_far->start_s) * left / (double)done : NAN,
                     "fitting table %" PRId64 " of %" PRId64, feature + 1,
                     so_far->request->features);
}

static bool prints_fit(const br_arguments *arguments)
{
    return br_value(arguments, "output") || br_value(arguments, "json");
}

static br_notes notes_on(const br_rows_estimate *rows, int64_t E)
{
    br_notes notes = {""};
    if (rows->rows > E)
        br_add_note(&notes, "the config's table is larger, since draws from E rows would repeat "
                            "more often than the trace does");
    if (rows->rows < E)
        br_add_note(&notes, "the config's table is smaller, since the trace keeps to fewer rows "
                            "than any tail over E would");
    if (rows->distinct > rows->hitter_count && rows->tail_repeats < REPEATS_FOR_S)
        br_add_note(&notes, "the tail repeats too seldom to tell its s");
    if (rows->worst_miss > CLOSE_FIT)
        br_add_note(&notes, "a loose fit: in all or part of the trace, the config's distinct rows "
                            "are over 10%% off, so replay the trace itself");
    return notes;
}

static void put_fit(br_table *table, const br_trace *trace, const br_bags_fit *fit, int64_t E)
{
    const br_rows_estimate *rows = &fit->rows;
    const br_notes notes = notes_on(rows, E);
    const bool has_tail = rows->distinct > rows->hitter_count;
    br_put_integer(table, "E", E);
    if (!trace->lacks_offsets) {
        br_put_integer(table, "bags", fit->bags);
        br_put_real(table, "L", (double)fit->indices / (double)fit->bags);
        br_put_integer(table, "empty_bags", fit->empty_bags);
        br_put_integer(table, "longest_bag", fit->longest_bag);
    }
    br_put_integer(table, "lookups", rows->lookups);
    br_put_integer(table, "distinct", rows->distinct);
    br_put_integer(table, "hitters", rows->hitter_count);
    br_put_real(table, "hitter_share", rows->hitter_share);
    br_put_real(table, "zipf_q", has_tail ? rows->zipf_q : NAN);
    br_put_real(table, "zipf_s", has_tail ? rows->zipf_s : NAN);
    br_put_real(table, "kl_bits", rows->kl_bits);
    br_put_integer(table, "fitted_E", rows->rows);
    br_put_integer(table, "fitted_distinct", llround(rows->expected_distinct));
    br_put_text(table, "notes", notes.text);
}

static void report_fit(br_run *run, const br_trace *trace, const br_trace_fit *fit)
{
    br_report *report = &run->report;
    int64_t most_rows = 0;
    for (int64_t feature = 0; feature < trace->request.features; feature++) {
        const int64_t E = trace->Es.items[feature], table = trace->tables.items[feature];
        const br_notes notes = notes_on(&fit->features[feature].rows, E);
        br_add_row(&report->results);
        br_put_integer(&report->results, "table", table);
        put_fit(&report->results, trace, &fit->features[feature], E);
        most_rows = br_max(most_rows, E);
        if (*notes.text && !prints_fit(run->arguments))
            br_tell("table %" PRId64 ": %s", table, notes.text);
    }
    br_add_row(&report->summary);
    put_fit(&report->summary, trace, &fit->whole, most_rows);
}

/* What FBGEMM's `estimate` prints. */
static bitroof_status print_estimate(const br_trace_fit *fit, const br_tbe_config *config,
                                     br_error *error)
{
    json_t *params = br_tbe_indices_json(&config->indices_params);
    if (!params)
        return br_no_memory(error);
    json_dumpf(params, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    json_decref(params);
    printf("\nmax_index=%" PRId64 "\nnum_indices=%" PRId64 "\n", config->E - 1,
           fit->whole.rows.lookups);
    return BITROOF_OK;
}

static bitroof_status deliver_config(br_run *run, const br_trace *trace, const br_trace_fit *fit,
                                     const br_tbe_config *config)
{
    const br_arguments *arguments = run->arguments;
    const char *path = br_value(arguments, "output");
    br_clear_progress();
    if (!path && (prints_fit(arguments) || trace->lacks_offsets)) {
        if (br_value(arguments, "tbe-embedding-dim"))
            return br_invalid(&run->error, "--tbe-embedding-dim is for a config, so add --output");
        return prints_fit(arguments) ? BITROOF_OK : print_estimate(fit, config, &run->error);
    }
    if (trace->lacks_offsets)
        br_caveat("without offsets, the config has the default B and L");
    return br_write_tbe_config(path ? path : "-", config, &run->error);
}

static bitroof_status fit_trace(br_run *run, const br_trace *trace, int64_t D)
{
    br_trace_fit fit;
    br_tbe_config config = br_default_tbe_config();
    progress so_far = {&trace->request, br_now_s()};
    bitroof_status status = br_fit_trace(trace, show_progress, &so_far, &fit, &run->error);
    if (status == BITROOF_OK)
        status = br_fitted_config(trace, &fit, D, &config, &run->error);
    if (status == BITROOF_OK)
        status = deliver_config(run, trace, &fit, &config);
    if (status == BITROOF_OK)
        report_fit(run, trace, &fit);
    br_free_tbe_config(&config);
    free(fit.features);
    return status;
}

static bitroof_status run_fit(br_run *run)
{
    br_arguments *arguments = run->arguments;
    if (arguments->operand_count)
        BR_TRY(br_set_flag(arguments, "trace", "trace", arguments->operands[0]));
    if (!br_names_trace(arguments))
        return br_invalid(&run->error, "name a trace: bitroof trace fit FILE.pt.gz");
    int64_t D = br_default_tbe_config().D;
    BR_TRY(br_read_size(arguments, "tbe-embedding-dim", &D));
    br_trace trace;
    bitroof_status status = br_select_trace(arguments, true, &trace);
    if (status == BITROOF_OK)
        status = fit_trace(run, &trace, D);
    br_free_trace(&trace);
    return status;
}

static void print_fit(const br_run *run)
{
    static const br_column columns[] = {
        {"table", "table", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"E", "E", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"bags", "B", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"L", "L", BR_TENTHS, BR_IF_KNOWN, NULL},
        {"lookups", "lookups", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"distinct", "distinct", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"hitters", "count", BR_AS_IS, BR_IF_KNOWN, "hitters"},
        {"hitter_share", "share", BR_PERCENT, BR_IF_KNOWN, "hitters"},
        {"zipf_q", "q", BR_AS_IS, BR_IF_KNOWN, "fitted"},
        {"zipf_s", "s", BR_AS_IS, BR_IF_KNOWN, "fitted"},
        {"fitted_distinct", "distinct", BR_AS_IS, BR_IF_KNOWN, "fitted"},
        {"notes", "", BR_AS_IS, BR_AS_FOOTNOTES, NULL},
        {0}};
    if (!prints_fit(run->arguments))
        return;
    const br_table *results = &run->report.results;
    br_print_table(stdout, results, 0, results->row_count, columns);
    puts("");
    br_print_paragraph(stdout, 2, "Run it with: bitroof bench tbe --tbe-config %s",
                       br_value(run->arguments, "output"));
}

const br_command br_trace_fit_command = {
    .name = "trace fit",
    .summary = "Turn an embedding trace into a workload config that can be shared",
    .usage = "FILE [FLAGS]",
    .examples =
        (const char *const[]){
            "trace fit requests.pt.gz --output workload.json",
            "trace fit --indices-file indices.pt --offsets-file offsets.pt --tbe-num-tables 2",
            "trace fit --indices indices.pt", NULL},
    .flags = (const br_flag *const[]){flags, br_trace_flags, NULL},
    .aliases = (const br_alias *const[]){aliases, br_trace_aliases, NULL},
    .operands = 1,
    .own_output = &br_workload_output,
    .output_endings = ".json, .yaml, .yml or .html",
    .run = run_fit,
    .print = print_fit};
