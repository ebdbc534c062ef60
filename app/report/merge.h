/* Several result files as one report. */
#ifndef BR_REPORT_MERGE_H
#define BR_REPORT_MERGE_H

#include "report/import.h"

/* The shards of a sweep become one part, in the sweep's order, and any other file is a part of its
 * own. With several parts, each row's `origin` is the path of its part's first file. A part's first
 * source has what it lacks in `gaps`. */
bitroof_status br_merge_reports(const br_saved_reports *files, br_report *merged, br_error *error);

#endif
