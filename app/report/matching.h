/* Pairs the rows of two sets of runs, and judges each pair. */
#ifndef BR_REPORT_MATCHING_H
#define BR_REPORT_MATCHING_H

#include "report/import.h"
#include "report/ratio.h"

enum { BR_OLD, BR_NEW, BR_SIDES };

/* Adds a br_comparison_row for each workload that has a time: the pairs in NEW's order, then the
 * rest. */
void br_match_runs(const br_saved_reports files[BR_SIDES], double threshold, br_table *results);

#endif
