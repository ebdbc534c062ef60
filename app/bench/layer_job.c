#include "bench/layer_job.h"

#include "bench/check.h"
#include "bench/producer_check.h"
#include "core/backend.h"
#include "ops/producer.h"

#include <stdlib.h>

/* Staging for the inputs, the check's samples and the kernels' scratch. */
#define WORKING_BYTES (64 * BR_MIB)
#define NORM_EPSILON 1e-5f

enum { NONE = -1, NORM_WEIGHT_TENSOR = BR_LAYER_TENSOR_COUNT, NORM_BIAS_TENSOR };

static const bitroof_operation operations[BR_NEIGHBOUR_COUNT] = {
    [BR_RELU] = BITROOF_OP_RELU,         [BR_GELU] = BITROOF_OP_GELU_TANH,
    [BR_SILU_MUL] = BITROOF_OP_SILU_MUL, [BR_LAYERNORM] = BITROOF_OP_LAYERNORM,
    [BR_RMSNORM] = BITROOF_OP_RMSNORM,   [BR_SIGMOID] = BITROOF_OP_SIGMOID,
    [BR_RESIDUAL] = BITROOF_OP_ADD};

static const struct pass_tensors {
    const char *result;
    int in, other, gradient, out, other_out;
} passes[] = {
    [BR_PASS_BEFORE] = {"x", BR_LAYER_IN, BR_LAYER_OTHER, NONE, BR_LAYER_X, NONE},
    [BR_PASS_AFTER] = {"the output", BR_LAYER_Y, BR_LAYER_RESIDUAL, NONE, BR_LAYER_Z, NONE},
    [BR_PASS_AFTER_BACKWARD] = {"dy", BR_LAYER_Y, NONE, BR_LAYER_DZ, BR_LAYER_DY, NONE},
    [BR_PASS_BEFORE_BACKWARD] = {"the input's gradient", BR_LAYER_IN, BR_LAYER_OTHER, BR_LAYER_DX,
                                 BR_LAYER_DIN, BR_LAYER_DOTHER}};

static bitroof_operation operation_of(const br_layer_case *layer, br_pass pass)
{
    return operations[pass == BR_PASS_BEFORE || pass == BR_PASS_BEFORE_BACKWARD ? layer->before
                                                                                : layer->after];
}

/* A sum hands its gradient on as it is. */
bool br_has_pass(const br_layer_case *layer, br_pass pass)
{
    const bitroof_operation operation = operation_of(layer, pass);
    return operation && (passes[pass].gradient == NONE ||
                         (layer->mode == BR_TRAINING && operation != BITROOF_OP_ADD));
}

static struct pass_tensors tensors_of(const br_layer_case *layer, br_pass pass)
{
    struct pass_tensors used = passes[pass];
    if (!br_takes_other(operation_of(layer, pass)))
        used.other = used.other_out = NONE;
    return used;
}

bitroof_matrix br_layer_matrix(const br_layer_case *layer, br_layer_tensor tensor,
                               void *const *tensors)
{
    const unsigned like_w = 1u << BR_LAYER_W | 1u << BR_LAYER_DW,
                   like_y = 1u << BR_LAYER_Y | 1u << BR_LAYER_DY | 1u << BR_LAYER_RESIDUAL |
                            1u << BR_LAYER_Z | 1u << BR_LAYER_DZ;
    const br_shape shape = layer->shape;
    return bitroof_dense(tensors ? tensors[tensor] : NULL, BITROOF_BF16,
                         like_w >> tensor & 1 ? shape.n : shape.m,
                         like_y >> tensor & 1 ? shape.n : shape.k);
}

br_buffer br_layer_buffer(const br_layer_case *layer, br_layer_tensor tensor)
{
    const int index = (int)tensor;
    bool is_used = tensor <= BR_LAYER_W || tensor == BR_LAYER_Y ||
                   (layer->mode == BR_TRAINING && tensor <= BR_LAYER_DW);
    bool is_output = tensor >= BR_LAYER_Y && tensor <= BR_LAYER_DW;
    for (br_pass pass = BR_PASS_BEFORE; pass <= BR_PASS_BEFORE_BACKWARD; pass++) {
        if (!br_has_pass(layer, pass))
            continue;
        const struct pass_tensors used = tensors_of(layer, pass);
        is_output |= index == used.out || index == used.other_out;
        is_used |= index == used.in || index == used.other || index == used.gradient ||
                   index == used.out || index == used.other_out;
    }
    const bitroof_matrix matrix = br_layer_matrix(layer, tensor, NULL);
    const int64_t bytes = br_wide_bytes(matrix.format, matrix.rows, matrix.cols);
    return (br_buffer){NULL, is_used ? bytes : 0, is_output};
}

