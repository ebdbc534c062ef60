/* The GEMM workload: one shape, computed in several ways at once. */
#ifndef BR_BENCH_GEMM_H
#define BR_BENCH_GEMM_H

#include "bench/gemm_case.h"

typedef struct br_gemm_outcome {
    br_timing timing;
    double sqnr_db;
} br_gemm_outcome;

typedef struct br_gemm_group {
    br_shape shape;
    const br_gemm_case *cases;
    int count;
    const br_measure_options *options;
} br_gemm_group;

/* The memory that measuring the group takes on the device. */
int64_t br_gemm_bytes(const br_gemm_group *group);

/* Builds the inputs, checks each case, and times them interleaved. */
bitroof_status br_measure_gemms(const br_gemm_group *group, const br_random *random,
                                br_gemm_outcome *outcomes, br_error *error);

/* For a caller that times the cases among others: builds the inputs, and gives a candidate for each
 * case. The cases and `random` must outlive the job. Free it even after a failure. */
typedef struct br_gemm_job br_gemm_job;
bitroof_status br_build_gemms(const br_gemm_group *group, const br_random *random,
                              br_gemm_job **job, br_candidate *candidates, br_error *error);
void br_free_gemms(br_gemm_job *job);

#endif
