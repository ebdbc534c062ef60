/* Choosing a recipe, and what it can run on. The recipes are in lib/ops/recipes.def. */
#ifndef BR_CATALOG_RECIPE_H
#define BR_CATALOG_RECIPE_H

#include "catalog/formats.h"
#include "io/names.h"

/* The recipes that a flag chooses among, as initializers of a br_names. The quantized ones are
 * counted from BR_FIRST_QUANTIZED_RECIPE, and a layer's index is its bitroof_linear_recipe. */
#define BR_SERVING_RECIPES BR_NAMES_FROM(br_recipes, BR_INFERENCE_RECIPE_COUNT)
#define BR_QUANTIZED_RECIPES                                                                       \
    BR_NAMES_FROM(br_recipes + BR_FIRST_QUANTIZED_RECIPE,                                          \
                  BR_RECIPE_COUNT - BR_FIRST_QUANTIZED_RECIPE)
#define BR_QUANTIZED_LAYERS BR_NAMES_FROM(br_linear_recipes, BITROOF_LINEAR_UNQUANTIZED)

/* The format options that the recipe takes. They are chosen for w, and x follows in those
 * that its own format takes. */
unsigned br_recipe_options(const br_recipe *recipe);
br_scheme br_activation_scheme(const br_recipe *recipe, const br_scheme *w);

/* Fails with "<recipe> needs ..." for a K that it cannot take, or a device that cannot run it. */
bitroof_status br_check_recipe_depth(const br_recipe *recipe, int64_t k, br_error *error);
bitroof_status br_check_recipe_device(const br_recipe *recipe, const br_device_info *device,
                                      br_error *error);

extern const char *const br_mode_names[BR_MODE_COUNT];
extern const char *const br_arithmetic_names[BR_ARITHMETIC_COUNT];

#endif
