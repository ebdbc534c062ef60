/* Where a training step's time goes. Each operation is timed in its place in a real step, so it
 * finds the caches as the one before it left them. */
#ifndef BR_MEASURE_PARTS_H
#define BR_MEASURE_PARTS_H

#include "measure/harness.h"

typedef enum br_step_part {
    BR_STEP_GEMM,
    BR_STEP_CAST, /* and the neighbours, which casts may join */
    BR_STEP_AMAX,
    BR_STEP_SYNC,
    BR_STEP_PART_COUNT
} br_step_part;

typedef struct br_step_parts {
    double seconds[BR_STEP_PART_COUNT]; /* each a median over several steps */
} br_step_parts;

/* Of the time limit, on top of it. */
#define BR_PARTS_SHARE 0.3

/* For candidates that br_measure has checked and timed. It needs the same memory. */
bitroof_status br_measure_parts(const br_candidate *candidates, const br_timing *timings, int count,
                                const br_measure_options *options, br_step_parts *parts,
                                br_error *error);

#endif