/* x and dy count again for their copies on the host, and x for a producer's workspace. */
int64_t br_layer_job_bytes(const br_layer_case *layer)
{
    int64_t bytes = br_size_sum(WORKING_BYTES, br_size_product(layer->shape.k, 4));
    for (br_layer_tensor tensor = 0; tensor < BR_LAYER_TENSOR_COUNT; tensor++) {
        const br_buffer buffer = br_layer_buffer(layer, tensor);
        const int extra = !buffer.is_output ? 0 : tensor == BR_LAYER_X ? 2 : tensor == BR_LAYER_DY;
        bytes = br_size_sum(bytes, br_size_product(buffer.bytes, 1 + extra));
    }
    return bytes;
}

static br_view view_of(const br_layer_case *layer, int tensor, void *const *tensors)
{
    if (tensor == NONE)
        return (br_view){0};
    const bitroof_matrix matrix = br_layer_matrix(layer, tensor, tensors);
    return br_dense_view(matrix.data, BITROOF_BF16, matrix.rows, matrix.cols);
}

br_production br_production_of(const br_layer_job *job, br_pass pass, void *const *tensors)
{
    const br_layer_case *layer = &job->group->layer;
    const struct pass_tensors used = tensors_of(layer, pass);
    br_production production = {.operation = operation_of(layer, pass),
                                .in = view_of(layer, used.in, tensors),
                                .other = view_of(layer, used.other, tensors),
                                .gradient = view_of(layer, used.gradient, tensors),
                                .out = view_of(layer, used.out, tensors),
                                .other_out = view_of(layer, used.other_out, tensors)};
    if (br_is_norm(production.operation)) {
        production.epsilon = NORM_EPSILON;
        production.weight = br_dense_view(job->norm_weight, BITROOF_BF16, 1, layer->shape.k);
        production.bias = br_dense_view(job->norm_bias, BITROOF_BF16, 1, layer->shape.k);
    }
    return production;
}

/* A forward pass as the public calls take it. */
typedef struct public_pass {
    bitroof_matrix in, other, weight, bias, out;
    bitroof_producer producer;
} public_pass;

static const bitroof_matrix *matrix_of(const br_view *view, bitroof_matrix *matrix)
{
    *matrix = bitroof_dense(view->data, BITROOF_BF16, view->rows, view->cols);
    return view->data ? matrix : NULL;
}

static void make_public(const br_production *production, public_pass *pass)
{
    matrix_of(&production->in, &pass->in);
    matrix_of(&production->out, &pass->out);
    pass->producer = (bitroof_producer){sizeof pass->producer,
                                        production->operation,
                                        production->epsilon,
                                        matrix_of(&production->other, &pass->other),
                                        matrix_of(&production->weight, &pass->weight),
                                        matrix_of(&production->bias, &pass->bias)};
}

bitroof_status br_run_pass(bitroof_context *context, const br_layer_job *job, br_pass pass,
                           void *const *tensors)
{
    if (!br_has_pass(&job->group->layer, pass))
        return BITROOF_OK;
    const br_production production = br_production_of(job, pass, tensors);
    if (production.gradient.data) {
        BR_TRY(br_check_can_produce(context));
        return context->backend->produce(context, &production, NULL);
    }
    public_pass call;
    make_public(&production, &call);
    const bitroof_cast_options options = {.size = sizeof options, .producer = &call.producer};
    return bitroof_cast(context, &call.in, &call.out, &options);
}

bitroof_status br_quantize_before(bitroof_context *context, const br_layer_job *job,
                                  void *const *tensors, const bitroof_matrix *x,
                                  bitroof_quantize_options options)
{
    const br_production production = br_production_of(job, BR_PASS_BEFORE, tensors);
    public_pass call;
    make_public(&production, &call);
    options.producer = &call.producer;
    return bitroof_quantize(context, &call.in, x, &options);
}

