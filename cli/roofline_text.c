/* The roofline for people: the conclusion first, and then each comparison's totals and layers. */
#include "cli/roofline.h"
#include "core/text.h"

#include <inttypes.h>
#include <math.h>

/* Nobody reads more on a terminal, and laying them out would take longer than predicting them. */
enum { MOST_ROWS = 2000 };

#define SHAPE_COLUMNS                                                                              \
    {"name", "layer", BR_AS_IS, BR_IF_KNOWN, NULL}, {"M", "M", BR_AS_IS, BR_IF_KNOWN, NULL},       \
        {"K", "K", BR_AS_IS, BR_IF_KNOWN, NULL},                                                   \
    {                                                                                              \
        "N", "N", BR_AS_IS, BR_IF_KNOWN, NULL                                                      \
    }

static const br_column predicted_columns[] = {
    SHAPE_COLUMNS,
    {"r_fp8_gemm_and_ovhd_spdp", "torchao", BR_SPEEDUP, BR_IF_KNOWN, NULL},
    {"expected_bf16_s", "bf16", BR_SECONDS, BR_IF_KNOWN, "expected"},
    {"expected_speedup", "speedup", BR_SPEEDUP, BR_IF_KNOWN, "expected"},
    {"band", "band", BR_AS_IS, BR_IF_KNOWN, "expected"},
    {"faster", "faster at M", BR_AS_IS, BR_IF_KNOWN, "expected"},
    {"verdict", "verdict", BR_AS_IS, BR_IF_KNOWN, NULL},
    {"remarks", "", BR_AS_IS, BR_AS_FOOTNOTES, NULL},
    {0}};

static const br_column measured_columns[] = {
    SHAPE_COLUMNS,
    {"r_fp8_gemm_and_ovhd_spdp", "torchao", BR_SPEEDUP, BR_IF_KNOWN, NULL},
    {"expected_speedup", "speedup", BR_SPEEDUP, BR_IF_KNOWN, "expected"},
    {"verdict", "verdict", BR_AS_IS, BR_IF_KNOWN, "expected"},
    {"b_bf16_e2e_s", "bf16", BR_SECONDS, BR_IF_KNOWN, "measured"},
    {"b_fp8_e2e_s", "low", BR_SECONDS, BR_IF_KNOWN, "measured"},
    {"b_fp8_e2e_spdp", "speedup", BR_SPEEDUP, BR_IF_KNOWN, "measured"},
    {"sqnr_db", "SQNR", BR_TENTHS, BR_IF_KNOWN, "measured"},
    {"remarks", "", BR_AS_IS, BR_AS_FOOTNOTES, NULL},
    {0}};

static const br_column speedup_columns[] = {
    SHAPE_COLUMNS,
    {"r_fp8_gemm_and_ovhd_spdp", "torchao", BR_SPEEDUP, BR_IF_KNOWN, NULL},
    {"expected_speedup", "expected", BR_SPEEDUP, BR_IF_KNOWN, NULL},
    {"b_fp8_e2e_spdp", "measured", BR_SPEEDUP, BR_IF_KNOWN, NULL},
    {"verdict", "verdict", BR_AS_IS, BR_IF_KNOWN, NULL},
    {0}};

static const br_column cast_columns[] = {
    SHAPE_COLUMNS,
    {"before", "before", BR_AS_IS, BR_IF_KNOWN, NULL},
    {"expected_cast_fused_s", "fused", BR_SECONDS, BR_IF_KNOWN, "expected"},
    {"expected_cast_unfused_s", "unfused", BR_SECONDS, BR_IF_KNOWN, "expected"},
    {"b_bf16_input_s", "no cast", BR_SECONDS, BR_IF_KNOWN, "measured, with producer"},
    {"b_input_fused_s", "fused", BR_SECONDS, BR_IF_KNOWN, "measured, with producer"},
    {"b_input_unfused_s", "unfused", BR_SECONDS, BR_IF_KNOWN, "measured, with producer"},
    {0}};

static const char *const comparison_keys[] = {"device", "recipe", "isa", "threads", "cache"};

/* The rows of `table`, from `first` on, that belong to the comparison of a row of the results. */
static br_rows rows_like(const br_table *table, int64_t first, const br_table *results,
                         int64_t model)
{
    int64_t end = first;
    for (bool same = true; same && end < table->row_count; end += same)
        for (int i = 0; i < BR_COUNT(comparison_keys); i++)
            same &= br_cells_agree(table, end, results, model, comparison_keys[i]);
    return (br_rows){table, first, end - first};
}

void br_show_band(br_table *shown, const br_table *table, int64_t row)
{
    const double lo = br_get_real(table, row, "expected_lo");
    if (!isnan(lo))
        br_put_printf(shown, "band", "%.2f-%.2f", lo, br_get_real(table, row, "expected_hi"));
}

