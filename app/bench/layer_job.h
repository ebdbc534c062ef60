/* What the layer workload's two modes share: the bf16 tensors, and the neighbours' passes. */
#ifndef BR_BENCH_LAYER_JOB_H
#define BR_BENCH_LAYER_JOB_H

#include "bench/layer.h"
#include "core/backend.h"

#include <bitroof/quantize.h>

/*   x = before(in, other)      y = x * transpose(w)      z = after(y, residual)
 *
 * The first six are numbered as the checks of GEMM and of the training linear expect. */
typedef enum br_layer_tensor {
    BR_LAYER_X,
    BR_LAYER_W,
    BR_LAYER_DY,
    BR_LAYER_Y,
    BR_LAYER_DX,
    BR_LAYER_DW,
    BR_LAYER_IN,
    BR_LAYER_OTHER,
    BR_LAYER_RESIDUAL,
    BR_LAYER_Z,
    BR_LAYER_DZ,
    BR_LAYER_DIN,
    BR_LAYER_DOTHER,
    BR_LAYER_TENSOR_COUNT
} br_layer_tensor;

typedef enum br_pass {
    BR_PASS_BEFORE,
    BR_PASS_AFTER,
    BR_PASS_AFTER_BACKWARD,
    BR_PASS_BEFORE_BACKWARD
} br_pass;

typedef struct br_layer_job {
    const br_layer_group *group;
    bitroof_context *builder;
    void *tensors[BR_LAYER_TENSOR_COUNT]; /* all runs share them */
    void *norm_weight, *norm_bias;
    uint16_t *on_host[BR_LAYER_DY + 1]; /* x and dy, where a neighbour computes them */
    br_random random;                   /* gives those too */
} br_layer_job;

/* How one mode is measured. */
typedef struct br_layer_method {
    bool (*span_cost)(const br_layer_group *, int run, br_span, br_cost *);
    int64_t (*bytes)(const br_layer_group *); /* beyond the job's */
    bitroof_status (*measure)(br_layer_job *, br_layer_outcome *, br_error *);
} br_layer_method;

extern const br_layer_method br_inference_method, br_training_method;

bitroof_status br_check_training_case(const br_layer_case *layer, br_error *error);

/* Whether the case has work to do in the pass. */
bool br_has_pass(const br_layer_case *layer, br_pass pass);

/* Whether a neighbour computes a tensor that is then cast, so that the two can join. */
static inline bool br_can_fuse(const br_layer_case *layer)
{
    return br_has_pass(layer, BR_PASS_BEFORE) || br_has_pass(layer, BR_PASS_AFTER_BACKWARD);
}

/* A whole call's use of the tensor, without its address. Empty where the case lacks it. */
br_buffer br_layer_buffer(const br_layer_case *layer, br_layer_tensor tensor);

bitroof_matrix br_layer_matrix(const br_layer_case *layer, br_layer_tensor tensor,
                               void *const *tensors);

int64_t br_layer_job_bytes(const br_layer_case *layer);

/* Fills the inputs, and x. On failure, sets the builder's message. Close the job in either case. */
bitroof_status br_open_layer_job(br_layer_job *job);
void br_close_layer_job(br_layer_job *job);

/* The case must have the pass. */
br_production br_production_of(const br_layer_job *job, br_pass pass, void *const *tensors);

/* Each does nothing where the case lacks the pass. The check also brings a computed dy to the
 * host, for the linear's check. */
bitroof_status br_run_pass(bitroof_context *context, const br_layer_job *job, br_pass pass,
                           void *const *tensors);
bitroof_status br_check_pass(bitroof_context *context, br_layer_job *job, br_pass pass,
                             void *const *tensors);

/* BR_PASS_BEFORE and the cast of x in one call. */
bitroof_status br_quantize_before(bitroof_context *context, const br_layer_job *job,
                                  void *const *tensors, const bitroof_matrix *x,
                                  bitroof_quantize_options options);

/* Adds to the message of a wrong result whose it is. */
bitroof_status br_blame_run(const br_layer_run *run, bitroof_status status);

/* Inputs are read once, and the buffers in the mask `results` are written once. */
br_cost br_with_traffic(br_cost cost, const br_candidate *candidate, unsigned results);

#endif
