#include "io/csv.h"

#include "io/names.h"
#include "io/number.h"
#include "io/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MAX_RECORDS_ABOVE_HEADER = 100 };
#define NO_BREAK_SPACE "\xC2\xA0"

static char *trim(char *start, char *end)
{
    for (;;) {
        if (end > start && (end[-1] == ' ' || end[-1] == '\t'))
            end--;
        else if (end - start >= 2 && memcmp(end - 2, NO_BREAK_SPACE, 2) == 0)
            end -= 2;
        else
            break;
    }
    *end = '\0';
    while (*start == ' ' || *start == '\t' || strncmp(start, NO_BREAK_SPACE, 2) == 0)
        start += *start == ' ' || *start == '\t' ? 1 : 2;
    return start;
}

static bitroof_status copy_quoted(br_csv *csv, char **out, br_error *error)
{
    char *at = csv->next + 1;
    for (; *at != '"' || at[1] == '"'; at++) {
        if (!*at)
            return br_invalid(error,
                              "line %" PRId64 ": a quote is never closed; is the file cut short?",
                              csv->line);
        at += *at == '"';
        csv->next_line += *at == '\n';
        *(*out)++ = *at;
    }
    csv->next = at + 1;
    return BITROOF_OK;
}

static bitroof_status read_record(br_csv *csv, br_error *error)
{
    char *out = csv->storage;
    csv->line = csv->next_line++;
    for (csv->count = 0;; csv->next++) {
        if (csv->count == BR_CSV_MAX_FIELDS)
            return br_invalid(error, "line %" PRId64 ": more than %d columns", csv->line,
                              BR_CSV_MAX_FIELDS);
        char *start = out;
        csv->next += strspn(csv->next, " ");
        if (*csv->next == '"')
            BR_TRY(copy_quoted(csv, &out, error));
        while (*csv->next != csv->separator && !strchr("\r\n", *csv->next))
            *out++ = *csv->next++;
        csv->fields[csv->count++] = trim(start, out++);
        if (*csv->next != csv->separator)
            break;
    }
    csv->next += strspn(csv->next, "\r");
    csv->next += *csv->next == '\n';
    return BITROOF_OK;
}

bitroof_status br_csv_next(br_csv *csv, br_error *error)
{
    for (csv->count = 0; csv->count == 0 && *csv->next;) {
        const bool is_comment = csv->next[0] == '#' && strchr(" #\r\n", csv->next[1]);
        BR_TRY(read_record(csv, error));
        while (csv->count > 0 && (is_comment || !*csv->fields[csv->count - 1]))
            csv->count--;
    }
    return BITROOF_OK;
}

static int plain_letter(char letter)
{
    return letter == ' ' ? '_' : g_ascii_tolower(letter);
}

static bool is_one_of(const char *field, const char *names)
{
    for (; *names; names += *names == '|') {
        const size_t length = strcspn(names, "|");
        size_t same = 0;
        while (same < length && plain_letter(field[same]) == plain_letter(names[same]))
            same++;
        if (same == length && !field[same])
            return true;
        names += length;
    }
    return false;
}

bitroof_status br_csv_column(const br_csv *csv, const char *names, int *column, br_error *error)
{
    *column = -1;
    for (int i = 0; i < csv->count; i++) {
        if (!is_one_of(csv->fields[i], names))
            continue;
        if (*column >= 0)
            return br_invalid(error, "line %" PRId64 ": columns %d and %d are both %.*s", csv->line,
                              *column + 1, i + 1, (int)strcspn(names, "|"), names);
        *column = i;
    }
    return BITROOF_OK;
}

static bool has_columns(const br_csv *csv, const char *const *required)
{
    for (; *required; required++) {
        bool found = false;
        for (int i = 0; i < csv->count; i++)
            found |= is_one_of(csv->fields[i], *required);
        if (!found)
            return false;
    }
    return true;
}

static bool find_header(br_csv *csv, char separator, const char *const *required)
{
    br_error ignored;
    *csv = (br_csv){csv->text, csv->text, csv->storage, separator, .next_line = 1};
    for (int i = 0; i < MAX_RECORDS_ABOVE_HEADER && br_csv_next(csv, &ignored) == BITROOF_OK; i++)
        if (has_columns(csv, required)) {
            csv->header_count = csv->count;
            return true;
        }
    return false;
}

bitroof_status br_csv_open(br_csv *csv, const char *path, const char *const *required,
                           br_error *error)
{
    *csv = (br_csv){0};
    BR_TRY(br_read_text(path, &csv->text, error));
    return br_csv_open_text(csv, csv->text, required, error);
}

