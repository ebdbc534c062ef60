/* The layer workload: one linear layer between its neighbours, in bf16 and in several recipes. */
#ifndef BR_BENCH_LAYER_H
#define BR_BENCH_LAYER_H

#include "bench/random.h"
#include "catalog/layer_case.h"
#include "private.h"

typedef enum br_span {
    BR_SPAN_GEMM,  /* on operands that are ready. In training, the sum of the three */
    BR_SPAN_WHOLE, /* from the producer's input to the follower's output; in training, and back */
    /* From the producer's input to GEMM's x: the producer and the cast, in one call and in two. In
     * bf16 both are the producer alone. In training, all of a step but its GEMMs. */
    BR_SPAN_CAST_FUSED,
    BR_SPAN_CAST_UNFUSED,
    BR_SPAN_COUNT
} br_span;

typedef struct br_layer_run {
    bitroof_context *context; /* all runs' contexts are on one device */
    br_cache_mode cache;
    const br_recipe *recipe;
    bool fast_accum;
} br_layer_run;

typedef struct br_layer_outcome {
    /* All zero for a span with no work in it. In training, all but the whole are timed in their
     * places in a step, and the ends of their intervals are NaN. */
    br_timing spans[BR_SPAN_COUNT];
    br_cost cost;   /* of the whole */
    double sqnr_db; /* of the linear's y */
} br_layer_outcome;

typedef struct br_layer_group {
    br_layer_case layer; /* in its simplest form. Each run has its own recipe */
    const br_layer_run *runs;
    int count;
    const br_measure_options *options;
} br_layer_group;

/* Fails with "<recipe> needs ..." where the kernels cannot run the case on any device. */
bitroof_status br_check_layer_case(const br_layer_case *layer, br_error *error);

/* Clears the fields that change nothing, so that more cases are equal. */
br_layer_case br_simplest_layer_case(br_layer_case layer);

/* What is and is not fused in the case's measurement, or NULL where there is nothing to say. */
const char *br_layer_note(const br_layer_case *layer, bool on_gpu);

/* The work of one of the run's spans. False where it is not timed on its own. */
bool br_layer_span_cost(const br_layer_group *group, int run, br_span span, br_cost *cost);

/* The memory that measuring the group takes on the device. */
int64_t br_layer_bytes(const br_layer_group *group);

/* Builds the inputs, checks every span of every run, and times them interleaved. */
bitroof_status br_measure_layers(const br_layer_group *group, const br_random *random,
                                 br_layer_outcome *outcomes, br_error *error);

#endif
