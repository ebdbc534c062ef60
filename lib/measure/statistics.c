#include "measure/statistics.h"

#include <math.h>
#include <stdlib.h>

static int compare_reals(const void *first, const void *second)
{
    const double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

void br_sort_reals(double *values, int64_t count)
{
    qsort(values, (size_t)count, sizeof *values, compare_reals);
}

void br_insert_sorted(double *sorted, int64_t count, double value)
{
    int64_t at = count;
    for (; at > 0 && sorted[at - 1] > value; at--)
        sorted[at] = sorted[at - 1];
    sorted[at] = value;
}

/* How many samples can be left out at each end. The number that fall below the true median is
 * binomial, and each tail may hold 2.5%. Its terms underflow for large counts, hence logarithms. */
static int64_t samples_outside(int64_t count)
{
    double log_term = -(double)count * M_LN2, tail = exp(log_term);
    int64_t outside = 0;
    for (;; outside++) {
        log_term += log((double)(count - outside) / (double)(outside + 1));
        tail += exp(log_term);
        if (tail > 0.025)
            return outside;
    }
}

br_estimate br_estimate_median(const double *sorted, int64_t count)
{
    const int64_t outside = samples_outside(count);
    return (br_estimate){.median = (sorted[(count - 1) / 2] + sorted[count / 2]) / 2,
                         .low = sorted[outside],
                         .high = sorted[count - 1 - outside]};
}