static void show_break_even(br_table *shown, const br_table *table, int64_t row)
{
    const double from = br_get_real(table, row, "break_even_M");
    const double up_to = br_get_real(table, row, "faster_up_to_M");
    if (isnan(br_get_real(table, row, "expected_speedup")) || *br_get_text(table, row, "op_name"))
        return;
    if (isnan(from) && isnan(up_to))
        br_put_constant(shown, "faster", "none");
    else if (isnan(from))
        br_put_printf(shown, "faster", "<=%.0f", up_to);
    else if (!isnan(up_to))
        br_put_printf(shown, "faster", "<=%.0f,>=%.0f", up_to, from);
    else if (from == 1)
        br_put_constant(shown, "faster", "any");
    else
        br_put_printf(shown, "faster", ">=%.0f", from);
}

static bool has_cast_to_fuse(const br_table *table, int64_t row)
{
    return (*br_get_text(table, row, "before") || *br_get_text(table, row, "after")) &&
           br_get_real(table, row, "expected_cast_fused_s") <
               br_get_real(table, row, "expected_cast_unfused_s");
}

/* `wanted` is NULL for all of them. */
static void print_layers(br_rows layers, const br_column *columns,
                         bool (*wanted)(const br_table *, int64_t), const char *heading)
{
    const br_table *table = layers.table;
    br_table shown = {0};
    for (int64_t row = layers.first; row < layers.first + br_min(layers.count, MOST_ROWS); row++) {
        if (wanted && !wanted(table, row))
            continue;
        const char *notes = br_get_text(table, row, "notes");
        br_borrow_row(&shown, table, row);
        br_show_band(&shown, table, row);
        show_break_even(&shown, table, row);
        br_put_printf(&shown, "remarks", "%s%s%s", br_get_text(table, row, "reason"),
                      *notes ? "; " : "", notes);
    }
    if (shown.row_count && !shown.out_of_memory) {
        fputs(heading, stdout);
        br_print_table(stdout, &shown, 0, shown.row_count, columns);
        if (layers.count > MOST_ROWS)
            printf("Of %" PRId64 " layers, these are the first %d. --json and --output have all.\n",
                   layers.count, MOST_ROWS);
        puts("");
    }
    br_free_table(&shown);
}

typedef struct label {
    char text[512];
} label;

/* Names what sets the comparison of a row apart from the others: "device h200, recipe int8". */
static label label_of(const br_table *table, int64_t row, const char *unless)
{
    label named = {""};
    for (int i = 0; i < BR_COUNT(comparison_keys); i++) {
        const char *key = comparison_keys[i], *text = br_get_text(table, row, key);
        if (br_get_cell(table, row, key).kind != BR_NULL && strcmp(key, unless) != 0 &&
            !br_cells_agree(table, 0, table, table->row_count - 1, key))
            br_append_text(named.text, sizeof named.text, ", ", "%s %s", key,
                           *text ? text
                                 : br_quantity_of(br_get_real(table, row, key), BR_AS_IS).text);
    }
    return named;
}

static void print_origin(br_rows layers)
{
    const char *kernels = br_get_text(layers.table, layers.first, "kernels");
    const char *constants = br_get_text(layers.table, layers.first, "constants");
    const bool is_fitted = strcmp(constants, "fitted") == 0;
    if (!*kernels)
        return;
    br_print_paragraph(stdout, 0, "Expected times describe %s kernels. Their constants are %s%s.",
                       kernels, constants,
                       is_fitted ? " to measurements"
                       : strcmp(constants, "not fitted") == 0
                           ? ", so the band is wide; `bitroof calibrate --fit` narrows it"
                           : ", so the band is wider");
}

static void print_legend(const br_run *run)
{
    const br_table *results = &run->report.results;
    const bool trains = strcmp(br_get_text(results, 0, "mode"), "training") == 0;
    const bool has_neighbours = br_value(run->arguments, "before") ||
                                *br_get_text(results, 0, "before") ||
                                *br_get_text(results, 0, "after");
    br_print_paragraph(
        stdout, 0, "Speedups are over bf16, %s%s. \"torchao\" is its roofline model. %s",
        trains ? "forward and backward, and include every cast"
               : "and include casting the activation",
        has_neighbours ? "; both sides include the neighbouring operations" : "",
        br_is_measured(results)
            ? "Every measured layer was verified, and SQNR is its signal-to-noise ratio in dB."
            : "The band is meant to hold nine measurements in ten, and a verdict needs all of it "
              "on one side of 1.");
}

/* The rows of one recipe on one device. */
typedef struct comparison {
    br_rows layers, totals;
} comparison;

/* Start from zeros. */
static bool next_comparison(const br_report *report, comparison *c)
{
    const br_table *results = &report->results;
    const int64_t next = c->layers.first + c->layers.count;
    if (next >= results->row_count)
        return false;
    c->layers = rows_like(results, next, results, next);
    /* A shard has every total, but may have no layer of some comparisons. */
    int64_t total = c->totals.first + c->totals.count;
    while (total < report->summary.row_count &&
           rows_like(&report->summary, total, results, next).count == 0)
        total++;
    c->totals = rows_like(&report->summary, total, results, next);
    return true;
}

