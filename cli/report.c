/* `bitroof report`: saved results in any other form. */
#include "cli/bench.h"
#include "cli/output.h"
#include "core/text.h"
#include "report/merge.h"
#include "results/shortage.h"

#include <stdlib.h>

enum { MOST_PLAIN_COLUMNS = 8 };

static bitroof_status run_report(br_run *run)
{
    if (run->arguments->operand_count == 0)
        return br_invalid(&run->error, "needs a FILE that --output wrote, or a folder of them");
    return br_merge_files(run, run->arguments->operands);
}

static void print_first_columns(const br_table *table)
{
    br_column columns[MOST_PLAIN_COLUMNS + 1] = {{0}};
    for (int i = 0; i < br_min(table->column_count, MOST_PLAIN_COLUMNS); i++)
        columns[i] = (br_column){table->keys[i], table->keys[i], BR_BARE, BR_IF_KNOWN, NULL};
    br_print_table(stdout, table, 0, table->row_count, columns);
}

/* Says once what every row has in a column that the table then leaves out. */
static void print_shared(const br_table *results, const char *const *keys)
{
    char line[512] = "";
    for (; *keys; keys++) {
        const br_cell first = br_get_cell(results, 0, *keys);
        if (first.kind != BR_NULL && !br_column_varies(results, *keys))
            br_append_text(line, sizeof line, ", ", "%s %s", *keys,
                           first.kind == BR_TEXT
                               ? first.text
                               : br_quantity_of(br_get_real(results, 0, *keys), BR_AS_IS).text);
    }
    if (*line)
        br_print_paragraph(stdout, 0, "All rows have %s.", line);
}

/* Rows that no command here can print. Those of bitroof_measure go by their kernels' names, since
 * a table would cut those off their long workloads. */
static void print_timings(const br_table *results)
{
    static const br_column columns[] = {{"workload", "workload", BR_AS_IS, BR_IF_KNOWN, NULL},
                                        {"kernel", "kernel", BR_AS_IS, BR_IF_KNOWN, NULL},
                                        {"settings", "settings", BR_AS_IS, BR_IF_VARIED, NULL},
                                        {"bytes", "bytes", BR_BYTES, BR_IF_VARIED, NULL},
                                        {"threads", "threads", BR_AS_IS, BR_IF_VARIED, NULL},
                                        {"cache", "cache", BR_AS_IS, BR_IF_VARIED, NULL},
                                        {"isa", "isa", BR_AS_IS, BR_IF_VARIED, NULL},
                                        {"time_s", "time", BR_SECONDS, BR_IF_KNOWN, NULL},
                                        {"time_lo_s", "from", BR_SECONDS, BR_IF_KNOWN, "interval"},
                                        {"time_hi_s", "to", BR_SECONDS, BR_IF_KNOWN, "interval"},
                                        {"bytes_per_s", "GB/s", BR_GIGA, BR_IF_KNOWN, NULL},
                                        {"roof_share", "roof", BR_PERCENT, BR_IF_KNOWN, NULL},
                                        {"notes", "", BR_AS_IS, BR_AS_FOOTNOTES, NULL},
                                        {0}};
    const bool is_own = strcmp(br_get_text(results, 0, "benchmark"), "custom") == 0;
    br_print_table(stdout, results, 0, results->row_count, is_own ? columns + 1 : columns);
    if (is_own)
        print_shared(results,
                     (const char *const[]){"settings", "device", "threads", "cache", NULL});
}

static void print_plain_rows(const br_table *results)
{
    (br_get_real(results, 0, "time_s") > 0 ? print_timings : print_first_columns)(results);
}

static void print_any_rows(const br_run *run)
{
    br_print_paragraph(stdout, 0, "%s", run->title);
    puts("");
    print_plain_rows(&run->report.results);
}

/* The command that made a row, by a key that only its rows have. NULL for any other. */
static const br_command *command_of(const br_table *results)
{
    static const char *const signs[][2] = {
        {"change", "compare"}, {"r_bf16_gemm_s", "roofline"}, {"bytes_before", "quantize"},
        {"roof", "calibrate"}, {"timings", "calibrate"},      {"launch_s", "devices"}};
    for (int i = 0; i < BR_COUNT(signs); i++)
        if (br_get_cell(results, 0, signs[i][0]).kind != BR_NULL)
            return br_command_named(signs[i][1]);
    char name[64];
    snprintf(name, sizeof name, "bench %s", br_get_text(results, 0, "benchmark"));
    return br_command_named(name);
}

