/* What the workloads' checks share. */
#ifndef BR_BENCH_CHECK_H
#define BR_BENCH_CHECK_H

#include "private.h"

/* Fails the check, with a message as for printf. */
#define br_wrong_result(context, ...)                                                              \
    br_fail(br_error_of(context), BITROOF_WRONG_RESULT, __VA_ARGS__)

/* An output starts as NaN, so this finds an element that no kernel wrote, sampled or not. An
 * infinity fails too, unless the result `may_overflow`. */
bitroof_status br_check_written(bitroof_context *context, const char *name,
                                const bitroof_matrix *result, bool may_overflow);

/* Of an array on the host. */
static inline float br_value_at(const br_format *format, const void *data, int64_t index)
{
    return br_decode(format, br_load_code(format, data, index));
}

/* Sums of squares, for a signal-to-noise ratio. */
typedef struct br_power {
    double signal, noise;
} br_power;

static inline void br_add_power(br_power *power, double exact, double actual)
{
    power->signal += exact * exact;
    power->noise += (actual - exact) * (actual - exact);
}

static inline double br_sqnr_db_of(br_power power)
{
    return 10 * log10(power.signal / power.noise);
}

/* Sample `index` of `samples` among `count` things, spread evenly from the first to the last. */
static inline int64_t br_even_sample(int64_t index, int64_t samples, int64_t count)
{
    return index * (count - 1) / br_max(samples - 1, 1);
}

/* Puts "<kernel> on <isa> is wrong" before the message of a wrong result. */
__attribute__((format(printf, 3, 4))) bitroof_status
br_blame_kernel(bitroof_context *context, bitroof_status status, const char *format, ...);

#endif
