/* All that is predicted of one layer, on one device and in one recipe. */
#ifndef BR_PREDICT_ASSESSMENT_H
#define BR_PREDICT_ASSESSMENT_H

#include "predict/convolution.h"
#include "predict/roofline.h"
#include "predict/support.h"
#include "predict/verdict.h"

/* What is the same for every layer, device and recipe of a run. */
typedef struct br_question {
    br_mode mode;
    br_neighbour before, after;
    bool follows_model; /* each layer has its own producer, and may share its input's cast */
    bool unfused;
    br_roofline_options torchao;
    br_convolution convolution;
} br_question;

/* A sweep has few distinct weights, and the search is most of a layer's cost. */
enum { BR_KEPT_BREAK_EVENS = 1 << 15 };

/* Too large for the stack. */
typedef struct br_assessor {
    const br_question *question;
    const br_device *device;
    bool is_cpu;
    const br_recipe *recipe;
    bool device_suits; /* otherwise `lack` says why, and the model has only its bf16 side */
    br_reason lack;
    br_expected_model model;
    struct br_kept_break_even {
        int64_t k, n, group;
        br_neighbour before;
        bool shares_input;
        br_break_even found;
    } kept[BR_KEPT_BREAK_EVENS];
} br_assessor;

void br_start_assessor(br_assessor *assessor, const br_question *question, const br_device *device,
                       bool is_cpu, const br_recipe *recipe);

/* For a convolution, the layer's shape is its batch and channels, and the case's is the GEMM's. */
br_layer_case br_case_of(const br_question *question, const br_recipe *recipe,
                         const br_layer *layer);

/* The same as its device runs it: GPU libraries group a block's experts. */
br_layer_case br_assessed_case(const br_assessor *assessor, const br_layer *layer);

/* False where the layer is unsupported, and then gives the reason. */
bool br_can_run(const br_assessor *assessor, const br_layer *layer, br_reason *reason);

typedef struct br_assessment {
    br_layer_case layer;
    br_prediction torchao;
    br_expectation expected; /* NaN where the verdict is unsupported */
    br_verdict verdict;
    const char *reason; /* a constant; or NULL where it is unsupported, and `rule` says why */
    br_reason rule;
    br_break_even break_even;
} br_assessment;

void br_assess(br_assessor *assessor, const br_layer *layer, br_assessment *assessment);

#endif
