/* Pairs the rows of two sets of runs, and judges each pair. */
#ifndef BR_REPORT_MATCHING_H
#define BR_REPORT_MATCHING_H

#include "report/import.h"
#include "report/ratio.h"

/* After the changes of br_change. */
enum { BR_ONLY_OLD = BR_CHANGE_COUNT, BR_ONLY_NEW, BR_OUTCOME_COUNT };
extern const char *const br_outcome_names[BR_OUTCOME_COUNT];

enum { BR_OLD, BR_NEW, BR_SIDES };

/* Adds a row for each workload that has a time: the pairs in NEW's order, then the rest. */
bitroof_status br_match_runs(const br_saved_reports files[BR_SIDES], double threshold,
                             br_table *results, br_error *error);

#endif