static const char *advice_of(comparison c)
{
    return c.totals.count ? br_get_text(c.totals.table, c.totals.first, "advice") : "";
}

/* The comparison that a prediction ranks first. False where there is no ranking. */
static bool find_best(const br_report *report, comparison *best)
{
    *best = (comparison){0};
    while (!br_is_measured(&report->results) && next_comparison(report, best))
        if (br_get_real(&report->summary, best->totals.first, "overall_rank") == 1)
            return true;
    return false;
}

static void conclude_on(comparison c, bool is_labelled)
{
    label opening = {""};
    if (is_labelled)
        opening = label_of(c.layers.table, c.layers.first, "recipe");
    if (opening.text[0])
        br_append_text(opening.text, sizeof opening.text, "", ": ");
    if (*advice_of(c) && !br_is_measured(c.layers.table))
        br_print_paragraph(stdout, 0, "%s%s", opening.text, advice_of(c));
    else
        br_print_verdict(opening.text, c.layers, c.totals);
}

void br_conclude_roofline(const br_run *run)
{
    const br_table *summary = &run->report.summary;
    comparison c;
    if (!find_best(&run->report, &c)) {
        for (c = (comparison){0}; next_comparison(&run->report, &c);)
            conclude_on(c, true);
        return;
    }
    const bool is_viable = !br_is_unsupported(summary, c.totals.first) &&
                           !br_is_false(summary, c.totals.first, "fits_selective");
    char setting[64] = "";
    if (*br_get_text(summary, c.totals.first, "isa"))
        snprintf(setting, sizeof setting, " (%.16s, threads %.0f)",
                 br_get_text(summary, c.totals.first, "isa"),
                 br_get_real(summary, c.totals.first, "threads"));
    const bool converts = br_get_real(summary, c.totals.first, "layers_selected") != 0;
    br_print_paragraph(stdout, 0, "%s %s on %s%s. %s",
                       is_viable ? "The fastest choice is expected to be"
                                 : "No choice both runs and fits. The nearest is",
                       is_viable && !converts ? "bf16"
                                              : br_get_text(summary, c.totals.first, "recipe"),
                       br_get_text(summary, c.totals.first, "device"), setting, advice_of(c));
}

/* Unless it is the report's conclusion, which has been printed, a comparison starts with its own.
 */
static void print_comparison(const br_run *run, comparison c, bool is_concluded)
{
    const bool measured = br_is_measured(c.layers.table);
    const bool runs = !isnan(br_get_real(c.layers.table, c.layers.first, "r_fp8_gemm_s"));
    if (!runs && is_concluded)
        return;
    if (c.layers.count < c.layers.table->row_count)
        br_print_paragraph(stdout, 0,
                           "== %s ==", label_of(c.layers.table, c.layers.first, "").text);
    if (!is_concluded) {
        conclude_on(c, false);
        puts("");
    }
    if (!runs)
        return;
    if (br_value(run->arguments, "speedups-only")) {
        print_layers(c.layers, speedup_columns, NULL, "");
        return;
    }
    if (c.totals.count && !measured)
        br_print_ignore_list(c.layers, c.totals);
    if (c.totals.count)
        br_print_totals(c.totals);
    print_layers(c.layers, measured ? measured_columns : predicted_columns, NULL, "");
    print_layers(c.layers, cast_columns, has_cast_to_fuse,
                 "What the cast costs, fused into a neighbour and as a kernel of its own:\n");
    if (measured && *advice_of(c)) {
        br_print_paragraph(stdout, 0, "By the expected times alone: %s", advice_of(c));
        br_print_ignore_list(c.layers, c.totals);
    }
    print_origin(c.layers);
    if (c.layers.count < c.layers.table->row_count)
        puts("");
}

void br_print_roofline(const br_run *run)
{
    const br_report *report = &run->report;
    const double ranks = br_get_real(&report->results, 0, "tp");
    char sharding[64] = "";
    if (ranks > 1)
        snprintf(sharding, sizeof sharding, ", one of %.0f ranks", ranks);
    br_print_paragraph(stdout, 0, "%s%s", run->title, sharding);
    puts("");
    br_conclude_roofline(run);
    puts("");
    comparison c;
    const bool is_ranked = find_best(report, &c);
    const bool has_layers = !is_ranked || br_value(run->arguments, "verbose") ||
                            br_value(run->arguments, "speedups-only");
    if (is_ranked && !has_layers)
        br_print_ignore_list(c.layers, c.totals);
    if (is_ranked)
        br_print_ranking(&report->summary, c.totals.count);
    if (!has_layers)
        print_origin(c.layers);
    for (c = (comparison){0}; has_layers && next_comparison(report, &c);)
        print_comparison(run, c, !is_ranked);
    if (has_layers)
        print_legend(run);
    else
        puts("Gains are over bf16 on the same device. --verbose prints each choice's layers.");
    if (report->summary.row_count)
        br_print_paragraph(stdout, 0, "In the totals, heads and routers stay in bf16; %s.",
                           br_get_text(&report->summary, 0, "notes"));
}
