/* The flags that say which training layers to compare. */
#ifndef BR_CLI_LINEAR_VARIANTS_H
#define BR_CLI_LINEAR_VARIANTS_H

#include "cli/flags.h"
#include "ops/linear.h"

extern const br_flag br_linear_flags[];
extern const br_alias br_linear_aliases[];

/* The baseline, and twice 27 mixes, three recipes and two each of mxfp8 and mxfp4. */
enum { BR_MAX_LINEAR_VARIANTS = 69 };

typedef struct br_linear_variants {
    int count;
    bitroof_linear_options items[BR_MAX_LINEAR_VARIANTS]; /* the bf16 baseline comes first */
} br_linear_variants;

bitroof_status br_select_linears(const br_arguments *arguments, bool on_gpu,
                                 br_linear_variants *variants);

static inline bool br_uses_scaling(const bitroof_linear_options *options, bitroof_scaling_type type)
{
    const bitroof_scaling_type *types = options->scaling_type;
    return types[0] == type || types[1] == type || types[2] == type;
}

#endif
