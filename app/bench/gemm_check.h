/* Checks a product against sums in double precision that share no code with the kernels. */
#ifndef BR_BENCH_GEMM_CHECK_H
#define BR_BENCH_GEMM_CHECK_H

#include "bench/random.h"

/* The random tensors that x, w and the bias were rounded from. */
enum { BR_TENSOR_X, BR_TENSOR_W, BR_TENSOR_BIAS };

/* Dense matrices on the context's device. */
typedef struct br_gemm_matrices {
    bitroof_matrix x, w, y;
    bitroof_matrix bias; /* its data is NULL where there is none */
} br_gemm_matrices;

/* Fails unless every element of y is finite, the sampled rows of x and w are the random tensors
 * rounded, and y is their product there. Gives y's signal-to-noise ratio against the product of
 * the tensors before they were rounded. A sum_error of 0 asks for exact sums, which only the
 * scales, the bias and y's format round. */
bitroof_status br_check_gemm(bitroof_context *context, const br_gemm_matrices *matrices,
                             const br_random *random, double sum_error, double *sqnr_db);

#endif