/* Where the next part's rows start. A part's rows lie together, in the order of the sources. */
typedef struct cursor {
    int64_t results, summary;
} cursor;

static void take_part(br_table *part, const br_table *table, const char *origin, int64_t *row)
{
    for (; *row < table->row_count && strcmp(br_get_text(table, *row, "origin"), origin) == 0;
         ++*row)
        br_borrow_row(part, table, *row);
}

/* A run as the part's own command had it, or NULL. `source` is the first of the part. */
static br_run *open_part(const br_report *report, int64_t source, cursor *next)
{
    const br_table *sources = &report->sources;
    const char *origin = br_get_text(sources, source, "origin"),
               *title = br_get_text(sources, source, "title");
    br_run *part = calloc(1, sizeof *part);
    if (!part) {
        br_note_shortage();
        return NULL;
    }
    take_part(&part->report.results, &report->results, origin, &next->results);
    take_part(&part->report.summary, &report->summary, origin, &next->summary);
    snprintf(part->title, sizeof part->title, "%s%s%s", origin, *origin && *title ? ": " : "",
             *origin || *title ? title : br_get_text(sources, source, "file"));
    part->command = command_of(&part->report.results);
    return part;
}

static void conclude_first_part(const br_run *run)
{
    br_run *part = open_part(&run->report, 0, &(cursor){0});
    if (!part)
        return;
    part->arguments = run->arguments;
    if (part->command)
        br_print_as(part->command, part, &run->sink, true);
    br_free_report(&part->report);
    free(part);
}

static void print_part(const br_run *run, int64_t source, cursor *next)
{
    const br_report *report = &run->report;
    const br_table *sources = &report->sources;
    br_run *part = open_part(report, source, next);
    if (!part)
        return;
    part->arguments = run->arguments;
    if (part->report.results.row_count == 0)
        br_print_paragraph(stdout, 0, "%s has no rows to show.",
                           br_get_text(sources, source, "file"));
    else if (part->command)
        br_print_as(part->command, part, &run->sink, false);
    else
        print_any_rows(part);
    if (*br_get_text(sources, source, "gaps")) {
        puts("");
        br_print_paragraph(stdout, 0, "These results are incomplete: %s.",
                           br_get_text(sources, source, "gaps"));
    }
    br_free_report(&part->report);
    free(part);
}

static void print_report(const br_run *run)
{
    const br_table *sources = &run->report.sources;
    cursor next = {0};
    for (int64_t row = 0; row < sources->row_count; row++) {
        if (row > 0 && br_cells_agree(sources, row - 1, sources, row, "origin"))
            continue;
        fputs(row ? "\n" : "", stdout);
        print_part(run, row, &next);
    }
    /* Another program may have put the rows in another order. */
    while (next.results < run->report.results.row_count) {
        br_table rest = {0};
        const br_table *results = &run->report.results;
        take_part(&rest, results, br_get_text(results, next.results, "origin"), &next.results);
        puts("");
        if (!rest.out_of_memory)
            print_plain_rows(&rest);
        br_free_table(&rest);
    }
}

const br_command br_report_command = {
    .name = "report",
    .summary = "Show saved results as text, a web page, JSON or CSV, and merge shards",
    .usage = "FILE|FOLDER.. [FLAGS]",
    .examples =
        (const char *const[]){
            "roofline --model llama-3.1-8b --device h100-sxm --shard 0/2 --output part0.json",
            "roofline --model llama-3.1-8b --device h100-sxm --shard 1/2 --output part1.json",
            "report part0.json part1.json --output llama.html", "report llama.html --json", NULL},
    .flags = (const br_flag *const[]){br_verbose_flags, br_output_flags, NULL},
    .operands = BR_MAX_OPERANDS,
    .run = run_report,
    .print = print_report,
    .conclude = conclude_first_part};
