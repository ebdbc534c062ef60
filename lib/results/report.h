/* What a command found, and its forms for other programs. docs/keys.md lists the keys. */
#ifndef BR_RESULTS_REPORT_H
#define BR_RESULTS_REPORT_H

#include "results/table.h"

#include <stdio.h>

enum { BR_SCHEMA = 1 };

typedef struct br_report {
    char *const *command; /* ends with NULL */
    const char *title;
    br_table machine; /* one row */
    br_table results;
    bool incomplete; /* the run ended early, so rows are missing */

    /* The rest may be empty. */
    br_table summary;  /* a model's totals */
    br_table ceilings; /* each device's bandwidth and peaks, for a roofline chart */
    br_table sweep;    /* one row: which share of which sweep this is */
    br_table sources;  /* the result files that it was made from */
    br_table caveats;  /* in `text`, what a reader must know about the results as a whole */

    /* What a page shows where scripts are blocked. Either may be NULL. */
    const char *conclusion, *text;
} br_report;

/* Numbers follow the thread's locale, so a caller in another program sets the "C" one first. */
typedef void br_writer(FILE *stream, const br_report *report);

br_writer br_write_json, br_write_csv;

/* CSV has only rows, so each repeats these facts about the whole file, where they apply. */
#define BR_COMPLETE_COLUMN "complete"
#define BR_SHARD_COLUMN "shard"
#define BR_CAVEATS_COLUMN "caveats"
#define BR_CAVEAT_SEPARATOR " | "

/* False if the report has it already. */
bool br_add_caveat(br_report *report, const char *text);

static inline const char *br_caveat_at(const br_report *report, int64_t index)
{
    return br_get_text(&report->caveats, index, "text");
}

/* Anything but text, which each format quotes in its own way. `null` is a short word. */
void br_write_plain_cell(FILE *stream, const br_cell *cell, const char *null);

static inline void br_free_report(br_report *report)
{
    br_free_table(&report->machine);
    br_free_table(&report->results);
    br_free_table(&report->summary);
    br_free_table(&report->ceilings);
    br_free_table(&report->sweep);
    br_free_table(&report->sources);
    br_free_table(&report->caveats);
}

#endif
