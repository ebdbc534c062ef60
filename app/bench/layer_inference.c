/* Inference: each span of each run is a candidate of its own. */
#include "bench/gemm_case.h"
#include "bench/layer_job.h"

#include <stdlib.h>

/* A call's buffers are the layer's tensors, and then the quantized parts of x and of w. */
enum {
    QUANTIZED_PARTS = BR_OPERAND_BEFORE_CAST,
    PART_COUNT = BR_OPERAND_COUNT * QUANTIZED_PARTS,
    BUFFER_COUNT = BR_LAYER_TENSOR_COUNT + PART_COUNT
};
_Static_assert((int)BUFFER_COUNT <= (int)BR_MAX_BUFFERS, "the harness takes them all");

typedef struct span_call {
    br_layer_job *job;
    const br_layer_run *run;
    br_gemm_case gemm; /* it casts x only where that is a call of its own */
    bool is_timed, produces, fuses, multiplies, follows;
    double sqnr_db;
} span_call;

static span_call plan_call(const br_layer_group *group, int index, br_span span)
{
    const br_layer_case *layer = &group->layer;
    const br_layer_run *run = &group->runs[index];
    const bool casts = span != BR_SPAN_GEMM && !layer->shares_input && run->recipe->x->scale_format,
               produces = span != BR_SPAN_GEMM && br_has_pass(layer, BR_PASS_BEFORE),
               may_fuse = span == BR_SPAN_WHOLE ? !layer->unfused : span == BR_SPAN_CAST_FUSED;
    span_call call = {.run = run,
                      .produces = produces,
                      .fuses = produces && casts && may_fuse,
                      .multiplies = span <= BR_SPAN_WHOLE,
                      .follows = span == BR_SPAN_WHOLE && br_has_pass(layer, BR_PASS_AFTER)};
    call.is_timed = span == BR_SPAN_CAST_UNFUSED
                        ? produces && casts
                        : span == BR_SPAN_GEMM || produces || casts || call.follows;
    call.gemm = br_make_gemm_case(run->recipe, run->recipe->w, casts && !call.fuses, false);
    call.gemm.context = run->context;
    call.gemm.fast_accum = run->fast_accum;
    return call;
}

static bool is_quantized(const span_call *call, int tensor)
{
    return call->gemm.schemes[tensor].scale_format;
}

static br_buffer tensor_buffer(const br_layer_case *layer, const span_call *call, int tensor)
{
    br_buffer buffer = br_layer_buffer(layer, tensor);
    bool is_used = call->follows;
    if (tensor == BR_LAYER_X) {
        is_used = !is_quantized(call, BR_TENSOR_X) || call->gemm.casts[BR_TENSOR_X];
        buffer.is_output = call->produces;
    } else if (tensor == BR_LAYER_W) {
        is_used = call->multiplies && !is_quantized(call, BR_TENSOR_W);
    } else if (tensor == BR_LAYER_Y) {
        is_used = call->multiplies;
    } else if (tensor == BR_LAYER_IN || tensor == BR_LAYER_OTHER) {
        is_used = call->produces;
    }
    return is_used ? buffer : (br_buffer){0};
}

static br_buffer part_buffer(br_shape shape, const span_call *call, int index)
{
    const int tensor = index / QUANTIZED_PARTS;
    br_gemm_case gemm = call->gemm;
    gemm.casts[BR_TENSOR_X] |= call->fuses;
    if (!is_quantized(call, tensor) || (tensor == BR_TENSOR_W && !call->multiplies))
        return (br_buffer){0};
    return br_gemm_buffer(shape, &gemm, br_gemm_part(tensor, index % QUANTIZED_PARTS));
}

static void gemm_buffers(const span_call *call, void *const *buffers,
                         void *for_gemm[BR_GEMM_BUFFER_COUNT])
{
    for (int i = 0; i < PART_COUNT; i++)
        for_gemm[br_gemm_part(i / QUANTIZED_PARTS, i % QUANTIZED_PARTS)] =
            buffers[BR_LAYER_TENSOR_COUNT + i];
    for (int tensor = 0; tensor < BR_OPERAND_COUNT; tensor++) {
        for_gemm[br_gemm_part(tensor, BR_OPERAND_BEFORE_CAST)] = buffers[tensor];
        if (!is_quantized(call, tensor))
            for_gemm[br_gemm_part(tensor, BR_OPERAND_CODES)] = buffers[tensor];
    }
    for_gemm[BR_GEMM_Y] = buffers[BR_LAYER_Y];
    for_gemm[BR_GEMM_BIAS] = NULL;
}

static bitroof_status multiply(const span_call *call, void *const *for_gemm)
{
    br_gemm_case gemm = call->gemm;
    gemm.casts[BR_TENSOR_X] = false;
    return br_run_gemm(call->job->group->layer.shape, &gemm, for_gemm);
}

