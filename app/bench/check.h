/* What the workloads' checks share. */
#ifndef BR_BENCH_CHECK_H
#define BR_BENCH_CHECK_H

#include "private.h"

/* Waits for the amax of a wide matrix. An output starts as NaN, which its amax keeps. */
bitroof_status br_fetch_amax(bitroof_context *context, const bitroof_matrix *matrix, float *amax);

/* Fails unless every element is finite. The rows are contiguous. */
bitroof_status br_check_written(bitroof_context *context, const char *name, const br_view *result);

/* Sample `index` of `samples` among `count` things, spread evenly from the first to the last. */
static inline int64_t br_even_sample(int64_t index, int64_t samples, int64_t count)
{
    return index * (count - 1) / br_max(samples - 1, 1);
}

/* Puts "<kernel> on <isa> is wrong" before the message of a wrong result. */
__attribute__((format(printf, 3, 4))) bitroof_status
br_blame_kernel(bitroof_context *context, bitroof_status status, const char *format, ...);

#endif
