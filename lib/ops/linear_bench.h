/* What a benchmark needs of the training linear, beyond its public API. */
#ifndef BR_OPS_LINEAR_BENCH_H
#define BR_OPS_LINEAR_BENCH_H

#include "core/error.h"
#include "ops/recipe.h"

enum { BR_MAX_HISTORY = 65536 };

extern const char *const br_scaling_type_names[3];

static inline bool br_linear_is_mx(bitroof_linear_recipe recipe)
{
    return br_linear_recipes[recipe]->method == BR_SCALE_MX_RCEIL;
}

/* GEMM multiplies by the reciprocal, so that must be finite too. */
static inline bool br_is_usable_scale(float scale)
{
    return scale > 0 && isfinite(scale) && isfinite(1 / scale);
}

/* The rule of every scale that the recipe chooses for the tensor. */
br_scale_rule br_linear_rule(const bitroof_linear_options *options, int tensor);

/* `name` is what the caller calls the extent. */
bitroof_status br_check_multiple(br_error *error, const br_recipe *recipe, const char *name,
                                 int64_t extent);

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

#endif
