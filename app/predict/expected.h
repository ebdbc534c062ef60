/* The time that a layer can be expected to take. docs/accuracy.md gives the model and its error. */
#ifndef BR_PREDICT_EXPECTED_H
#define BR_PREDICT_EXPECTED_H

#include "catalog/device.h"
#include "catalog/layer_case.h"
#include "predict/expected_constants.h"

typedef enum br_origin { BR_FITTED, BR_BORROWED, BR_UNFITTED } br_origin;

/* How one side of the comparison runs. */
typedef struct br_side_model {
    const br_recipe *recipe;
    double values[BR_CONSTANT_COUNT];
    double ops_per_s, bytes_per_s, processors;
    double x_bytes, w_bytes; /* for each element, with its share of a block's scale */
} br_side_model;

/* For one device, recipe and mode. Choose it once, and use it for every shape. */
typedef struct br_expected_model {
    br_side_model bf16, low;
    br_band band, disagreement;
    double least_timed_m[BR_KERNEL_COUNT];
    bool
        casts_eagerly; /* an unfused training step is PyTorch's, with a kernel for each operation */
    double widening_s; /* for each weight: doubt beyond the band, on a CPU that is not fitted */
    br_origin origin;
    char kernels[64];    /* whose they are: "vLLM 0.24's" */
    char constants[128]; /* "fitted", "borrowed from rowwise on h100-sxm" or "not fitted" */
} br_expected_model;

/* Takes the device's own fit, or else its preset's, or else its nearest relative's. False where the
 * device lacks the recipe's arithmetic. */
bool br_choose_expected_model(const br_device *device, const br_recipe *recipe, br_mode mode,
                              br_expected_model *model);

typedef enum br_limit {
    BR_LIMIT_MEMORY,
    BR_LIMIT_COMPUTE,
    BR_LIMIT_LAUNCH, /* and the latency of too few tiles to fill the device */
    BR_LIMIT_CAST,
    BR_LIMIT_NEIGHBOURS,
    BR_LIMIT_COUNT
} br_limit;

/* total_s = gemm_s + cast_s + before_s + after_s. In training, each has its backward pass too. */
typedef struct br_expected_side {
    double total_s, gemm_s, cast_s, before_s, after_s;
    br_limit limit;      /* that most of total_s is spent against */
    br_limit gemm_limit; /* the same for gemm_s: memory, compute or launch */
} br_expected_side;

typedef struct br_expectation {
    br_expected_side bf16, low;
    /* low.cast_s is one of the two. They are equal where no cast has a producer to join, unless
     * the unfused casts are eager. A producer that hands its values over need not store them, so
     * fusing can shorten low.before_s too. */
    double cast_fused_s, cast_unfused_s;
    double speedup, lo, hi;
} br_expectation;

/* The case's recipe and mode must be those that the model was chosen for. */
br_expectation br_expect(const br_expected_model *model, const br_layer_case *layer);

/* The speedups between which nine measurements in ten should lie, given the two sides' totals. */
br_band br_expect_band(const br_expected_model *model, const br_layer_case *layer, double bf16_s,
                       double low_s);

/* Libraries differ most in their casts, so their disagreement is raised to this power, which grows
 * with the casts' share of the layer's time. */
double br_source_weight(const br_expected_model *model, const br_layer_case *layer);

/* Only one side's total, which is all that a fit needs. */
double br_expect_bf16_s(const br_expected_model *model, const br_layer_case *layer);
double br_expect_low_s(const br_expected_model *model, const br_layer_case *layer);

#endif
