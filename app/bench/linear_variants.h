/* The ways to train a layer that bench linear compares. */
#ifndef BR_BENCH_LINEAR_VARIANTS_H
#define BR_BENCH_LINEAR_VARIANTS_H

#include "io/list.h"
#include "private.h"

#include <glib.h>

/* The lists hold the values of the library's enums. */
typedef struct br_training_options {
    br_list recipes, scaling_types[BR_SCALERS];
    bool pairs_scaling_types; /* all three tensors get the same type. Otherwise they multiply */
    br_list mx_scales;        /* none is rceil */
    br_list fast_accum;       /* none is both, on a GPU */
    float static_scale;       /* 0 is the library's default */
    int history;              /* 0 too */
    bool has_custom_shapes;   /* so upstream's set of layers is not the default */
} br_training_options;

/* Appends a bitroof_linear_options for each, and first the bf16 baseline. An option that none of
 * them takes is an error. */
bitroof_status br_list_linear_variants(const br_training_options *chosen, bool on_gpu,
                                       GArray *variants, br_error *error);

static inline bool br_uses_scaling(const bitroof_linear_options *options, bitroof_scaling_type type)
{
    const bitroof_scaling_type *types = options->scaling_type;
    return types[0] == type || types[1] == type || types[2] == type;
}

#endif
