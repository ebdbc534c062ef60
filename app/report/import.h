/* Reads saved results back, from JSON, CSV or a page. */
#ifndef BR_REPORT_IMPORT_H
#define BR_REPORT_IMPORT_H

#include "io/console.h"

/* The report has no command and no title of its own: `sources` has them, with the path and the
 * machine. Messages start with the path. Free it even after a failure. */
bitroof_status br_read_report(const char *path, br_report *report, br_error *error);

/* Where a sweep keeps its rows, as JSON, while `path` still holds those of an earlier run. */
char *br_unfinished_path(const char *path);

typedef struct br_saved_report {
    char *path;
    char *unfinished; /* where a later run into the same file has got to, or NULL */
    br_report report;
    struct br_saved_report *next;
} br_saved_report;

static inline bool br_is_unfinished(const br_saved_report *file)
{
    return file->report.incomplete || file->unfinished;
}

/* Gives a caveat if the file has an `unfinished` one beside it. */
void br_tell_if_outdated(const br_saved_report *file);

typedef struct br_saved_reports {
    br_saved_report *first, *last;
    int64_t count;
    GHashTable *seen; /* the files, by device and inode */
} br_saved_reports;

/* Adds a file, or a folder's .json files, or if it has none its .csv files. No file is added
 * twice. Free the list even after a failure. */
bitroof_status br_read_reports(const char *path, br_saved_reports *list, br_error *error);
void br_free_reports(br_saved_reports *list);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(br_saved_reports, br_free_reports)

/* Fails if a report that was joined from several files has more keys than a table holds. */
bitroof_status br_check_joined_keys(const br_report *report, br_error *error);

#endif
