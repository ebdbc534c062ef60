/* What the training linear accepts, and how it scales. Its benchmark follows the same rules. */
#ifndef BR_OPS_LINEAR_RULES_H
#define BR_OPS_LINEAR_RULES_H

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

#endif
