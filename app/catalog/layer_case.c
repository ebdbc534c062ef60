#include "catalog/layer_case.h"

const char *const br_mode_names[BR_MODE_COUNT] = {"inference", "training"};

const char *const br_neighbour_names[BR_NEIGHBOUR_COUNT] = {
    "none", "relu", "gelu", "silu_mul", "layernorm", "rmsnorm", "sigmoid", "residual"};
