/* Training: each run's whole step is a candidate, and its parts are timed in their places. Where a
 * cast can join a neighbour, the step with the other choice is a second candidate. */
#include "bench/layer_job.h"
#include "bench/linear.h"

#include <stdlib.h>

/* A call's buffers are the layer's tensors, and the codes that it keeps for the backward pass. */
enum { SAVED = BR_LAYER_TENSOR_COUNT, BUFFER_COUNT };

typedef struct step_call {
    br_layer_job *job;
    const br_layer_run *run;
    bool fuses;
    bitroof_linear *linear;
    br_production productions[BR_SCALERS];
    int64_t saved_bytes;
    double sqnr_db[BR_LINEAR_PRODUCTS];
} step_call;

bitroof_status br_check_training_case(const br_layer_case *layer, br_error *error)
{
    const int64_t block = br_recipe_block(layer->recipe);
    const br_shape shape = layer->shape;
    if (shape.m % block || shape.k % block || shape.n % block)
        return br_invalid(error, "%s needs M, K and N to be multiples of %d in training",
                          layer->recipe->name, (int)block);
    return BITROOF_OK;
}

static bitroof_linear_options options_of(const br_layer_run *run)
{
    bitroof_linear_options options;
    bitroof_linear_options_init(&options, sizeof options);
    options.recipe = run->recipe->trains_as;
    for (int tensor = 0; run->recipe->static_tensor_scale && tensor < BR_SCALERS; tensor++)
        options.scaling_type[tensor] = BITROOF_SCALING_DELAYED;
    options.fast_accum = run->fast_accum;
    return options;
}

static br_linear_memory memory_of(const br_layer_group *group, int run)
{
    const br_shape shape = group->layer.shape;
    return br_linear_memory_of(group->runs[run].context, group->runs[run].recipe->trains_as,
                               shape.m, shape.k, shape.n);
}

/* Runs the pass that computes one of the linear's tensors, or leaves it to its cast. */
static bitroof_status produce_or_defer(step_call *call, br_pass pass, int tensor,
                                       void *const *buffers)
{
    if (!call->fuses || !br_has_pass(&call->job->group->layer, pass))
        return br_run_pass(call->run->context, call->job, pass, buffers);
    call->productions[tensor] = br_production_of(call->job, pass, buffers);
    br_defer_production(call->linear, tensor, &call->productions[tensor]);
    return BITROOF_OK;
}

static bitroof_status run_step(void *user, void *const *buffers)
{
    step_call *call = user;
    bitroof_context *context = call->run->context;
    bitroof_matrix m[BR_LAYER_DW + 1];
    for (int i = 0; i < BR_COUNT(m); i++)
        m[i] = br_layer_matrix(&call->job->group->layer, i, buffers);
    BR_TRY(produce_or_defer(call, BR_PASS_BEFORE, BITROOF_LINEAR_X, buffers));
    BR_TRY(br_forward_lending(call->linear, buffers[SAVED], call->saved_bytes, &m[BR_LAYER_X],
                              &m[BR_LAYER_W], &m[BR_LAYER_Y]));
    BR_TRY(br_run_pass(context, call->job, BR_PASS_AFTER, buffers));
    BR_TRY(produce_or_defer(call, BR_PASS_AFTER_BACKWARD, BITROOF_LINEAR_DY, buffers));
    BR_TRY(bitroof_linear_backward(context, call->linear, &m[BR_LAYER_DY], &m[BR_LAYER_DX],
                                   &m[BR_LAYER_DW], NULL));
    BR_TRY(br_run_pass(context, call->job, BR_PASS_BEFORE_BACKWARD, buffers));
    return bitroof_linear_sync(context, call->linear, NULL);
}

