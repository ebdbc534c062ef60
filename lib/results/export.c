/* Rows are written as they are read, so a large sweep needs no second copy in memory. */
#include "results/report.h"

#include "results/characters.h"
#include "results/keys.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CAVEATS = 50 }; /* since every row of a CSV has them all */

bool br_add_caveat(br_report *report, const char *text)
{
    br_table *caveats = &report->caveats;
    if (caveats->row_count >= MOST_CAVEATS)
        text = "there are more caveats, which the files that this was made from have";
    for (int64_t row = 0; row < caveats->row_count; row++)
        if (strcmp(br_caveat_at(report, row), text) == 0)
            return false;
    br_add_row(caveats);
    br_put_text(caveats, "text", text);
    return true;
}

enum { PLAIN_BYTES = 32 };

/* Returns the length. */
static size_t spell_plain_cell(char text[PLAIN_BYTES], const br_cell *cell, const char *null)
{
    switch (cell->kind) {
    case BR_INTEGER: return (size_t)snprintf(text, PLAIN_BYTES, "%" PRId64, cell->integer);
    case BR_REAL: return (size_t)strfromd(text, PLAIN_BYTES, "%.15g", cell->real);
    case BR_BOOLEAN: return (size_t)(stpcpy(text, cell->integer ? "true" : "false") - text);
    default: return (size_t)(stpcpy(text, null) - text);
    }
}

void br_write_plain_cell(FILE *stream, const br_cell *cell, const char *null)
{
    char text[PLAIN_BYTES];
    fwrite_unlocked(text, 1, spell_plain_cell(text, cell, null), stream);
}

/* What comes before each of a column's values, and then the latest of them. Spelling numbers takes
 * most of the time, and a sweep repeats many from row to row. */
typedef struct column_text {
    size_t lead_length, length;
    char text[120 + PLAIN_BYTES];
} column_text;

/* Writes the lead, and any value but text. A column's cells must come in order, from row 0 on. */
static void start_cell(FILE *stream, const br_cell *cell, int64_t row, column_text *column,
                       const char *null)
{
    char *value = column->text + column->lead_length;
    if (cell->kind == BR_TEXT)
        column->length = column->lead_length;
    else if (row == 0 || cell->kind != cell[-1].kind || cell->integer != cell[-1].integer)
        column->length = column->lead_length + spell_plain_cell(value, cell, null);
    fwrite_unlocked(column->text, 1, column->length, stream);
}

/* Writes the characters at the start that no format escapes, and returns what follows them. */
static const char *write_ordinary(FILE *stream, const char *text)
{
    const char *end = text;
    while (*end >= ' ' && *end <= '~' && *end != '"' && *end != '\\' && *end != '<')
        end++;
    fwrite_unlocked(text, 1, (size_t)(end - text), stream);
    return end;
}

/* A path on the command line can hold any bytes, and JSON must be valid UTF-8. Without '<', it
 * can also stand inside a web page. */
static void write_json_string(FILE *stream, const char *text)
{
    putc_unlocked('"', stream);
    while (*(text = write_ordinary(stream, text))) {
        uint32_t character;
        const int length = br_decode_utf8(text, &character);
        if (length == 0 || br_is_control(character) || character == '<')
            fprintf(stream, "\\u%04x", length ? character : 0xFFFDu);
        else if (character == '"' || character == '\\')
            fprintf(stream, "\\%c", *text);
        else
            fwrite_unlocked(text, 1, (size_t)length, stream);
        text += length ? length : 1;
    }
    putc_unlocked('"', stream);
}

static void write_json_list(FILE *stream, const char *words)
{
    putc_unlocked('[', stream);
    while (*words) {
        char word[256];
        const int length = (int)strcspn(words, " ");
        snprintf(word, sizeof word, "%.*s", length, words);
        write_json_string(stream, word);
        words += length + strspn(words + length, " ");
        fputs(*words ? ", " : "", stream);
    }
    putc_unlocked(']', stream);
}

static void write_json_row(FILE *stream, const br_table *table, int64_t row, column_text *columns)
{
    putc_unlocked('{', stream);
    for (int i = 0; i < table->column_count; i++) {
        const br_cell *cell = &table->columns[i][row];
        if (row == 0)
            columns[i].lead_length =
                (size_t)snprintf(columns[i].text, sizeof columns[i].text,
                                 "%s\"%.100s\": ", i ? ", " : "", table->keys[i]);
        start_cell(stream, cell, row, &columns[i], "null");
        if (cell->kind == BR_TEXT)
            (cell->is_list ? write_json_list : write_json_string)(stream, cell->text);
    }
    putc_unlocked('}', stream);
}

static void write_json_rows(FILE *stream, const char *key, const br_table *table)
{
    column_text columns[BR_MAX_COLUMNS];
    fprintf(stream, ",\n \"%s\": [", key);
    for (int64_t row = 0; row < table->row_count; row++) {
        fputs(row ? ",\n  " : "\n  ", stream);
        write_json_row(stream, table, row, columns);
    }
    fputs("\n ]", stream);
}

