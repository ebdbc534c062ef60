/* Checks a producer, or its gradient, against textbook formulas in double precision that share no
 * code with the kernels. */
#ifndef BR_BENCH_PRODUCER_CHECK_H
#define BR_BENCH_PRODUCER_CHECK_H

#include "private.h"

/* The view is dense, or all zeros. */
static inline bitroof_matrix br_matrix_of_view(br_view view)
{
    return bitroof_dense(view.data, view.format ? view.format->id : BITROOF_BF16, view.rows,
                         view.cols);
}

/* The views are dense, and on the context's device. Fails unless every output is finite, and
 * the sampled rows are right. `name` is the output's. */
bitroof_status br_check_production(bitroof_context *context, const char *name,
                                   const br_production *job);

#endif