static bitroof_status prepare_x(const span_call *call, void *const *buffers, void *const *for_gemm)
{
    const br_layer_case *layer = &call->job->group->layer;
    bitroof_context *context = call->run->context;
    const bitroof_matrix wide = br_layer_matrix(layer, BR_LAYER_X, buffers),
                         x = br_gemm_matrices_in(layer->shape, &call->gemm, for_gemm).x;
    bitroof_quantize_options options = br_scheme_quantize_options(&call->gemm.schemes[BR_TENSOR_X]);
    options.static_tensor_scale = call->run->recipe->static_tensor_scale;
    if (call->fuses)
        return br_quantize_before(context, call->job, buffers, &x, options);
    if (call->produces)
        BR_TRY(br_run_pass(context, call->job, BR_PASS_BEFORE, buffers));
    return call->gemm.casts[BR_TENSOR_X] ? bitroof_quantize(context, &wide, &x, &options)
                                         : BITROOF_OK;
}

static bitroof_status run_call(void *user, void *const *buffers)
{
    const span_call *call = user;
    void *for_gemm[BR_GEMM_BUFFER_COUNT];
    gemm_buffers(call, buffers, for_gemm);
    BR_TRY(prepare_x(call, buffers, for_gemm));
    if (call->multiplies)
        BR_TRY(multiply(call, for_gemm));
    return call->follows ? br_run_pass(call->run->context, call->job, BR_PASS_AFTER, buffers)
                         : BITROOF_OK;
}

/* A span that ends with x's codes is checked through the product that they give. */
static bitroof_status check_results(span_call *call, void *const *buffers)
{
    bitroof_context *context = call->run->context;
    void *for_gemm[BR_GEMM_BUFFER_COUNT];
    gemm_buffers(call, buffers, for_gemm);
    if (call->produces && !call->fuses)
        BR_TRY(br_check_pass(context, call->job, BR_PASS_BEFORE, buffers));
    if (!call->multiplies && !is_quantized(call, BR_TENSOR_X))
        return BITROOF_OK;
    if (!call->multiplies)
        BR_TRY(multiply(call, for_gemm));
    const br_gemm_matrices matrices =
        br_gemm_matrices_in(call->job->group->layer.shape, &call->gemm, for_gemm);
    BR_TRY(br_check_gemm(context, &matrices, &call->job->random, br_gemm_sum_error(&call->gemm),
                         &call->sqnr_db));
    return call->follows ? br_check_pass(context, call->job, BR_PASS_AFTER, buffers) : BITROOF_OK;
}

static bitroof_status check_call(void *user, void *const *buffers)
{
    span_call *call = user;
    return br_blame_run(call->run, check_results(call, buffers));
}

/* Without addresses. */
static br_candidate candidate_for(const br_layer_case *layer, const span_call *call)
{
    br_candidate candidate = {.context = call->run->context,
                              .cache = call->run->cache,
                              .buffer_count = BUFFER_COUNT,
                              .run = run_call,
                              .check = check_call};
    for (int i = 0; i < BUFFER_COUNT; i++)
        candidate.buffers[i] = i < BR_LAYER_TENSOR_COUNT
                                   ? tensor_buffer(layer, call, i)
                                   : part_buffer(layer->shape, call, i - BR_LAYER_TENSOR_COUNT);
    return candidate;
}

static bool span_cost(const br_layer_group *group, int run, br_span span, br_cost *cost)
{
    const span_call call = plan_call(group, run, span);
    const br_candidate candidate = candidate_for(&group->layer, &call);
    const br_layer_tensor result = call.follows ? BR_LAYER_Z : BR_LAYER_Y;
    *cost = br_with_traffic(br_gemm_cost(group->layer.shape, &call.gemm), &candidate,
                            call.multiplies ? 1u << result : ~0u);
    if (!call.multiplies)
        cost->flops = 0;
    return call.is_timed;
}

/* Runs with one recipe share its codes, and the first of them owns those. */
static bool owns_parts(const br_layer_group *group, int run)
{
    for (int earlier = 0; earlier < run; earlier++)
        if (group->runs[earlier].recipe == group->runs[run].recipe)
            return false;
    return true;
}

/* Products and casts are timed in two rounds, so that fewer rotating copies exist at once. */
static int64_t group_bytes(const br_layer_group *group)
{
    int64_t parts = 0, rounds[2] = {0};
    for (int run = 0; run < group->count; run++) {
        for (br_span span = 0; span < BR_SPAN_COUNT; span++) {
            const span_call call = plan_call(group, run, span);
            const br_candidate candidate = candidate_for(&group->layer, &call);
            int64_t *round = &rounds[call.multiplies];
            if (call.is_timed)
                *round = br_size_sum(*round, br_measure_bytes(&candidate, 1, group->options));
        }
        const span_call gemm = plan_call(group, run, BR_SPAN_GEMM);
        for (int i = 0; i < PART_COUNT && owns_parts(group, run); i++)
            parts = br_size_sum(parts, part_buffer(group->layer.shape, &gemm, i).bytes);
    }
    return br_size_sum(parts, br_max(rounds[0], rounds[1]));
}

