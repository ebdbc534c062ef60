/* A busy machine slows all rows of a run together, which hides a change in one. So each row is also
 * compared with the other rows of the same runs. */
#ifndef BR_REPORT_STANDOUT_H
#define BR_REPORT_STANDOUT_H

#include "report/ratio.h"

typedef struct br_run_pair {
    br_runs old_runs, new_runs;
} br_run_pair;

/* Lowers the chance of each ratio that this makes clearer. A row takes part if it has every run,
 * in the same order as the others. False without memory. */
bool br_find_standouts(const br_run_pair *rows, br_ratio *ratios, int64_t count);

#endif
