/* The results of `bitroof compare`, as text or as Markdown for a pull request. */
#include "report/rows/comparison.h"
#include "report/ratio.h"
#include "report/text.h"

#include <inttypes.h>

/* GitHub refuses a comment of over 65,536 characters. */
enum { MOST_MARKDOWN_ROWS = 50 };

#define METHOD "A ratio is the new time over the old, with its 95% interval."

static const char *const headings[BR_CHANGE_COUNT] = {
    "Slower", "Faster", "Within the threshold", "Too noisy to tell", "Only in OLD", "Only in NEW"};
static const br_change by_urgency[BR_CHANGE_COUNT] = {BR_SLOWER,   BR_UNSURE,   BR_FASTER,
                                                      BR_ONLY_OLD, BR_ONLY_NEW, BR_SAME};

/* The words at the start and at the end of every workload, which a table then leaves out. */
typedef struct shared_words {
    int start, end;
} shared_words;

static shared_words shared_by(const br_table *results)
{
    const char *first = br_get(results, 0, workload);
    const int length = (int)strlen(first);
    shared_words shared = {length, length};
    int shortest = length;
    for (int64_t row = 1; row < results->row_count; row++) {
        const char *other = br_get(results, row, workload);
        const int size = (int)strlen(other);
        int start = 0, end = 0;
        while (start < shared.start && first[start] == other[start])
            start++;
        while (end < shared.end && end < size && first[length - 1 - end] == other[size - 1 - end])
            end++;
        shared = (shared_words){start, end};
        shortest = (int)br_min(shortest, size);
    }
    if (shared.start == length && shared.end == length)
        return (shared_words){0, 0};
    while (shared.start > 0 && first[shared.start - 1] != ' ')
        shared.start--;
    shared.end = (int)br_max(br_min(shared.end, shortest - shared.start - 1), 0);
    while (shared.end > 0 && first[length - shared.end] != ' ')
        shared.end--;
    return shared;
}

/* The rows of one change, each with a short `label` and its `interval`. */
static void select_rows(const br_table *results, br_change change, br_table *shown)
{
    const shared_words shared = shared_by(results);
    const bool devices = br_column_varies(results, BR_KEY(device)),
               isas = br_column_varies(results, BR_KEY(isa));
    for (int64_t i = 0; i < results->row_count; i++) {
        if (strcmp(br_get(results, i, change), br_change_names[change]) != 0)
            continue;
        const br_comparison_row row = br_get_row(results, i, br_comparison_row);
        br_borrow_row(shown, results, i);
        br_put_printf(shown, "label", "%.*s%s%s%s%s",
                      (int)strlen(row.workload) - shared.start - shared.end,
                      row.workload + shared.start, devices ? " " : "", devices ? row.device : "",
                      isas ? " " : "", isas ? row.isa : "");
        if (change != BR_ONLY_OLD && change != BR_ONLY_NEW && !row.modelled)
            br_put_printf(shown, "interval", "%.2f-%.2f", row.ratio_lo, row.ratio_hi);
    }
}

static void print_sections(FILE *stream, const br_table *results,
                           void (*print)(FILE *, const br_table *, br_change))
{
    for (int i = 0; i < BR_CHANGE_COUNT; i++) {
        g_auto(br_table) shown = {0};
        select_rows(results, by_urgency[i], &shown);
        if (shown.row_count)
            print(stream, &shown, by_urgency[i]);
    }
}

static char *describe_method(const br_table *results)
{
    const char *first = br_get(results, 0, workload);
    const shared_words shared = shared_by(results);
    if (!shared.start && !shared.end)
        return g_strdup(METHOD);
    return g_strdup_printf("%s Every workload is \"%.*s..%s\".", METHOD, shared.start, first,
                           first + strlen(first) - shared.end);
}

/* The summary's notes, and then the caveats that came with the files. */
static void print_notes(FILE *stream, const br_report *report, void (*print)(FILE *, const char *))
{
    const char *notes = br_get(&report->summary, 0, notes);
    g_auto(GStrv) each = g_strsplit(notes, BR_NOTE_SEPARATOR, -1);
    for (char **note = each; *note; note++)
        print(stream, *note);
    for (int64_t i = 0; i < report->caveats.row_count; i++)
        if (!strstr(notes, br_caveat_at(report, i)))
            print(stream, br_caveat_at(report, i));
}