static bitroof_status bring_to_host(bitroof_context *context, br_layer_job *job,
                                    br_layer_tensor tensor, void *const *tensors)
{
    const int64_t bytes = br_layer_buffer(&job->group->layer, tensor).bytes;
    if (!job->on_host[tensor] && bytes)
        job->on_host[tensor] = malloc((size_t)bytes);
    if (!job->on_host[tensor])
        return br_no_memory(br_error_of(context));
    job->random.overrides[tensor].values = job->on_host[tensor];
    return br_device_copy(context, job->on_host[tensor], tensors[tensor], bytes);
}

bitroof_status br_check_pass(bitroof_context *context, br_layer_job *job, br_pass pass,
                             void *const *tensors)
{
    if (!br_has_pass(&job->group->layer, pass))
        return BITROOF_OK;
    const br_production production = br_production_of(job, pass, tensors);
    BR_TRY(br_check_production(context, passes[pass].result, &production));
    return pass == BR_PASS_AFTER_BACKWARD ? bring_to_host(context, job, BR_LAYER_DY, tensors)
                                          : BITROOF_OK;
}

static bitroof_status new_random(br_layer_job *job, int tensor, int64_t bytes, void **data)
{
    BR_TRY(br_device_allocate(job->builder, bytes, data));
    return br_fill_random(job->builder, &job->random, tensor, *data, BITROOF_BF16, bytes / 2);
}

/* As in a real layer, w is scaled so that y has a variance near 1. A sigmoid would saturate
 * otherwise. A power of two changes no rounding error. */
bitroof_status br_open_layer_job(br_layer_job *job)
{
    const br_layer_case *layer = &job->group->layer;
    bitroof_context *context = job->builder;
    job->random.overrides[BR_LAYER_W].halvings = ilogb((double)layer->shape.k) / 2;
    for (br_layer_tensor tensor = 0; tensor < BR_LAYER_TENSOR_COUNT; tensor++) {
        const br_buffer buffer = br_layer_buffer(layer, tensor);
        void **data = &job->tensors[tensor];
        if (buffer.bytes)
            BR_TRY(buffer.is_output ? br_device_allocate(context, buffer.bytes, data)
                                    : new_random(job, (int)tensor, buffer.bytes, data));
    }
    if (!br_has_pass(layer, BR_PASS_BEFORE))
        return BITROOF_OK;
    if (br_is_norm(operations[layer->before]))
        BR_TRY(new_random(job, NORM_WEIGHT_TENSOR, 2 * layer->shape.k, &job->norm_weight));
    if (layer->before == BR_LAYERNORM)
        BR_TRY(new_random(job, NORM_BIAS_TENSOR, 2 * layer->shape.k, &job->norm_bias));
    BR_TRY(br_run_pass(context, job, BR_PASS_BEFORE, job->tensors));
    BR_TRY(br_check_pass(context, job, BR_PASS_BEFORE, job->tensors));
    return bring_to_host(context, job, BR_LAYER_X, job->tensors);
}

void br_close_layer_job(br_layer_job *job)
{
    bitroof_context *context = job->builder;
    for (int i = 0; i < BR_LAYER_TENSOR_COUNT; i++)
        br_device_release(context, job->tensors[i]);
    br_device_release(context, job->norm_weight);
    br_device_release(context, job->norm_bias);
    for (int i = 0; i < BR_COUNT(job->on_host); i++)
        free(job->on_host[i]);
    for (int i = 0; i < job->group->count; i++)
        br_free_reserve(job->group->runs[i].context, &job->group->runs[i].context->workspace);
}

bitroof_status br_blame_run(const br_layer_run *run, bitroof_status status)
{
    return br_blame_kernel(run->context, status, "the %s layer", run->recipe->name);
}

br_cost br_with_traffic(br_cost cost, const br_candidate *candidate, unsigned results)
{
    cost.read_bytes = cost.written_bytes = 0;
    for (int i = 0; i < candidate->buffer_count; i++) {
        const br_buffer *buffer = &candidate->buffers[i];
        if (!buffer->is_output)
            cost.read_bytes = br_size_sum(cost.read_bytes, buffer->bytes);
        else if (results >> i & 1)
            cost.written_bytes = br_size_sum(cost.written_bytes, buffer->bytes);
    }
    return cost;
}
