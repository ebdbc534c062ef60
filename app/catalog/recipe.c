#include "catalog/recipe.h"

#include <inttypes.h>

const char *const br_mode_names[BR_MODE_COUNT] = {"inference", "training"};
const char *const br_arithmetic_names[BR_ARITHMETIC_COUNT] = {"fp32", "bf16", "fp8", "fp4", "int8"};

unsigned br_recipe_options(const br_recipe *recipe)
{
    return recipe->w->options & ~(recipe->static_tensor_scale ? BR_OPTION_TENSOR_SCALE : 0u);
}

br_scheme br_activation_scheme(const br_recipe *recipe, const br_scheme *w)
{
    const unsigned shared = recipe->x->options & recipe->w->options;
    br_scheme x = *recipe->x;
    if (shared & BR_OPTION_FP8)
        x.format = w->format;
    if (shared & BR_OPTION_MX_SCALE)
        x.mx_scale = w->mx_scale;
    if (shared & BR_OPTION_TENSOR_SCALE)
        x.has_tensor_scale = w->has_tensor_scale;
    if (shared & BR_OPTION_SWIZZLE)
        x.swizzled = w->swizzled;
    return x;
}

bitroof_status br_check_recipe_depth(const br_recipe *recipe, int64_t k, br_error *error)
{
    const int64_t block = br_recipe_block(recipe), most = br_recipe_max_depth(recipe);
    if (k % block)
        return br_invalid(error, "%s needs K to be a multiple of %" PRId64, recipe->name, block);
    if (k > most)
        return br_invalid(error, "%s needs K to be at most %" PRId64, recipe->name, most);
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