static bitroof_status check_results(step_call *call, void *const *buffers)
{
    bitroof_context *context = call->run->context;
    for (br_pass pass = BR_PASS_BEFORE; pass <= BR_PASS_AFTER_BACKWARD; pass++)
        BR_TRY(br_check_pass(context, call->job, pass, buffers));
    br_linear_inputs inputs = {.shape = call->job->group->layer.shape,
                               .random = &call->job->random};
    const bitroof_linear_options options = options_of(call->run);
    BR_TRY(br_check_linear(context, &options, &inputs, buffers + BR_LAYER_Y, call->sqnr_db));
    return br_check_pass(context, call->job, BR_PASS_BEFORE_BACKWARD, buffers);
}

static bitroof_status check_step(void *user, void *const *buffers)
{
    step_call *call = user;
    return br_blame_run(call->run, check_results(call, buffers));
}

/* Without addresses. */
static br_candidate candidate_for(const br_layer_group *group, int run)
{
    br_candidate candidate = {.context = group->runs[run].context,
                              .cache = group->runs[run].cache,
                              .buffer_count = BUFFER_COUNT,
                              .run = run_step,
                              .check = check_step};
    for (int i = 0; i < SAVED; i++)
        candidate.buffers[i] = br_layer_buffer(&group->layer, i);
    candidate.buffers[SAVED] = (br_buffer){NULL, memory_of(group, run).saved_bytes, true};
    return candidate;
}

static int candidates_of(const br_layer_group *group, int run)
{
    return br_can_fuse(&group->layer) && group->runs[run].recipe->x->scale_format ? 2 : 1;
}

static bool span_cost(const br_layer_group *group, int run, br_span span, br_cost *cost)
{
    const br_layer_case *layer = &group->layer;
    const br_candidate candidate = candidate_for(group, run);
    const unsigned results = 1u << (layer->after ? BR_LAYER_Z : BR_LAYER_Y) |
                             1u << (layer->before ? BR_LAYER_DIN : BR_LAYER_DX) |
                             1u << BR_LAYER_DOTHER | 1u << BR_LAYER_DW;
    *cost = br_with_traffic(br_linear_cost(layer->shape, group->runs[run].recipe->trains_as),
                            &candidate, results);
    return span == BR_SPAN_WHOLE || (span == BR_SPAN_CAST_UNFUSED && candidates_of(group, run) > 1);
}

/* All runs share one original. */
static int64_t most_saved_bytes(const br_layer_group *group)
{
    int64_t bytes = 0;
    for (int run = 0; run < group->count; run++)
        bytes = br_max(bytes, candidate_for(group, run).buffers[SAVED].bytes);
    return bytes;
}

static int64_t group_bytes(const br_layer_group *group)
{
    int64_t bytes = most_saved_bytes(group), workspace = 0;
    for (int run = 0; run < group->count; run++) {
        const br_candidate candidate = candidate_for(group, run);
        bytes = br_size_sum(bytes, br_size_product(br_measure_bytes(&candidate, 1, group->options),
                                                   candidates_of(group, run)));
        workspace = br_max(workspace, memory_of(group, run).workspace_bytes);
        if (run + 1 == group->count || group->runs[run + 1].context != group->runs[run].context)
            bytes = br_size_sum(bytes, workspace);
    }
    return bytes;
}

typedef struct session {
    br_layer_job *job;
    void *saved;
    int count; /* of each of these */
    step_call *calls;
    br_candidate *candidates;
    br_timing *timings;
    br_step_parts *parts;
} session;

