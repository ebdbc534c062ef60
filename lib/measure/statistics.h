/* The median of a set of timings, and how well it is known. */
#ifndef BR_MEASURE_STATISTICS_H
#define BR_MEASURE_STATISTICS_H

#include "core/common.h"

/* With fewer samples, even their whole range covers the median less than 95% of the time. */
enum { BR_SAMPLES_FOR_INTERVAL = 6 };

typedef struct br_estimate {
    double median, low, high;
} br_estimate;

void br_sort_reals(double *values, int64_t count);

/* `sorted` holds `count` values and has room for one more. */
void br_insert_sorted(double *sorted, int64_t count, double value);

/* The interval is a pair of order statistics, so it assumes nothing about the distribution. */
br_estimate br_estimate_median(const double *sorted, int64_t count);

#endif
