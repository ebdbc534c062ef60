/* Reads back what export.c and html.c wrote. */
#ifndef BR_REPORT_IMPORT_H
#define BR_REPORT_IMPORT_H

#include "io/folder.h"
#include "private.h"

#include <glib.h>

/* From JSON, CSV or a page. The report has no command and no title of its own: `sources` has them,
 * with the path and the machine. Messages start with the path. Free it even after a failure. */
bitroof_status br_read_report(const char *path, br_report *report, br_error *error);

/* Where a sweep keeps its rows, as JSON, while `path` still holds those of an earlier run. */
char *br_unfinished_path(const char *path);

#define BR_OUTDATED_CAVEAT "%s holds an earlier run, and the unfinished one since is in %s"

typedef struct br_saved_report {
    char *path;
    char *unfinished; /* where a later run into the same file has got to, or NULL */
    br_report report;
} br_saved_report;

typedef struct br_saved_reports {
    br_saved_report *items;
    int64_t count, capacity;
    struct json_t *seen; /* a set of the files, by device and inode */
} br_saved_reports;

/* Adds a file, or a folder's .json files, or if it has none its .csv files. No file is added
 * twice. Free the list even after a failure. */
bitroof_status br_read_reports(const char *path, br_saved_reports *list, br_error *error);
void br_free_reports(br_saved_reports *list);

#endif