bitroof_status br_csv_open_text(br_csv *csv, char *text, const char *const *required,
                                br_error *error)
{
    *csv = (br_csv){.text = text, .storage = g_malloc(strlen(text) + 1)};
    for (const char *separator = ",;\t|"; *separator; separator++)
        if (find_header(csv, *separator, required))
            return BITROOF_OK;
    g_autoptr(GString) names = g_string_new(NULL);
    for (; *required; required++)
        g_string_append_printf(names, "%.*s%s", (int)strcspn(*required, "|"), *required,
                               required[1] ? ", " : "");
    return br_invalid(error, "has no header row with the columns %s", names->str);
}

bitroof_status br_csv_next_row(br_csv *csv, br_error *error)
{
    BR_TRY(br_csv_next(csv, error));
    if (csv->count <= csv->header_count)
        return BITROOF_OK;
    return br_invalid(error, "line %" PRId64 ": has %d fields, but the header has %d", csv->line,
                      csv->count, csv->header_count);
}

bitroof_status br_csv_blame(const br_csv *csv, const char *names, bitroof_status status,
                            br_error *error)
{
    if (status != BITROOF_OK)
        br_error_prefix(error, "line %" PRId64 ", column %.*s", csv->line, (int)strcspn(names, "|"),
                        names);
    return status;
}

const char *br_csv_field(const br_csv *csv, int column)
{
    return column >= 0 && column < csv->count ? csv->fields[column] : "";
}

/* The length of a thousands separator that three digits follow, or 0. */
static size_t group_mark(const char *at)
{
    static const char *const marks[] = {
        ",", ".", " ", "'", "_", NO_BREAK_SPACE, "\xE2\x80\xAF", "\xE2\x80\x99"};
    for (int i = 0; i < BR_COUNT(marks); i++) {
        const size_t length = strlen(marks[i]);
        if (strncmp(at, marks[i], length) == 0 && strspn(at + length, "0123456789") == 3)
            return length;
    }
    return 0;
}

/* The thousands separator after a number's first one to three digits, or NULL. */
static const char *first_group_mark(const char *text)
{
    const size_t lead = strspn(text, "0123456789");
    return lead >= 1 && lead <= 3 && text[0] != '0' && group_mark(text + lead) ? text + lead : NULL;
}

/* The number as C spells it: with a decimal point, and without the separators that are like `mark`,
 * unless that is NULL. The caller frees it. */
static char *plain_number(const char *text, const char *mark)
{
    GString *plain = g_string_new(NULL);
    for (const char *at = text; *at; at++) {
        if (mark && *at == *mark)
            at += group_mark(at);
        g_string_append_c(plain, *at == ',' ? '.' : *at);
    }
    return g_string_free(plain, FALSE);
}

/* A size is whole, so 4.096 and 4,096 can only be 4096. But 4.000 is 4 or 4000, and in a file that
 * does not use commas to separate fields, so is 4,000. */
bitroof_status br_csv_size(const br_csv *csv, int column, int64_t *size, br_error *error)
{
    const char *text = br_csv_field(csv, column);
    if (!*text)
        return br_invalid(error, "is empty");
    const char *mark = strpbrk(text, "eEkKmM") ? NULL : first_group_mark(text);
    if (mark && (strcmp(mark, ".000") == 0 || (csv->separator != ',' && strcmp(mark, ",000") == 0)))
        return br_invalid(error, "'%s' could be %.*s or %.*s000; write it without a separator",
                          text, (int)(mark - text), text, (int)(mark - text), text);
    g_autofree char *plain = plain_number(text, mark);
    return br_parse_size(plain, size, error);
}

/* In a real, a lone point or comma is the decimal one. */
bitroof_status br_csv_real(const br_csv *csv, int column, double *value, br_error *error)
{
    const char *text = br_csv_field(csv, column), *mark = first_group_mark(text);
    if (!*text)
        return br_invalid(error, "is empty");
    const bool is_decimal = mark && strchr(".,", *mark) && !strpbrk(mark + 1, ".,");
    g_autofree char *plain = plain_number(text, is_decimal ? NULL : mark);
    char *end;
    *value = strtod(plain, &end);
    if (*end || !isfinite(*value))
        return br_invalid(error, "'%.40s' is not a number", text);
    return BITROOF_OK;
}

bitroof_status br_csv_boolean(const br_csv *csv, int column, bool *value, br_error *error)
{
    static const char *const answers[] = {"false", "true", "no", "yes", "0", "1"};
    const char *text = br_csv_field(csv, column);
    int answer = 0;
    if (*text)
        BR_TRY(br_choose_name(BR_NAMES(answers), "answer", text, &answer, error));
    *value = answer % 2;
    return BITROOF_OK;
}

bool br_csv_names_a_total(const char *label)
{
    static const char *const words[] = {"total",       "totals", "subtotal",
                                        "grand total", "sum",    "average"};
    for (int i = 0; i < BR_COUNT(words); i++)
        if (g_ascii_strcasecmp(label, words[i]) == 0)
            return true;
    return false;
}

void br_csv_close(br_csv *csv)
{
    g_free(csv->text);
    g_free(csv->storage);
}
