/* Measures layers against their bf16 twins on a sweep. Equal layers are measured once, and those
 * that differ only in their recipe take turns with one another and with bf16. */
#ifndef BR_BENCH_LAYER_SWEEP_H
#define BR_BENCH_LAYER_SWEEP_H

#include "bench/layer.h"
#include "bench/sweep.h"

/* Lists a row for a layer of the sweep's br_layer_list, in a recipe of its own. The row has no step
 * where br_check_layer_case refuses that. Returns the step. */
int64_t br_list_layer_row(br_sweep *sweep, int64_t index, const br_recipe *recipe, int64_t item,
                          int setting);

/* Of whole layers, which are torchao's b_*_e2e_s. What was not measured has no samples. */
typedef struct br_layer_times {
    br_timing bf16, low;
} br_layer_times;

/* Runs an open sweep that makes no rows, as a fit needs it. Each layer has its own recipe. `times`
 * starts as zeros, and has one for each layer in each of the rig's settings: [layer][setting]. */
bitroof_status br_time_layers(br_sweep *sweep, const br_layer_case *layers, int count,
                              br_layer_times *times);

#endif
