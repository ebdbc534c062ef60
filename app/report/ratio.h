/* How two sets of runs of one workload differ, given how much runs scatter. docs/reports.md has the
 * method. */
#ifndef BR_REPORT_RATIO_H
#define BR_REPORT_RATIO_H

#include "private.h"

/* With fewer runs on both sides together, part of the scatter is assumed. */
enum { BR_RUNS_FOR_SCATTER = 10 };
#define BR_ASSUMED_SCATTER 0.025

typedef struct br_runs {
    double *times_s; /* positive */
    int64_t count;
    double own_variance; /* of a time's logarithm, as the runs' own intervals have it */
} br_runs;

typedef enum br_change {
    BR_SLOWER,
    BR_FASTER,
    BR_SAME,
    BR_UNSURE,
    BR_ONLY_OLD,
    BR_ONLY_NEW,
    BR_CHANGE_COUNT
} br_change;

extern const char *const br_change_names[BR_CHANGE_COUNT];

typedef struct br_ratio {
    double old_s, new_s;
    double low, high; /* a 95% interval of new_s / old_s */
    double chance;    /* that equal code would differ this much */
    int set_aside;    /* runs that something else disturbed */
    br_change change;
} br_ratio;

br_ratio br_estimate_ratio(br_runs old_runs, br_runs new_runs);

/* Of figures that have no noise. */
br_ratio br_exact_ratio(double old_s, double new_s);

typedef struct br_run_pair {
    br_runs old_runs, new_runs;
} br_run_pair;

/* A busy machine slows all rows of a run together, which hides a change in one. So each row is also
 * compared with the other rows of the same runs, which lowers the chance of each ratio that this
 * makes clearer. A row takes part if it has every run, in the same order as the others. */
void br_find_standouts(const br_run_pair *rows, br_ratio *ratios, int64_t count);

/* Sets each one's change. `threshold` is 0.1 for 10%. */
void br_judge_ratios(br_ratio *ratios, int64_t count, double threshold);

#endif
