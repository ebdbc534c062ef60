#ifndef BR_REPORT_ROWS_COMPARISON_H
#define BR_REPORT_ROWS_COMPARISON_H

#include "private.h"

/* `compare`: a workload in OLD and in NEW. */
BR_ROW(br_comparison_row, workload, device, isa, old_s, new_s, ratio, ratio_lo, ratio_hi, change,
       old_runs, new_runs, modelled, notes);

/* The `summary` of `compare`. */
BR_ROW(br_comparison_summary, conclusion, passed, threshold, mean_ratio, slower, faster, same,
       unclear, only_old, only_new, notes);

#endif
