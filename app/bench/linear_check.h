/* Checks a training step. Sampled operands are quantized anew from the seed with the scalar codecs,
 * and multiplied in double precision, so nothing is taken from the layer but its results. */
#ifndef BR_BENCH_LINEAR_CHECK_H
#define BR_BENCH_LINEAR_CHECK_H

#include "bench/random.h"
#include "catalog/shape.h"

enum { BR_LINEAR_PRODUCTS = 3 }; /* y, dx and dw */

/* x, w and dy are the seed's tensors 0, 1 and 2, rounded to bf16. */
typedef struct br_linear_inputs {
    br_shape shape;
    const br_random *random;
    float amax[BR_SCALERS]; /* 0 until a check needs it */
} br_linear_inputs;

/* The results are dense and bf16, and a delayed layer has seen no other inputs. Gives each result's
 * signal-to-noise ratio against the product of the tensors before they were rounded. */
bitroof_status br_check_linear(bitroof_context *context, const bitroof_linear_options *options,
                               br_linear_inputs *inputs, void *const results[BR_LINEAR_PRODUCTS],
                               double sqnr_db[BR_LINEAR_PRODUCTS]);

#endif
