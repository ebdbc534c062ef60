#include "cli/compare.h"

#include "private.h"
#include "report/matching.h"
#include "report/text_table.h"

#include <inttypes.h>
#include <string.h>

/* GitHub refuses a comment of over 65,536 characters. */
enum { MOST_MARKDOWN_ROWS = 50 };

#define METHOD "A ratio is the new time over the old, with its 95% interval."

static const char *const headings[BR_OUTCOME_COUNT] = {
    "Slower", "Faster", "Within the threshold", "Too noisy to tell", "Only in OLD", "Only in NEW"};
static const int by_urgency[BR_OUTCOME_COUNT] = {BR_SLOWER,   BR_UNSURE,   BR_FASTER,
                                                 BR_ONLY_OLD, BR_ONLY_NEW, BR_SAME};

/* The words at the start and at the end of every workload, which a table then leaves out. */
typedef struct shared_words {
    int start, end;
} shared_words;

static shared_words shared_by(const br_table *results)
{
    const char *first = br_get_text(results, 0, "workload");
    const int length = (int)strlen(first);
    shared_words shared = {length, length};
    int shortest = length;
    for (int64_t row = 1; row < results->row_count; row++) {
        const char *other = br_get_text(results, row, "workload");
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

/* The rows of one outcome, each with a short `label` and its `interval`. */
static void select_rows(const br_table *results, int outcome, br_table *shown)
{
    const shared_words shared = shared_by(results);
    const bool devices = br_column_varies(results, "device"),
               isas = br_column_varies(results, "isa");
    for (int64_t row = 0; row < results->row_count; row++) {
        if (strcmp(br_get_text(results, row, "change"), br_outcome_names[outcome]) != 0)
            continue;
        const char *workload = br_get_text(results, row, "workload");
        br_borrow_row(shown, results, row);
        br_put_printf(shown, "label", "%.*s%s%s%s%s",
                      (int)strlen(workload) - shared.start - shared.end, workload + shared.start,
                      devices ? " " : "", devices ? br_get_text(results, row, "device") : "",
                      isas ? " " : "", isas ? br_get_text(results, row, "isa") : "");
        if (outcome < BR_CHANGE_COUNT && !br_get_cell(results, row, "modelled").integer)
            br_put_printf(shown, "interval", "%.2f-%.2f", br_get_real(results, row, "ratio_lo"),
                          br_get_real(results, row, "ratio_hi"));
    }
}

typedef struct sentence {
    char text[1024];
} sentence;

static sentence describe_shared(const br_table *results)
{
    const char *first = br_get_text(results, 0, "workload");
    const shared_words shared = shared_by(results);
    sentence line = {""};
    if (shared.start || shared.end)
        snprintf(line.text, sizeof line.text, " Every workload is \"%.*s..%s\".", shared.start,
                 first, first + strlen(first) - shared.end);
    return line;
}

/* The summary's notes, and then the caveats that came with the files. */
static void print_warnings(const br_report *report, void (*print)(const char *))
{
    const char *notes = br_get_text(&report->summary, 0, "notes");
    sentence line;
    for (const char *rest = notes; *rest; print(line.text)) {
        const char *start = rest;
        snprintf(line.text, sizeof line.text, "Note: %.*s.", br_skip_note(&rest), start);
    }
    for (int64_t row = 0; row < report->caveats.row_count; row++) {
        const char *caveat = br_get_text(&report->caveats, row, "text");
        snprintf(line.text, sizeof line.text, "Note: %.1000s.", caveat);
        if (!strstr(notes, caveat))
            print(line.text);
    }
}

static void print_text_warning(const char *text)
{
    br_print_paragraph(stdout, 0, "%s", text);
}

static void print_text_section(const br_table *shown, int outcome)
{
    static const br_column columns[] = {{"label", "workload", BR_AS_IS, BR_IF_KNOWN, NULL},
                                        {"old_s", "old", BR_SECONDS, BR_IF_KNOWN, NULL},
                                        {"new_s", "new", BR_SECONDS, BR_IF_KNOWN, NULL},
                                        {"ratio", "ratio", BR_SPEEDUP, BR_IF_KNOWN, NULL},
                                        {"interval", "interval", BR_AS_IS, BR_IF_KNOWN, NULL},
                                        {"notes", "", BR_AS_IS, BR_AS_FOOTNOTES, NULL},
                                        {0}};
    printf("\n%s:\n", headings[outcome]);
    br_print_table(stdout, shown, 0, shown->row_count, columns);
}

/* A joiner after @ or # keeps a name from calling a person or linking an issue. */
static void print_markdown_text(const char *text)
{
    while (*text) {
        char shown[BR_SHOWN_BYTES];
        text += br_show_character(text, shown);
        printf("%s%s%s", strchr("\\`*_[]<>|&~$!", shown[0]) ? "\\" : "", shown,
               strchr("@#", shown[0]) ? "&#8288;" : "");
    }
}

static void print_markdown_warning(const char *text)
{
    fputs("\n> ", stdout);
    print_markdown_text(text);
    puts("");
}

static void print_markdown_row(const br_table *shown, int64_t row)
{
    const char *interval = br_get_text(shown, row, "interval");
    fputs("| ", stdout);
    print_markdown_text(br_get_text(shown, row, "label"));
    printf(" | %s | %s | %s | %s | ",
           br_quantity_of(br_get_real(shown, row, "old_s"), BR_SECONDS).text,
           br_quantity_of(br_get_real(shown, row, "new_s"), BR_SECONDS).text,
           br_quantity_of(br_get_real(shown, row, "ratio"), BR_SPEEDUP).text,
           *interval ? interval : "-");
    print_markdown_text(br_get_text(shown, row, "notes"));
    puts(" |");
}

static void print_markdown_section(const br_table *shown, int outcome)
{
    printf("\n<details%s><summary>%s (%" PRId64 ")</summary>\n\n",
           outcome == BR_SLOWER || outcome == BR_FASTER ? " open" : "", headings[outcome],
           shown->row_count);
    puts("| Workload | Old | New | Ratio | Interval | Notes |\n|---|--:|--:|--:|--:|---|");
    for (int64_t row = 0; row < br_min(shown->row_count, MOST_MARKDOWN_ROWS); row++)
        print_markdown_row(shown, row);
    if (shown->row_count > MOST_MARKDOWN_ROWS)
        printf("\nThese are the first %d. `--output` writes all.\n", MOST_MARKDOWN_ROWS);
    puts("\n</details>");
}

static void print_sections(const br_table *results, void (*print)(const br_table *, int))
{
    for (int i = 0; i < BR_OUTCOME_COUNT; i++) {
        br_table shown = {0};
        select_rows(results, by_urgency[i], &shown);
        if (shown.row_count && !shown.out_of_memory)
            print(&shown, by_urgency[i]);
        br_free_table(&shown);
    }
}

static void print_as_text(const br_run *run)
{
    const br_table *results = &run->report.results;
    br_print_paragraph(stdout, 0, "%s", run->title);
    br_print_paragraph(stdout, 0, "%s%s", METHOD, describe_shared(results).text);
    print_sections(results, print_text_section);
    puts("");
    print_warnings(&run->report, print_text_warning);
    br_conclude_comparison(run);
}

static void print_as_markdown(const br_run *run)
{
    const br_table *results = &run->report.results, *summary = &run->report.summary;
    printf("**%s**\n\nbitroof compared ", br_get_text(summary, 0, "conclusion"));
    print_markdown_text(run->title);
    printf(". %s", METHOD);
    print_markdown_text(describe_shared(results).text);
    puts("");
    print_warnings(&run->report, print_markdown_warning);
    print_sections(results, print_markdown_section);
}

void br_print_comparison(const br_run *run)
{
    const bool as_markdown = run->sink.markdown;
    (as_markdown ? print_as_markdown : print_as_text)(run);
}

void br_conclude_comparison(const br_run *run)
{
    br_print_paragraph(stdout, 0, "%s", br_get_text(&run->report.summary, 0, "conclusion"));
}
