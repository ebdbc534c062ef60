/* The constants that come with bitroof, and who borrows which. */
#ifndef BR_PREDICT_FITTED_H
#define BR_PREDICT_FITTED_H

#include "predict/expected.h"

typedef struct br_preset_constants {
    const char *device;
    br_constants constants;
} br_preset_constants;

/* Ends with a NULL device. scripts/accuracy.py writes it. */
extern const br_preset_constants br_fitted_presets[];

/* Its fit's or its preset's. Another GPU is taken to have as many as its relative. */
int br_processors_of(const br_device *device);

/* Where a fit starts from: the fit's set that is most like the recipe, and the bf16 set that the
 * device has or borrows from timings of inference. */
const br_constants *br_nearest_constants(const br_fit *fit, const br_recipe *recipe, br_mode mode);
br_constants br_inference_bf16(const br_device *device);

/* With the band of `low` as it stands. */
br_expected_model br_model_of_constants(const br_device *device, const br_recipe *recipe,
                                        br_mode mode, const br_constants *bf16,
                                        const br_constants *low);

/* A fit's shares are of the roofs. This keeps its times where the roofs are measured anew. */
void br_restate_fit(br_fit *fit, const br_roofs *from, const br_roofs *to);

#endif
