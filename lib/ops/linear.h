/* The training linear's insides, which its benchmark and its tests see too. */
#ifndef BR_OPS_LINEAR_H
#define BR_OPS_LINEAR_H

#include "core/arena.h"
#include "core/backend.h"

#include <bitroof/linear.h>

/* Each tensor is an operand twice, and both times runs along the summed axis: as it lies, and
 * turned, which is transposed.
 *
 *   y = x * w        dx = dy * turned w        dw = turned dy * turned x */
typedef enum br_way { BR_STRAIGHT, BR_TURNED, BR_WAYS } br_way;

typedef enum br_granularity {
    BR_WIDE,
    BR_PER_TENSOR,
    BR_PER_ROW,
    BR_PER_1X128,
    BR_PER_128X128,
    BR_PER_1X32
} br_granularity;

/* In rows and columns of the operand; BITROOF_WHOLE_AXIS or a power of two. */
extern const int64_t br_granularity_blocks[][2];

typedef struct br_linear_recipe {
    const char *name;
    bitroof_format formats[BR_SCALERS];
    br_scale_method method;
    int64_t multiple; /* that M, K and N must be */
    br_granularity operands[BR_SCALERS][BR_WAYS];
} br_linear_recipe;

enum { BR_LINEAR_RECIPE_COUNT = BITROOF_LINEAR_UNQUANTIZED + 1, BR_MAX_HISTORY = 65536 };

extern const br_linear_recipe br_linear_recipes[BR_LINEAR_RECIPE_COUNT];
extern const char *const br_scaling_type_names[3], *const br_linear_tensor_names[BR_SCALERS];

static inline bool br_linear_is_mx(bitroof_linear_recipe recipe)
{
    return br_linear_recipes[recipe].method == BR_SCALE_MX_RCEIL;
}

/* That of the recipe's quantized products. */
static inline br_arithmetic br_linear_arithmetic(bitroof_linear_recipe recipe)
{
    return recipe == BITROOF_LINEAR_UNQUANTIZED ? BR_ARITHMETIC_BF16
           : recipe == BITROOF_LINEAR_MXFP4     ? BR_ARITHMETIC_FP4
                                                : BR_ARITHMETIC_FP8;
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
    const br_linear_recipe *recipe;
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
bitroof_matrix br_place_operand(const br_linear_recipe *recipe, int tensor, br_way way,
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
bitroof_status br_check_multiple(br_error *error, const br_linear_recipe *recipe, const char *name,
                                 int64_t extent);

#endif
