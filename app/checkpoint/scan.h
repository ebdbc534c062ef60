/* Passes over a tile's fp32 values on the host. */
#ifndef BR_CHECKPOINT_SCAN_H
#define BR_CHECKPOINT_SCAN_H

#include "private.h"

/* In the order of br_order_key, so a NaN or an infinity among the values becomes one of them. */
typedef struct br_extremes {
    float least, most;
} br_extremes;

void br_extend_extremes(const float *values, int64_t count, br_extremes *extremes);

/* The noise is finite exactly if all the values and all the decoded ones are. */
typedef struct br_distortion {
    double signal, noise; /* sums of squares */
    float max_error;
} br_distortion;

void br_add_distortion(const float *values, const float *decoded, int64_t count,
                       br_distortion *distortion);

/* The index of the first NaN or infinity, or `count`. */
int64_t br_find_non_finite(const float *values, int64_t count);

#endif
