/* bench linear: forward, backward and sync of one bf16 layer without a bias. A step is one layer,
 * and its variants are the ways to train it. */
#ifndef BR_BENCH_LINEAR_H
#define BR_BENCH_LINEAR_H

#include "bench/linear_check.h"
#include "bench/linear_variants.h"
#include "bench/sweep.h"
#include "catalog/shapes.h"

typedef struct br_linear_job {
    const br_layer *layers;
    const bitroof_linear_options *variants; /* the bf16 baseline comes first */
    br_linear_inputs inputs;                /* of the step under way */
} br_linear_job;

/* Its user is a br_linear_job. */
extern const br_workload br_linear_workload;

br_cost br_linear_cost(br_shape shape, bitroof_linear_recipe recipe);

bitroof_status br_bench_linear(br_run *run, const br_sweep_options *sweep_options,
                               const br_shape_options *shapes, const br_training_options *options);

#endif
