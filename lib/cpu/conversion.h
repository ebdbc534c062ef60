/* What every kind of cast shares: its plan, and the scales and the job of each tile. */
#ifndef BR_CPU_CONVERSION_H
#define BR_CPU_CONVERSION_H

#include "cpu/scales.h"
#include "cpu/turning.h"

enum { BR_PREFETCH_BYTES = 8192, BR_TILE_SCALES = BR_TILE_MAX_BLOCKS + BR_MAX_LANES };

static const br_block br_whole_matrix = {BR_WHOLE_AXIS_SHIFT, BR_WHOLE_AXIS_SHIFT};

typedef struct br_cpu_conversion {
    br_conversion views;
    const br_kernels *kernels;
    br_scale_rule rule;
    bool saturate, bypass_cache;
} br_cpu_conversion;

/* `scaled` is the side with the scales, or NULL. */
br_cpu_conversion br_plan_conversion(const bitroof_context *context, const br_view *in,
                                     const br_view *out, const br_operand *scaled);

br_scale_part br_scales_of_tile(const br_cpu_conversion *job, const br_tiling *tiling,
                                br_tile tile);

/* Its factor is 1. */
br_cast_job br_cast_of_tile(const br_cpu_conversion *job, const br_tiling *tiling, br_tile tile);

/* The same with the tile's values taken from `in`. */
br_cast_job br_cast_of_tile_from(const br_cpu_conversion *job, const br_tiling *tiling,
                                 br_tile tile, const br_view *in);

/* Reads and checks a static tensor scale. A dynamic one is still to be chosen. */
bitroof_status br_plan_codes(bitroof_context *context, const br_view *in, const br_operand *out,
                             const br_scale_rule *rule, br_cpu_conversion *job);

/* Quantizes a tile of whole blocks from the values in `in`, and fetches the job's next tile. */
void br_quantize_tile_from(const br_cpu_conversion *job, const br_tiling *tiling, br_tile tile,
                           const br_view *in);

/* br_cpu_quantize for an input whose amax is known, or NULL. */
bitroof_status br_quantize_with_amax(bitroof_context *context, const br_view *in,
                                     const br_operand *out, const br_scale_rule *rule,
                                     const float *known_amax);

/* Whether the codes or the blocks run down the input's columns, in a way that suits the next. */
bool br_runs_down_columns(const br_conversion *views);

/* br_for_each_tile over a production's output, unless that is NULL. Each band of tiles is computed
 * just before its visits, which find it in the cache. */
bitroof_status br_for_each_produced_tile(bitroof_context *context, const br_production *production,
                                         const br_tiling *tiling, br_tile_function *visit,
                                         const void *job);

/* Quantizes one input, after any production of it, to one or two outputs. `amax` may be NULL. */
bitroof_status br_quantize_squares(bitroof_context *context, const br_production *production,
                                   const br_cpu_conversion *outputs, int count, float *amax);

#endif
