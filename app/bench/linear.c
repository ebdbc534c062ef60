#include "bench/linear.h"

#include "bench/check.h"
#include "catalog/scheme.h"
#include "core/backend.h"

#include <stdlib.h>

/* SAVED holds the codes that a layer keeps for its backward pass. A model has them once for each
 * layer, so they rotate. The other codes lie in the context's workspace, which all layers share. */
enum { X, W, DY, Y, DX, DW, SAVED, BUFFER_COUNT };

/* Staging for the inputs, the check's samples and the kernels' scratch. */
#define WORKING_BYTES (64 * BR_MIB)

typedef struct linear_run {
    const br_linear_case *linear;
    br_linear_inputs *inputs;
    bitroof_linear *layer;
    br_linear_outcome *outcome;
    int64_t saved_bytes;
} linear_run;

typedef struct session {
    const br_linear_group *group;
    br_linear_inputs inputs;
    void *buffers[BUFFER_COUNT];
    linear_run *runs;
    br_candidate *candidates;
    br_timing *timings;
    br_step_parts *parts;
} session;

const char *br_linear_kernel_name(const bitroof_linear_options *options)
{
    return options->recipe == BITROOF_LINEAR_UNQUANTIZED ? "bf16"
                                                         : br_linear_recipes[options->recipe]->name;
}

static bitroof_matrix matrix_in(br_shape shape, int buffer, void *data)
{
    const bool like_w = buffer == W || buffer == DW, like_y = buffer == Y || buffer == DY;
    return bitroof_dense(data, BITROOF_BF16, like_w ? shape.n : shape.m,
                         like_y ? shape.n : shape.k);
}

static int64_t wide_bytes(br_shape shape, int buffer)
{
    const bitroof_matrix matrix = matrix_in(shape, buffer, NULL);
    return br_wide_bytes(matrix.format, matrix.rows, matrix.cols);
}

/* The tensors' buffers are numbered as the layer numbers them. */
static int64_t code_bytes(br_shape shape, const br_linear_case *linear, int tensor, br_way way)
{
    const bitroof_matrix wide = matrix_in(shape, tensor, NULL);
    br_arena arena = {0};
    br_place_operand(br_linear_recipes[linear->options.recipe], tensor, way, &wide, &arena);
    return arena.bytes;
}

int64_t br_linear_saved_bytes(br_shape shape, const br_linear_case *linear)
{
    return br_size_sum(code_bytes(shape, linear, X, BR_TURNED),
                       code_bytes(shape, linear, W, BR_TURNED));
}

int64_t br_linear_workspace_bytes(br_shape shape, const br_linear_case *linear)
{
    br_arena backward = {NULL, br_size_sum(code_bytes(shape, linear, DY, BR_STRAIGHT),
                                           code_bytes(shape, linear, DY, BR_TURNED))};
    for (int tensor = X; tensor <= DY; tensor++) {
        const bitroof_matrix turned = bitroof_transposed(matrix_in(shape, tensor, NULL));
        if (code_bytes(shape, linear, tensor, BR_TURNED) == 0)
            br_place_copy(br_device_of(linear->context), &turned, &backward);
    }
    return br_max(backward.bytes, br_size_sum(code_bytes(shape, linear, X, BR_STRAIGHT),
                                              code_bytes(shape, linear, W, BR_STRAIGHT)));
}

/* Each gradient has the size of its tensor, and y that of dy. */
br_cost br_linear_cost(br_shape shape, const br_linear_case *linear)
{
    const int64_t bytes =
        br_size_sum(br_size_sum(wide_bytes(shape, X), wide_bytes(shape, W)), wide_bytes(shape, DY));
    const bitroof_linear_recipe recipe = linear->options.recipe;
    return (br_cost){.read_bytes = bytes,
                     .written_bytes = bytes,
                     .flops = 6 * (double)shape.m * (double)shape.k * (double)shape.n,
                     .arithmetic = br_linear_arithmetic(recipe),
                     .block_scales = br_linear_is_mx(recipe)              ? BITROOF_E8M0
                                     : recipe == BITROOF_LINEAR_BLOCKWISE ? BITROOF_FP32
                                                                          : 0};
}

bitroof_status br_forward_lending(bitroof_linear *layer, br_reserve saved, const bitroof_matrix *x,
                                  const bitroof_matrix *w, const bitroof_matrix *y)
{
    layer->saved = saved;
    const bitroof_status status = bitroof_linear_forward(layer->context, layer, x, w, NULL, y);
    layer->saved = (br_reserve){0};
    return status;
}

static bitroof_status run_step(void *user, void *const *buffers)
{
    const linear_run *run = user;
    bitroof_context *context = run->linear->context;
    bitroof_matrix m[SAVED];
    for (int i = 0; i < SAVED; i++)
        m[i] = matrix_in(run->inputs->shape, i, buffers[i]);
    BR_TRY(br_forward_lending(run->layer, (br_reserve){buffers[SAVED], run->saved_bytes}, &m[X],
                              &m[W], &m[Y]));
    BR_TRY(bitroof_linear_backward(context, run->layer, &m[DY], &m[DX], &m[DW], NULL));
    return bitroof_linear_sync(context, run->layer, NULL);
}

static bitroof_status check_step(void *user, void *const *buffers)
{
    const linear_run *run = user;
    bitroof_context *context = run->linear->context;
    const bitroof_status status = br_check_linear(context, &run->linear->options, run->inputs,
                                                  buffers + Y, run->outcome->sqnr_db);
    return br_blame_kernel(context, status, "the %s layer",
                           br_linear_kernel_name(&run->linear->options));
}

