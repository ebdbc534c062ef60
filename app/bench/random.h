/* Seeded N(0, 1) inputs. Any element can be computed on its own, so a check needs no copy of them.
 */
#ifndef BR_BENCH_RANDOM_H
#define BR_BENCH_RANDOM_H

#include "private.h"

/* Elements are drawn from this many normal variates, which is ten times faster than fresh ones. */
enum { BR_VARIATES = 1 << 16 };

/* Changes what one of the first few tensors holds, for inputs and checks alike. */
typedef struct br_tensor_override {
    const uint16_t *values; /* in bf16, on the host: the tensor was computed, not drawn */
    int halvings;           /* of each variate */
} br_tensor_override;

typedef struct br_random {
    uint64_t seed;
    br_tensor_override overrides[3];
    float variates[BR_VARIATES];
} br_random;

void br_seed_random(br_random *random, uint64_t seed);

/* Elements first to first + count - 1 of one of the seed's independent tensors. */
void br_random_values(const br_random *random, int tensor, int64_t first, int64_t count,
                      float *values);

/* Fills device memory with the tensor's first `count` elements, rounded to a wide format. */
bitroof_status br_fill_random(bitroof_context *context, const br_random *random, int tensor,
                              void *data, bitroof_format format, int64_t count);

#endif
