#include "ops/producer.h"

#include "ops/bench.h"
#include "ops/validate.h"

#include <inttypes.h>

static const char *const operation_names[] = {
    [BITROOF_OP_RELU] = "relu",       [BITROOF_OP_GELU_TANH] = "gelu_tanh",
    [BITROOF_OP_SIGMOID] = "sigmoid", [BITROOF_OP_SILU_MUL] = "silu_mul",
    [BITROOF_OP_ADD] = "add",         [BITROOF_OP_LAYERNORM] = "layernorm",
    [BITROOF_OP_RMSNORM] = "rmsnorm"};

typedef struct input {
    const char *name;
    const bitroof_matrix *matrix;
    bool taken, needed;
    int64_t rows;
    br_view *view;
} input;

static bitroof_status check_input(br_error *error, const input *given, const br_production *job,
                                  const br_operand *out)
{
    const char *operation = operation_names[job->operation];
    if (!given->matrix)
        return given->needed
                   ? br_invalid(error, "%s is NULL, and %s needs it", given->name, operation)
                   : BITROOF_OK;
    if (!given->taken)
        return br_invalid(error, "%s must be NULL for %s", given->name, operation);
    const br_role role = {given->name, BR_FAMILY_WIDE, BR_UNSCALED, false};
    br_operand checked;
    BR_TRY(br_check_matrix(error, &role, given->matrix, &checked));
    const br_view *view = &checked.values;
    if (view->format != job->in.format)
        return br_invalid(error, "%s: is %s, but in is %s", given->name, view->format->name,
                          job->in.format->name);
    if (view->rows != given->rows || view->cols != job->in.cols)
        return br_invalid(error,
                          "%s: is %" PRId64 " x %" PRId64 ", but must be %" PRId64 " x %" PRId64,
                          given->name, view->rows, view->cols, given->rows, job->in.cols);
    if (br_check_apart(error, given->name, &checked, out) != BITROOF_OK)
        return br_invalid(error, "%s and out overlap in memory", given->name);
    *given->view = *view;
    return BITROOF_OK;
}

bitroof_status br_check_can_produce(bitroof_context *context)
{
    if (context->backend->produce && context->backend->quantize_produced)
        return BITROOF_OK;
    return br_fail(&context->error, BITROOF_UNSUPPORTED, "producer: %s has no kernels for one",
                   context->device.name);
}

bitroof_status br_produce_gradient(bitroof_context *context, const br_production *production)
{
    BR_TRY(br_check_can_produce(context));
    return context->backend->produce(context, production, NULL);
}

bitroof_status br_check_producer(bitroof_context *context, const bitroof_producer *producer,
                                 const br_view *in, const br_operand *out,
                                 br_production *production)
{
    br_error *error = &context->error;
    BR_TRY(br_check_size(error, "producer", producer, sizeof *producer));
    const bitroof_operation operation = producer->operation;
    if (operation < BITROOF_OP_RELU || (int)operation >= BR_COUNT(operation_names))
        return br_invalid(error, "producer: %d is not a bitroof_operation", (int)operation);
    if (in->format->family != BR_FAMILY_WIDE)
        return br_invalid(error, "in: is %s, but a producer needs fp32, fp16 or bf16",
                          in->format->name);
    const bool is_norm = br_is_norm(operation), is_binary = br_takes_other(operation);
    if (!(producer->epsilon >= 0 && isfinite(producer->epsilon)))
        return br_invalid(error, "producer: epsilon is %g, and must be finite and not negative",
                          producer->epsilon);
    if (producer->epsilon != 0 && !is_norm)
        return br_invalid(error, "producer: epsilon applies to norms only");
    *production = (br_production){.operation = operation, .epsilon = producer->epsilon, .in = *in};
    const input inputs[] = {
        {"producer's other", producer->other, is_binary, is_binary, in->rows, &production->other},
        {"producer's weight", producer->weight, is_norm, false, 1, &production->weight},
        {"producer's bias", producer->bias, is_norm, false, 1, &production->bias}};
    for (int i = 0; i < BR_COUNT(inputs); i++)
        BR_TRY(check_input(error, &inputs[i], production, out));
    return br_check_can_produce(context);
}