static void print_text_note(FILE *stream, const char *note)
{
    br_print_paragraph(stream, 0, "Note: %s.", note);
}

static void print_text_section(FILE *stream, const br_table *shown, br_change change)
{
    static const br_column columns[] = {{.key = "label", .heading = "workload"},
                                        BR_COLUMN(old_s),
                                        BR_COLUMN(new_s),
                                        BR_COLUMN(ratio),
                                        {.key = "interval"},
                                        BR_COLUMN(notes, .showing = BR_AS_FOOTNOTES),
                                        {0}};
    fprintf(stream, "\n%s:\n", headings[change]);
    br_print_table(stream, shown, 0, shown->row_count, columns);
}

/* A joiner after @ or # keeps a name from calling a person or linking an issue. */
static void print_markdown_text(FILE *stream, const char *text)
{
    while (*text) {
        char shown[BR_SHOWN_BYTES];
        text += br_show_character(text, shown);
        fprintf(stream, "%s%s%s", strchr("\\`*_[]<>|&~$!", shown[0]) ? "\\" : "", shown,
                strchr("@#", shown[0]) ? "&#8288;" : "");
    }
}

static void print_markdown_note(FILE *stream, const char *note)
{
    fputs("\n> Note: ", stream);
    print_markdown_text(stream, note);
    fputs(".\n", stream);
}

static void print_markdown_row(FILE *stream, const br_table *shown, int64_t index)
{
    const br_comparison_row row = br_get_row(shown, index, br_comparison_row);
    const char *interval = br_get_text(shown, index, "interval");
    fputs("| ", stream);
    print_markdown_text(stream, br_get_text(shown, index, "label"));
    fprintf(stream, " | %s | %s | %s | %s | ", br_quantity_of(row.old_s, BR_SECONDS).text,
            br_quantity_of(row.new_s, BR_SECONDS).text, br_quantity_of(row.ratio, BR_SPEEDUP).text,
            *interval ? interval : "-");
    print_markdown_text(stream, row.notes);
    fputs(" |\n", stream);
}

static void print_markdown_section(FILE *stream, const br_table *shown, br_change change)
{
    fprintf(stream, "\n<details%s><summary>%s (%" PRId64 ")</summary>\n\n",
            change == BR_SLOWER || change == BR_FASTER ? " open" : "", headings[change],
            shown->row_count);
    fputs("| Workload | Old | New | Ratio | Interval | Notes |\n|---|--:|--:|--:|--:|---|\n",
          stream);
    for (int64_t row = 0; row < br_min(shown->row_count, MOST_MARKDOWN_ROWS); row++)
        print_markdown_row(stream, shown, row);
    if (shown->row_count > MOST_MARKDOWN_ROWS)
        fprintf(stream, "\nThese are the first %d. `--output` writes all.\n", MOST_MARKDOWN_ROWS);
    fputs("\n</details>\n", stream);
}

static void print_markdown(FILE *stream, const br_report *report, const char *method)
{
    fprintf(stream, "**%s**\n\nbitroof compared ", br_get(&report->summary, 0, conclusion));
    print_markdown_text(stream, report->title);
    fputs(". ", stream);
    print_markdown_text(stream, method);
    fputs("\n", stream);
    print_notes(stream, report, print_markdown_note);
    print_sections(stream, &report->results, print_markdown_section);
}

static void conclude(const br_sink *sink, const br_report *report)
{
    br_print_paragraph(sink->stream, 0, "%s", br_get(&report->summary, 0, conclusion));
}

static void print(const br_sink *sink, const br_report *report)
{
    g_autofree char *method = describe_method(&report->results);
    if (sink->markdown) {
        print_markdown(sink->stream, report, method);
        return;
    }
    br_print_paragraph(sink->stream, 0, "%s", report->title);
    br_print_paragraph(sink->stream, 0, "%s", method);
    print_sections(sink->stream, &report->results, print_text_section);
    fputs("\n", sink->stream);
    print_notes(sink->stream, report, print_text_note);
    conclude(sink, report);
}

const br_text_form br_comparison_text = {print, conclude};
