/* CSV as spreadsheets save it: any of the usual separators, quotes, and whatever sits above the
 * header. */
#ifndef BR_IO_CSV_H
#define BR_IO_CSV_H

#include "private.h"

#include <glib.h>

enum { BR_CSV_MAX_FIELDS = 256 };

typedef struct br_csv {
    char *text, *next;
    char *storage; /* of the current record's fields */
    char separator;
    int64_t line, next_line; /* where the current and the next record start */
    int count, header_count;
    const char *fields[BR_CSV_MAX_FIELDS]; /* unquoted and trimmed */
} br_csv;

/* Opens a file and stops at its header: the first record, under any separator, that has all the
 * `required` columns. Close it even after a failure. */
bitroof_status br_csv_open(br_csv *csv, const char *path, const char *const *required,
                           br_error *error);

/* The same for text in memory, which it takes over. */
bitroof_status br_csv_open_text(br_csv *csv, char *text, const char *const *required,
                                br_error *error);

/* Among the current record's fields, the one that is one of `names`, in any case and with
 * spaces for underscores: "M|fwd_M". Gives -1 where there is none, and fails where there are two.
 */
bitroof_status br_csv_column(const br_csv *csv, const char *names, int *column, br_error *error);

/* Moves to the next record that is neither blank nor a comment. At the end, count is 0. */
bitroof_status br_csv_next(br_csv *csv, br_error *error);

/* The same, but refuses a record with more fields than the header. An unquoted 4,096 would shift
 * every later column. */
bitroof_status br_csv_next_row(br_csv *csv, br_error *error);

/* Puts the line, and the first of a column's `names`, before the message of a failure. */
bitroof_status br_csv_blame(const br_csv *csv, const char *names, bitroof_status status,
                            br_error *error);

/* Empty for a column that the record or the file lacks. */
const char *br_csv_field(const br_csv *csv, int column);

/* As br_parse_size, with thousands separators and decimal commas where they are unambiguous. */
bitroof_status br_csv_size(const br_csv *csv, int column, int64_t *size, br_error *error);

/* A finite number, with a decimal point or a decimal comma, and with thousands separators where
 * they cannot be that. */
bitroof_status br_csv_real(const br_csv *csv, int column, double *value, br_error *error);

/* true, yes or 1, or their opposites. An empty field is false. */
bitroof_status br_csv_boolean(const br_csv *csv, int column, bool *value, br_error *error);

/* Whether a row with this label is one that a spreadsheet adds below the data. */
bool br_csv_names_a_total(const char *label);

void br_csv_close(br_csv *csv);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(br_csv, br_csv_close)

#endif
