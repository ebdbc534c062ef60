/* What the benchmarks need of the training linear and of embedding tables, beyond the public API.
 */
#ifndef BR_OPS_BENCH_H
#define BR_OPS_BENCH_H

#include "ops/linear_rules.h"

/* What one step on bf16 tensors allocates. */
typedef struct br_linear_memory {
    int64_t saved_bytes;     /* the codes that the layer keeps for its backward pass */
    int64_t workspace_bytes; /* the other codes. All layers of a context share these */
} br_linear_memory;

br_linear_memory br_linear_memory_of(const bitroof_context *context, bitroof_linear_recipe recipe,
                                     int64_t m, int64_t k, int64_t n);

/* A forward pass that keeps the saved codes in the caller's memory, so that they can rotate. */
bitroof_status br_forward_lending(bitroof_linear *layer, void *saved, int64_t saved_bytes,
                                  const bitroof_matrix *x, const bitroof_matrix *w,
                                  const bitroof_matrix *y);

/* The tensor is not computed yet, and the layer's cast of it does that too. */
void br_defer_production(bitroof_linear *layer, int tensor, const br_production *production);

/* A neighbour's backward pass, which the public API lacks. The production is not validated. */
bitroof_status br_produce_gradient(bitroof_context *context, const br_production *production);

void br_release_workspace(bitroof_context *context);

/* The roof of a lookup: reads every row that the request names, and does nothing else. `variant`
 * is below the device's probe_variants, and the fastest one counts. */
bitroof_status br_tables_gather(bitroof_context *context, bitroof_tables *tables,
                                const bitroof_request *request, int variant);

/* About how much device memory a backward pass keeps for sorting, when the table with the most
 * lookups has `most_in_one_table` of them. */
int64_t br_tables_backward_bytes(const bitroof_context *context, int64_t lookups,
                                 int64_t most_in_one_table);

#endif