typedef struct session {
    br_layer_job *job;
    void *parts[BR_RECIPE_COUNT][PART_COUNT];
    span_call *calls; /* of one round, as are the next two */
    br_candidate *candidates;
    br_timing *timings;
} session;

static void originals_of(const session *all, const span_call *call, void *buffers[BUFFER_COUNT])
{
    memcpy(buffers, all->job->tensors, sizeof all->job->tensors);
    memcpy(buffers + BR_LAYER_TENSOR_COUNT, all->parts[call->run->recipe - br_recipes],
           sizeof all->parts[0]);
}

static bitroof_status build_parts(session *all, int run)
{
    const br_layer_group *group = all->job->group;
    span_call call = plan_call(group, run, BR_SPAN_GEMM);
    bitroof_context *context = call.gemm.context = all->job->builder;
    for (int i = 0; i < PART_COUNT; i++) {
        const int64_t bytes = part_buffer(group->layer.shape, &call, i).bytes;
        if (bytes)
            BR_TRY(
                br_device_allocate(context, bytes, &all->parts[call.run->recipe - br_recipes][i]));
    }
    void *buffers[BUFFER_COUNT], *for_gemm[BR_GEMM_BUFFER_COUNT];
    originals_of(all, &call, buffers);
    gemm_buffers(&call, buffers, for_gemm);
    for (int tensor = 0; tensor < BR_OPERAND_COUNT; tensor++)
        if (is_quantized(&call, tensor))
            BR_TRY(br_prepare_operand(group->layer.shape, &call.gemm, tensor, for_gemm));
    return BITROOF_OK;
}

static void add_candidate(session *all, const span_call *call, int index)
{
    br_candidate *candidate = &all->candidates[index];
    void *buffers[BUFFER_COUNT];
    originals_of(all, call, buffers);
    *candidate = candidate_for(&all->job->group->layer, call);
    candidate->user = (void *)call;
    for (int i = 0; i < BUFFER_COUNT; i++)
        candidate->buffers[i].data = buffers[i];
}

/* A round is two spans. Where the second would do what the first does, it takes that timing. */
static bitroof_status measure_round(session *all, br_span first, br_layer_outcome *outcomes,
                                    br_error *error)
{
    const br_layer_group *group = all->job->group;
    int count = 0;
    for (int i = 0; i < 2 * group->count; i++) {
        all->calls[i] = plan_call(group, i / 2, first + i % 2);
        all->calls[i].job = all->job;
        if (all->calls[i].is_timed)
            add_candidate(all, &all->calls[i], count++);
    }
    if (count)
        BR_TRY(br_measure(all->candidates, count, group->options, all->timings, error));
    const br_timing *next = all->timings;
    for (int i = 0; i < 2 * group->count; i++) {
        const span_call *call = &all->calls[i];
        br_timing *spans = &outcomes[i / 2].spans[first];
        spans[i % 2] = call->is_timed ? *next++ : i % 2 ? spans[0] : (br_timing){0};
        if (call->is_timed && call->multiplies)
            outcomes[i / 2].sqnr_db = call->sqnr_db;
    }
    return BITROOF_OK;
}

static bitroof_status run_session(session *all, br_layer_outcome *outcomes, br_error *error)
{
    for (int run = 0; run < all->job->group->count; run++) {
        const bitroof_status status =
            owns_parts(all->job->group, run) ? build_parts(all, run) : BITROOF_OK;
        if (status != BITROOF_OK) {
            *error = *br_error_of(all->job->builder);
            return status;
        }
    }
    BR_TRY(measure_round(all, BR_SPAN_GEMM, outcomes, error));
    return measure_round(all, BR_SPAN_CAST_FUSED, outcomes, error);
}

static bitroof_status measure(br_layer_job *job, br_layer_outcome *outcomes, br_error *error)
{
    const size_t count = 2 * (size_t)job->group->count;
    span_call *calls = calloc(count, sizeof *calls);
    br_candidate *candidates = calloc(count, sizeof *candidates);
    br_timing *timings = calloc(count, sizeof *timings);
    session all = {.job = job, .calls = calls, .candidates = candidates, .timings = timings};
    const bitroof_status status =
        calls && candidates && timings ? run_session(&all, outcomes, error) : br_no_memory(error);
    for (int recipe = 0; recipe < BR_RECIPE_COUNT; recipe++)
        for (int i = 0; i < PART_COUNT; i++)
            br_device_release(job->builder, all.parts[recipe][i]);
    free(calls);
    free(candidates);
    free(timings);
    return status;
}

const br_layer_method br_inference_method = {span_cost, group_bytes, measure};
