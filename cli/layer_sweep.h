/* Measures layers against their bf16 twins, in every setting. Equal cases are measured once, and
 * those that differ only in their recipe are interleaved with one another and with bf16. */
#ifndef BR_CLI_LAYER_SWEEP_H
#define BR_CLI_LAYER_SWEEP_H

#include "bench/layer.h"
#include "cli/bench.h"

/* The caller sets `bench`, whose command takes br_gemm_flags, and zeroes the rest. */
typedef struct br_layer_sweep {
    br_bench *bench;
    struct br_swept_case *cases;
    int64_t count, capacity;
    struct br_layer_step *steps;
    br_layer_run *runs;         /* of one step */
    br_layer_outcome *outcomes; /* [step][setting][recipe] */
} br_layer_sweep;

/* spans[BR_SPAN_GEMM] and spans[BR_SPAN_WHOLE] are torchao's b_*_gemm_s and b_*_e2e_s. */
typedef struct br_layer_measurement {
    br_layer_outcome bf16, low;
    bool fast_accum;
} br_layer_measurement;

/* Leaves out, without failing, a case that br_check_layer_case refuses. */
bitroof_status br_add_layer_case(br_layer_sweep *sweep, const br_layer_case *layer);

/* `rows` is for --dry-run. What was finished stays readable after a failure. Free the sweep in
 * either case. */
bitroof_status br_run_layer_sweep(br_layer_sweep *sweep, int64_t rows);

/* Asks br_row_is_due about the case's step, and is false if it is not due. Adds to `notes`, unless
 * that is NULL, what a reader of the timings should know. */
bool br_find_layer_measurement(const br_layer_sweep *sweep, const br_layer_case *layer, int setting,
                               br_layer_measurement *measurement, br_notes *notes);

void br_free_layer_sweep(br_layer_sweep *sweep);

#endif
