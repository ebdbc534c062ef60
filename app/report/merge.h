/* `bitroof report`: several result files as one report. */
#ifndef BR_REPORT_MERGE_H
#define BR_REPORT_MERGE_H

#include "report/run.h"

/* `paths` ends with NULL. The shards of a sweep become one part, in the sweep's order, and any
 * other file is a part of its own. With several parts, each row's `origin` is the path of its
 * part's first file. A part's first source has what it lacks in `gaps`. */
bitroof_status br_merge_files(br_run *run, const char *const *paths);

#endif