static br_candidate candidate_for(br_shape shape, const br_linear_case *linear,
                                  void *const *buffers)
{
    br_candidate candidate = {.context = linear->context,
                              .cache = linear->cache,
                              .buffer_count = BUFFER_COUNT,
                              .run = run_step,
                              .check = check_step};
    for (int i = 0; i < BUFFER_COUNT; i++)
        candidate.buffers[i] = (br_buffer){
            buffers[i], i == SAVED ? br_linear_saved_bytes(shape, linear) : wide_bytes(shape, i),
            i >= Y};
    return candidate;
}

/* All cases share one set of originals. */
static int64_t shared_bytes(const br_linear_group *group, int buffer)
{
    int64_t bytes = buffer == SAVED ? 0 : wide_bytes(group->shape, buffer);
    for (int i = 0; i < group->count && buffer == SAVED; i++)
        bytes = br_max(bytes, br_linear_saved_bytes(group->shape, &group->cases[i]));
    return bytes;
}

int64_t br_linear_bytes(const br_linear_group *group)
{
    void *const none[BUFFER_COUNT] = {0};
    int64_t bytes = WORKING_BYTES, workspace = 0;
    for (int buffer = 0; buffer < BUFFER_COUNT; buffer++)
        bytes = br_size_sum(bytes, shared_bytes(group, buffer));
    for (int i = 0; i < group->count; i++) {
        const br_linear_case *linear = &group->cases[i];
        const br_candidate candidate = candidate_for(group->shape, linear, none);
        bytes = br_size_sum(bytes, br_measure_bytes(&candidate, 1, group->options));
        workspace = br_max(workspace, br_linear_workspace_bytes(group->shape, linear));
        if (i + 1 == group->count || linear[1].context != linear->context)
            bytes = br_size_sum(bytes, workspace);
    }
    return bytes;
}

static bitroof_status build_inputs(session *all, bitroof_context *context)
{
    for (int i = 0; i < BUFFER_COUNT; i++)
        BR_TRY(br_device_allocate(context, shared_bytes(all->group, i), &all->buffers[i]));
    for (int tensor = X; tensor <= DY; tensor++)
        BR_TRY(br_fill_random(context, all->inputs.random, tensor, all->buffers[tensor],
                              BITROOF_BF16, wide_bytes(all->group->shape, tensor) / 2));
    return BITROOF_OK;
}

/* A delayed layer's first step is a dynamic one, so it runs before the step that is checked. */
static bitroof_status start_case(session *all, int index, br_linear_outcome *outcome)
{
    const br_linear_case *linear = &all->group->cases[index];
    linear_run *run = &all->runs[index];
    *run = (linear_run){linear, &all->inputs, NULL, outcome,
                        br_linear_saved_bytes(all->group->shape, linear)};
    all->candidates[index] = candidate_for(all->group->shape, linear, all->buffers);
    all->candidates[index].user = run;
    BR_TRY(bitroof_linear_create(linear->context, &run->layer, &linear->options));
    BR_TRY(br_check_interrupt(all->group->options->keep_going, br_error_of(linear->context)));
    for (int tensor = X; tensor <= DY; tensor++)
        if (linear->options.scaling_type[tensor] == BITROOF_SCALING_DELAYED)
            return run_step(run, all->buffers);
    return BITROOF_OK;
}

static bitroof_status measure(session *all, br_linear_outcome *outcomes, br_error *error)
{
    const br_linear_group *group = all->group;
    bitroof_context *context = group->cases[group->count - 1].context;
    bitroof_status status = build_inputs(all, context);
    for (int i = 0; i < group->count && status == BITROOF_OK; i++) {
        context = group->cases[i].context;
        status = start_case(all, i, &outcomes[i]);
    }
    if (status != BITROOF_OK) {
        *error = *br_error_of(context);
        return status;
    }
    BR_TRY(br_measure(all->candidates, group->count, group->options, all->timings, error));
    BR_TRY(br_measure_parts(all->candidates, all->timings, group->count, group->options, all->parts,
                            error));
    for (int i = 0; i < group->count; i++) {
        outcomes[i].timing = all->timings[i];
        memcpy(outcomes[i].part_s, all->parts[i].seconds, sizeof outcomes[i].part_s);
    }
    return BITROOF_OK;
}

bitroof_status br_measure_linears(const br_linear_group *group, const br_random *random,
                                  br_linear_outcome *outcomes, br_error *error)
{
    bitroof_context *context = group->cases[0].context;
    BR_TRY(br_check_memory(context, br_linear_bytes(group), error));
    const size_t count = (size_t)group->count;
    session all = {.group = group,
                   .inputs = {.shape = group->shape, .random = random},
                   .runs = calloc(count, sizeof *all.runs),
                   .candidates = calloc(count, sizeof *all.candidates),
                   .timings = calloc(count, sizeof *all.timings),
                   .parts = calloc(count, sizeof *all.parts)};
    const bitroof_status status = all.runs && all.candidates && all.timings && all.parts
                                      ? measure(&all, outcomes, error)
                                      : br_no_memory(error);
    for (size_t i = 0; all.runs && i < count; i++) {
        bitroof_linear_destroy(all.runs[i].layer);
        br_free_reserve(group->cases[i].context, &group->cases[i].context->workspace);
    }
    for (int i = 0; i < BUFFER_COUNT; i++)
        br_device_release(context, all.buffers[i]);
    free(all.runs);
    free(all.candidates);
    free(all.timings);
    free(all.parts);
    return status;
}