static void write_json_object(FILE *stream, const char *key, const br_table *table)
{
    column_text columns[BR_MAX_COLUMNS];
    fprintf(stream, ",\n \"%s\": ", key);
    write_json_row(stream, table, 0, columns);
}

static void write_json_caveats(FILE *stream, const br_report *report)
{
    const br_table *caveats = &report->caveats;
    for (int64_t row = 0; row < caveats->row_count; row++) {
        fputs(row ? ", " : ",\n \"caveats\": [", stream);
        write_json_string(stream, br_caveat_at(report, row));
    }
    fputs(caveats->row_count ? "]" : "", stream);
}

void br_write_json(FILE *stream, const br_report *report)
{
    fprintf(stream, "{\"schema\": %d,\n \"command\": [", BR_SCHEMA);
    for (char *const *word = report->command; *word; word++) {
        fputs(word == report->command ? "" : ", ", stream);
        write_json_string(stream, *word);
    }
    fputs("],\n \"title\": ", stream);
    write_json_string(stream, report->title ? report->title : "");
    fprintf(stream, ",\n \"complete\": %s", report->incomplete ? "false" : "true");
    write_json_caveats(stream, report);
    write_json_object(stream, "machine", &report->machine);
    if (report->sweep.row_count)
        write_json_object(stream, "sweep", &report->sweep);
    if (report->sources.row_count)
        write_json_rows(stream, "sources", &report->sources);
    if (report->ceilings.row_count)
        write_json_rows(stream, "ceilings", &report->ceilings);
    write_json_rows(stream, "results", &report->results);
    if (report->summary.row_count)
        write_json_rows(stream, "summary", &report->summary);
    fputs("}\n", stream);
}

static void write_csv_characters(FILE *stream, const char *text)
{
    while (*(text = write_ordinary(stream, text))) {
        char shown[BR_SHOWN_BYTES];
        text += br_show_character(text, shown);
        fputs_unlocked(shown[0] == '"' ? "\"\"" : shown, stream);
    }
}

/* A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. */
static void start_csv_text(FILE *stream, const char *text)
{
    if (*text && strchr("=+-@", *text))
        fputs("'", stream);
    write_csv_characters(stream, text);
}

static void write_csv_text(FILE *stream, const char *text)
{
    const bool quoted = strpbrk(text, ",;\"");
    fputs_unlocked(quoted ? "\"" : "", stream);
    start_csv_text(stream, text);
    fputs_unlocked(quoted ? "\"" : "", stream);
}

static bool is_shard(const br_report *report)
{
    return br_get(&report->sweep, 0, shards) > 1;
}

static void end_csv_header(FILE *stream, const br_report *report)
{
    fprintf(stream, "%s%s%s\n", report->incomplete ? "," BR_COMPLETE_COLUMN : "",
            is_shard(report) ? "," BR_SHARD_COLUMN : "",
            report->caveats.row_count ? "," BR_CAVEATS_COLUMN : "");
}

static void end_csv_row(FILE *stream, const br_report *report)
{
    const br_table *sweep = &report->sweep, *caveats = &report->caveats;
    fputs_unlocked(report->incomplete ? ",false" : "", stream);
    if (is_shard(report))
        fprintf(stream, ",%" PRId64 "/%" PRId64 " of %s", br_get(sweep, 0, shard),
                br_get(sweep, 0, shards), br_get(sweep, 0, id));
    for (int64_t row = 0; row < caveats->row_count; row++) {
        fputs_unlocked(row ? BR_CAVEAT_SEPARATOR : ",\"", stream);
        (row ? write_csv_characters : start_csv_text)(stream, br_caveat_at(report, row));
    }
    fputs_unlocked(caveats->row_count ? "\"\n" : "\n", stream);
}

/* Results without rows still get a header, and a shard a line that says which it is. */
static void write_empty_csv(FILE *stream, const br_report *report)
{
    fputs("workload,time_s,time_lo_s,time_hi_s", stream);
    end_csv_header(stream, report);
    if (is_shard(report)) {
        fputs(",,,", stream);
        end_csv_row(stream, report);
    }
}

void br_write_csv(FILE *stream, const br_report *report)
{
    const br_table *table = &report->results;
    if (table->row_count == 0) {
        write_empty_csv(stream, report);
        return;
    }
    column_text columns[BR_MAX_COLUMNS];
    for (int column = 0; column < table->column_count; column++) {
        columns[column] = (column_text){.lead_length = column > 0, .text = ","};
        fprintf(stream, "%s%s", column ? "," : "", table->keys[column]);
    }
    end_csv_header(stream, report);
    for (int64_t row = 0; row < table->row_count; row++) {
        for (int column = 0; column < table->column_count; column++) {
            const br_cell *cell = &table->columns[column][row];
            start_cell(stream, cell, row, &columns[column], "");
            if (cell->kind == BR_TEXT)
                write_csv_text(stream, cell->text);
        }
        end_csv_row(stream, report);
    }
}