static bitroof_status add_candidate(session *all, int run, bool fuses)
{
    const br_layer_group *group = all->job->group;
    br_candidate *candidate = &all->candidates[all->count];
    step_call *call = &all->calls[all->count++];
    *candidate = candidate_for(group, run);
    candidate->user = call;
    for (int i = 0; i < BUFFER_COUNT; i++)
        candidate->buffers[i].data = i == SAVED ? all->saved : all->job->tensors[i];
    *call = (step_call){.job = all->job,
                        .run = &group->runs[run],
                        .fuses = fuses,
                        .saved_bytes = candidate->buffers[SAVED].bytes};
    const bitroof_linear_options options = options_of(call->run);
    BR_TRY(bitroof_linear_create(group->runs[run].context, &call->linear, &options));
    if (!call->run->recipe->static_tensor_scale)
        return BITROOF_OK;
    /* A delayed layer's first step is a dynamic one, so it runs before the step that is checked. */
    void *buffers[BUFFER_COUNT];
    for (int i = 0; i < BUFFER_COUNT; i++)
        buffers[i] = candidate->buffers[i].data;
    return run_step(call, buffers);
}

/* The fused step, if there is one, comes first. */
static bitroof_status start_run(session *all, int run)
{
    const br_layer_group *group = all->job->group;
    bitroof_context *context = group->runs[run].context;
    if (run == 0)
        BR_TRY(br_device_allocate(context, most_saved_bytes(group), &all->saved));
    if (candidates_of(group, run) > 1)
        BR_TRY(add_candidate(all, run, true));
    return add_candidate(all, run, false);
}

static br_timing timing_of_part(const br_timing *whole, double seconds)
{
    return (br_timing){.time_s = {.median = seconds, .low = NAN, .high = NAN},
                       .footprint_bytes = whole->footprint_bytes,
                       .mean_s = seconds};
}

static br_timing all_but_gemms(const session *all, int index)
{
    const double *seconds = all->parts[index].seconds;
    return timing_of_part(&all->timings[index],
                          seconds[BR_STEP_CAST] + seconds[BR_STEP_AMAX] + seconds[BR_STEP_SYNC]);
}

static bitroof_status run_session(session *all, br_layer_outcome *outcomes, br_error *error)
{
    const br_layer_group *group = all->job->group;
    for (int run = 0; run < group->count; run++) {
        const bitroof_status status = start_run(all, run);
        if (status != BITROOF_OK) {
            *error = *br_error_of(group->runs[run].context);
            return status;
        }
    }
    BR_TRY(br_measure(all->candidates, all->count, group->options, all->timings, error));
    BR_TRY(br_measure_parts(all->candidates, all->timings, all->count, group->options, all->parts,
                            error));
    for (int run = 0, first = 0; run < group->count; first += candidates_of(group, run++)) {
        const int last = first + candidates_of(group, run) - 1;
        const int chosen = group->layer.unfused ? last : first;
        br_timing *spans = outcomes[run].spans;
        spans[BR_SPAN_WHOLE] = all->timings[chosen];
        spans[BR_SPAN_GEMM] =
            timing_of_part(&all->timings[chosen], all->parts[chosen].seconds[BR_STEP_GEMM]);
        spans[BR_SPAN_CAST_FUSED] = all_but_gemms(all, first);
        spans[BR_SPAN_CAST_UNFUSED] = all_but_gemms(all, last);
        outcomes[run].sqnr_db = all->calls[chosen].sqnr_db[0];
    }
    return BITROOF_OK;
}

static bitroof_status measure(br_layer_job *job, br_layer_outcome *outcomes, br_error *error)
{
    const size_t count = 2 * (size_t)job->group->count;
    session all = {.job = job,
                   .calls = calloc(count, sizeof *all.calls),
                   .candidates = calloc(count, sizeof *all.candidates),
                   .timings = calloc(count, sizeof *all.timings),
                   .parts = calloc(count, sizeof *all.parts)};
    const bitroof_status status = all.calls && all.candidates && all.timings && all.parts
                                      ? run_session(&all, outcomes, error)
                                      : br_no_memory(error);
    for (int i = 0; i < all.count; i++)
        bitroof_linear_destroy(all.calls[i].linear);
    br_device_release(job->builder, all.saved);
    free(all.calls);
    free(all.candidates);
    free(all.timings);
    free(all.parts);
    return status;
}

const br_layer_method br_training_method = {span_cost, group_bytes, measure};
