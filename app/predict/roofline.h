/* torchao's roofline, with its constants and its roundings. docs/predicting.md gives the formulas.
 */
#ifndef BR_PREDICT_ROOFLINE_H
#define BR_PREDICT_ROOFLINE_H

#include "catalog/device.h"
#include "catalog/layer_case.h"

typedef enum br_bound {
    BR_BOUND_MEMORY,
    BR_BOUND_COMPUTE,
    BR_BOUND_LAUNCH,
    BR_BOUND_COUNT
} br_bound;

extern const char *const br_bound_names[BR_BOUND_COUNT];

/* Which of mxfp8's operands have scales for 32 x 32 tiles in training. No kernel has them. */
typedef enum br_mx_tiles { BR_NO_TILES, BR_WEIGHT_TILES, BR_ALL_TILES } br_mx_tiles;

typedef struct br_roofline_options {
    bool fusion; /* torchao's formulas for it, which ignore what the neighbours are */
    br_mx_tiles tiles;
} br_roofline_options;

typedef struct br_prediction {
    double bf16_gemm_s, bf16_producer_s;
    double gemm_s, cast_s; /* NaN on a device that lacks the recipe's type */
    br_bound bound;        /* that most of the time is spent against; of bf16 in that case */
} br_prediction;

/* The case's recipe must have its mode. */
br_prediction br_predict(const br_device *device, const br_layer_case *layer,
                         br_roofline_options options);

#endif
