/* Measures a list of GEMM variants in every setting, once for each distinct shape of some layers.
 */
#ifndef BR_CLI_GEMM_SWEEP_H
#define BR_CLI_GEMM_SWEEP_H

#include "bench/gemm.h"
#include "cli/bench.h"

void br_apply_gemm_flags(br_bench *bench);
bool br_uses_fast_accum(const br_bench *bench, const br_recipe *recipe);

enum { BR_MAX_GEMM_VARIANTS = 4 * BR_RECIPE_COUNT };

typedef struct br_gemm_sweep {
    br_bench *bench;
    const br_layers *layers;
    int64_t repeats; /* independent measurements of each shape; at least 1 */
    int variant_count;
    br_gemm_case variants[BR_MAX_GEMM_VARIANTS]; /* without a context or a cache mode */

    int64_t *shape_of_layer;
    int64_t *layer_of_shape;   /* the first with each */
    br_gemm_outcome *outcomes; /* [shape][repeat][setting][variant] */
    br_gemm_case *step_cases;  /* those that suit one step's shape, and their outcomes */
    br_gemm_outcome *step_outcomes;
} br_gemm_sweep;

/* Returns the variant's index. */
int br_add_variant(br_gemm_sweep *sweep, br_gemm_case variant);

/* A variant is left out for a shape whose K does not suit it. */
bool br_variant_suits(const br_gemm_case *variant, br_shape shape);

/* Outcomes that were finished stay readable after a failure. Free the sweep in either case. */
bitroof_status br_run_gemm_sweep(br_gemm_sweep *sweep, int64_t rows);

int64_t br_step_of_layer(const br_gemm_sweep *sweep, int64_t layer, int64_t repeat);

/* One for each variant. They are zero until the step has been measured. */
const br_gemm_outcome *br_sweep_outcomes(const br_gemm_sweep *sweep, int64_t step, int setting);

void br_free_gemm_sweep(br_gemm_sweep *sweep);

#endif
