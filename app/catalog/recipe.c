#include "catalog/recipe.h"

#include "core/product.h"

#include <inttypes.h>

static const br_scheme fp32 = {.name = "fp32", .format = BITROOF_FP32};
static const br_scheme bf16 = {.name = "bf16", .format = BITROOF_BF16};
static const br_scheme fp8_1x128 = {"fp8-blockwise",         BITROOF_E4M3FN, BITROOF_FP32, 1, 128,
                                    .options = BR_OPTION_FP8};

#define SCHEME(name) &br_schemes[BR_SCHEME_##name]
#define INFERENCE .has_mode = {[BR_INFERENCE] = true}
#define TRAINING(as) .has_mode = {[BR_TRAINING] = true}, .trains_as = BITROOF_LINEAR_##as
#define BOTH_MODES(as) .has_mode = {true, true}, .trains_as = BITROOF_LINEAR_##as

/* clang-format off */
const br_recipe br_recipes[BR_RECIPE_COUNT] = {
    /*                   x                       w                       y */
    {"fp32",             &fp32,                  &fp32,                  BITROOF_FP32, .arithmetic = BR_ARITHMETIC_FP32, BOTH_MODES(UNQUANTIZED)},
    {"bf16",             &bf16,                  &bf16,                  BITROOF_BF16, .arithmetic = BR_ARITHMETIC_BF16, BOTH_MODES(UNQUANTIZED)},
    {"tensorwise",       SCHEME(FP8_TENSORWISE), SCHEME(FP8_TENSORWISE), BITROOF_BF16, .arithmetic = BR_ARITHMETIC_FP8, BOTH_MODES(TENSORWISE)},
    {"rowwise",          SCHEME(FP8_ROWWISE),    SCHEME(FP8_ROWWISE),    BITROOF_BF16, .arithmetic = BR_ARITHMETIC_FP8, BOTH_MODES(ROWWISE)},
    {"blockwise",        &fp8_1x128,             SCHEME(FP8_BLOCKWISE),  BITROOF_BF16, .arithmetic = BR_ARITHMETIC_FP8, BOTH_MODES(BLOCKWISE)},
    {"mxfp8",            SCHEME(MXFP8),          SCHEME(MXFP8),          BITROOF_BF16, .arithmetic = BR_ARITHMETIC_FP8, BOTH_MODES(MXFP8)},
    {"mxfp4",            SCHEME(MXFP4),          SCHEME(MXFP4),          BITROOF_BF16, .arithmetic = BR_ARITHMETIC_FP4, BOTH_MODES(MXFP4)},
    {"nvfp4",            SCHEME(NVFP4),          SCHEME(NVFP4),          BITROOF_BF16, .arithmetic = BR_ARITHMETIC_FP4, INFERENCE},
    {"nvfp4_static",     SCHEME(NVFP4),          SCHEME(NVFP4),          BITROOF_BF16, .arithmetic = BR_ARITHMETIC_FP4, INFERENCE,
     .static_tensor_scale = true},
    {"int8",             SCHEME(INT8_ROWWISE),   SCHEME(INT8_ROWWISE),   BITROOF_BF16, .arithmetic = BR_ARITHMETIC_INT8, INFERENCE},
    {"fp8_weight_only",  &bf16,                  SCHEME(FP8_ROWWISE),    BITROOF_BF16, .arithmetic = BR_ARITHMETIC_BF16, INFERENCE},
    {"int8_weight_only", &bf16,                  SCHEME(INT8_ROWWISE),   BITROOF_BF16, .arithmetic = BR_ARITHMETIC_BF16, INFERENCE},
    {"rowwise_with_gw_hp", SCHEME(FP8_ROWWISE),  SCHEME(FP8_ROWWISE),    BITROOF_BF16, .arithmetic = BR_ARITHMETIC_FP8, TRAINING(ROWWISE_WITH_GW_HP),
     .wide_weight_gradient = true},
    {"tensorwise_delayed", SCHEME(FP8_TENSORWISE), SCHEME(FP8_TENSORWISE), BITROOF_BF16, .arithmetic = BR_ARITHMETIC_FP8, TRAINING(TENSORWISE),
     .static_tensor_scale = true},
};
/* clang-format on */

const char *const br_arithmetic_names[BR_ARITHMETIC_COUNT] = {"fp32", "bf16", "fp8", "fp4", "int8"};

unsigned br_recipe_options(const br_recipe *recipe)
{
    return recipe->w->options & ~(recipe->static_tensor_scale ? BR_OPTION_TENSOR_SCALE : 0u);
}

br_scheme br_activation_scheme(const br_recipe *recipe, const br_scheme *w)
{
    br_scheme x = recipe->x->scale_format ? *w : *recipe->x;
    x.block_rows = recipe->x->block_rows;
    return x;
}

bitroof_status br_check_recipe_depth(const br_recipe *recipe, int64_t k, br_error *error)
{
    const int64_t block = recipe->w->block_cols;
    if (block != BITROOF_WHOLE_AXIS && k % block)
        return br_invalid(error, "%s needs K to be a multiple of %" PRId64, recipe->name, block);
    if (recipe->arithmetic == BR_ARITHMETIC_INT8 && k > BR_MAX_INT8_DEPTH)
        return br_invalid(error, "%s needs K to be at most %d", recipe->name, BR_MAX_INT8_DEPTH);
    return BITROOF_OK;
}

bitroof_status br_check_recipe_device(const br_recipe *recipe, const br_device_info *device,
                                      br_error *error)
{
    if (device->units[recipe->arithmetic].instruction)
        return BITROOF_OK;
    return br_fail(error, BITROOF_UNSUPPORTED, "%s needs %s arithmetic, which %s lacks",
                   recipe->name, br_arithmetic_names[recipe->arithmetic], device->name);
}
