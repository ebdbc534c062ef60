/* A recipe says how a linear layer's operands are stored and scaled. The roofline and the GEMM
 * workload both work from this one description. */
#ifndef BR_CATALOG_RECIPE_H
#define BR_CATALOG_RECIPE_H

#include "catalog/scheme.h"
#include "private.h"

#include <bitroof/linear.h>

typedef enum br_mode { BR_INFERENCE, BR_TRAINING, BR_MODE_COUNT } br_mode;

typedef struct br_recipe {
    const char *name;
    const br_scheme *x, *w; /* with their default options. A wide operand has no scale format */
    bitroof_format out_format;
    br_arithmetic arithmetic;
    bitroof_linear_recipe trains_as;
    bool has_mode[BR_MODE_COUNT];
    bool wide_weight_gradient; /* training computes dw in bf16 */
    /* x's scale is known ahead of time, which saves its cast a pass. In training that holds for
     * w and dy too, whose scales come from earlier steps. */
    bool static_tensor_scale;
} br_recipe;

/* The baselines come first, and what is for training only comes last. */
enum {
    BR_RECIPE_FP32,
    BR_RECIPE_BF16,
    BR_FIRST_QUANTIZED_RECIPE,
    BR_RECIPE_TENSORWISE = BR_FIRST_QUANTIZED_RECIPE,
    BR_RECIPE_ROWWISE,
    BR_RECIPE_BLOCKWISE,
    BR_RECIPE_MXFP8,
    BR_RECIPE_MXFP4,
    BR_RECIPE_NVFP4,
    BR_RECIPE_NVFP4_STATIC,
    BR_RECIPE_INT8,
    BR_RECIPE_FP8_WEIGHT_ONLY,
    BR_RECIPE_INT8_WEIGHT_ONLY,
    BR_INFERENCE_RECIPE_COUNT,
    BR_RECIPE_ROWWISE_WITH_GW_HP = BR_INFERENCE_RECIPE_COUNT,
    BR_RECIPE_TENSORWISE_DELAYED,
    BR_RECIPE_COUNT
};
extern const br_recipe br_recipes[BR_RECIPE_COUNT];

/* The format options that the recipe takes. They are chosen for w, and x follows. */
unsigned br_recipe_options(const br_recipe *recipe);
br_scheme br_activation_scheme(const br_recipe *recipe, const br_scheme *w);

/* Fails with "<recipe> needs ..." for a K that it cannot take, or a device that cannot run it. */
bitroof_status br_check_recipe_depth(const br_recipe *recipe, int64_t k, br_error *error);
bitroof_status br_check_recipe_device(const br_recipe *recipe, const br_device_info *device,
                                      br_error *error);

extern const char *const br_arithmetic_names[BR_ARITHMETIC_COUNT];

#endif
