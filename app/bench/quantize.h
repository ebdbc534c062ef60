/* The quantize and dequantize workloads: one matrix, into or out of several formats. */
#ifndef BR_BENCH_QUANTIZE_H
#define BR_BENCH_QUANTIZE_H

#include "bench/quantize_check.h"
#include "bench/random.h"
#include "private.h"

typedef struct br_quantize_case {
    bitroof_context *context; /* all cases' contexts are on one device */
    const br_scheme *scheme;
    br_cache_mode cache;
} br_quantize_case;

typedef struct br_quantize_group {
    br_round_trip trip;
    const void *values; /* the user's, on the host, or NULL for random ones */
    const br_quantize_case *cases;
    int count;
    const br_measure_options *options;
} br_quantize_group;

typedef struct br_quantize_outcome {
    br_timing timing;
    double sqnr_db; /* of the round trip */
} br_quantize_outcome;

br_cost br_quantize_cost(const br_round_trip *trip, const br_scheme *scheme);

/* The memory that measuring the group takes. */
int64_t br_quantize_bytes(const br_quantize_group *group);

/* Builds the inputs, checks each case, and times them interleaved. */
bitroof_status br_measure_quantize(const br_quantize_group *group, const br_random *random,
                                   br_quantize_outcome *outcomes, br_error *error);

#endif
