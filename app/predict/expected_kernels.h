/* The expected time of one kernel. */
#ifndef BR_PREDICT_EXPECTED_KERNELS_H
#define BR_PREDICT_EXPECTED_KERNELS_H

#include "predict/expected.h"

/* An index of br_kernel_most_rows. */
static inline int br_kernel_for(int64_t rows)
{
    int kernel = 0;
    while (rows > br_kernel_most_rows[kernel])
        kernel++;
    return kernel;
}

/* One GEMM's share of a kernel that runs `group` of them. Also adds that time to the entry of
 * `limited_s` that limits it. */
double br_expect_gemm_s(const br_side_model *side, br_shape shape, double group, double *limited_s);

/* A matrix, and how many like it each kernel passes over. */
typedef struct br_passed {
    double rows, cols, group;
} br_passed;

/* Its share of a pass that moves `bytes` for each element. One that joins another kernel has no
 * launch of its own. */
double br_expect_pass_s(const br_side_model *side, br_passed matrix, double bytes, bool joins);

#endif
