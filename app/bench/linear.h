/* The training workload: forward, backward and sync of one bf16 layer without a bias, for one shape
 * and in several ways at once. */
#ifndef BR_BENCH_LINEAR_H
#define BR_BENCH_LINEAR_H

#include "bench/linear_check.h"
#include "bench/linear_parts.h"
#include "catalog/shape.h"
#include "private.h"

typedef struct br_linear_case {
    bitroof_context *context; /* all cases' contexts are on one device */
    bitroof_linear_options options;
    br_cache_mode cache;
} br_linear_case;

typedef struct br_linear_outcome {
    br_timing timing;
    double part_s[BR_STEP_PART_COUNT];
    double sqnr_db[BR_LINEAR_PRODUCTS];
} br_linear_outcome;

typedef struct br_linear_group {
    br_shape shape;
    const br_linear_case *cases;
    int count;
    const br_measure_options *options;
} br_linear_group;

/* "bf16" for the baseline, and otherwise the recipe's. */
const char *br_linear_kernel_name(const bitroof_linear_options *options);

br_cost br_linear_cost(br_shape shape, const br_linear_case *linear);

/* The codes that a layer keeps for its backward pass. */
int64_t br_linear_saved_bytes(br_shape shape, const br_linear_case *linear);

/* A forward pass that keeps those codes in the caller's memory. */
bitroof_status br_forward_lending(bitroof_linear *layer, br_reserve saved, const bitroof_matrix *x,
                                  const bitroof_matrix *w, const bitroof_matrix *y);

/* The larger of what the forward pass and the backward pass take. */
int64_t br_linear_workspace_bytes(br_shape shape, const br_linear_case *linear);

/* The memory that measuring the group takes on the device. */
int64_t br_linear_bytes(const br_linear_group *group);

/* Builds the inputs, checks each case, and times the steps and then their parts, interleaved. */
bitroof_status br_measure_linears(const br_linear_group *group, const br_random *random,
                                  br_linear_outcome *outcomes, br_error *error);

#endif
