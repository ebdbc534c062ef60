/* The training linear's insides, which its benchmark and its tests see too. */
#ifndef BR_OPS_LINEAR_H
#define BR_OPS_LINEAR_H

#include "core/arena.h"
#include "core/backend.h"
#include "ops/recipe.h"

enum { BR_MAX_HISTORY = 65536 };

extern const char *const br_scaling_type_names[3], *const br_linear_tensor_names[BR_SCALERS];

static inline bool br_linear_is_mx(bitroof_linear_recipe recipe)
{
    return br_linear_recipes[recipe]->method == BR_SCALE_MX_RCEIL;
}

/* That of the recipe's quantized products. */
static inline br_arithmetic br_linear_arithmetic(bitroof_linear_recipe recipe)
{
    return br_linear_recipes[recipe]->arithmetic;
}

/* On the device. */
typedef struct br_linear_state {
    br_scaler scalers[BR_SCALERS];
    float step_amaxes[BR_SCALERS];
    float known_amax;
    float histories[];
} br_linear_state;

struct bitroof_linear {
    bitroof_context *context;
    bitroof_linear_options options;
    const br_recipe *recipe;
    br_linear_state *state;
    bool has_factor[BR_SCALERS]; /* the next cast needs no amax first */
    enum { BR_BETWEEN_STEPS, BR_AFTER_FORWARD, BR_AFTER_BACKWARD } phase;
    /* Of the open step. The turned x and w lie in `saved`, and the rest in the context's workspace.
     */
    bitroof_matrix operands[BR_SCALERS][BR_WAYS];
    br_reserve saved;
    /* NULL, or what is still to compute the tensor: its cast does that. For the layer workload. */
    const br_production *productions[BR_SCALERS];
};

/* The operand that `wide` becomes, with its codes and scales in the arena. */
bitroof_matrix br_place_operand(const br_recipe *recipe, int tensor, br_way way,
                                const bitroof_matrix *wide, br_arena *arena);

/* Room for a copy of an unquantized operand that lies across its summed axis, where copying it
 * first makes GEMM faster. Otherwise the operand itself. */
bitroof_matrix br_place_copy(const br_device_info *device, const bitroof_matrix *operand,
                             br_arena *arena);

/* The rule of every scale that the recipe chooses for the tensor. */
br_scale_rule br_linear_rule(const bitroof_linear_options *options, int tensor);

/* Fills operands[BR_STRAIGHT], and operands[BR_TURNED] if it has scales. */
bitroof_status br_cast_operands(bitroof_linear *layer, int tensor, const bitroof_matrix *wide,
                                bitroof_matrix operands[BR_WAYS], bool training);

/* GEMM multiplies by the reciprocal, so that must be finite too. */
static inline bool br_is_usable_scale(float scale)
{
    return scale > 0 && isfinite(scale) && isfinite(1 / scale);
}

bitroof_status br_check_layer(bitroof_context *context, const bitroof_linear *layer);

/* `name` is what the caller calls the extent. */
bitroof_status br_check_multiple(br_error *error, const br_recipe *recipe, const char *name,
                                 int64_t extent);

#endif
