#include "results/own_kernel.h"

#include "ops/validate.h"

#include <inttypes.h>

/* So that no sum of them overflows, also as a double that is turned back. */
#define MAX_BUFFER_BYTES (INT64_C(1) << 56)
#define MAX_FLOPS (INT64_C(1) << 62)

static bitroof_status run(void *user, void *const *buffers)
{
    const br_own_kernel *kernel = user;
    const int result = kernel->given->run(kernel->given->user, buffers);
    return result ? br_fail(&kernel->context->error, BITROOF_SYSTEM_ERROR,
                            "%.200s: run returned %d", kernel->given->name, result)
                  : BITROOF_OK;
}

static bitroof_status check(void *user, void *const *buffers)
{
    const br_own_kernel *kernel = user;
    if (kernel->given->check(kernel->given->user, buffers))
        return br_fail(&kernel->context->error, BITROOF_WRONG_RESULT,
                       "%.200s: failed its check, so nothing was timed", kernel->given->name);
    return BITROOF_OK;
}

static bitroof_status allocate(void *user, int64_t bytes, void **memory)
{
    const br_own_kernel *kernel = user;
    const int64_t alignment = kernel->context->device.alignment_bytes;
    uint8_t *start = kernel->given->allocate(kernel->given->user, bytes + alignment);
    if (!start)
        return br_fail(&kernel->context->error, BITROOF_OUT_OF_MEMORY,
                       "%.200s: allocate returned NULL for %" PRId64 " bytes", kernel->given->name,
                       bytes + alignment);
    *memory = start + -(uintptr_t)start % (uintptr_t)alignment;
    return BITROOF_OK;
}

static bool overlap(const bitroof_buffer *a, const bitroof_buffer *b)
{
    const uintptr_t first = (uintptr_t)a->data, second = (uintptr_t)b->data;
    return a->bytes && b->bytes && first < second + (uintptr_t)b->bytes &&
           second < first + (uintptr_t)a->bytes;
}

/* Copies would part what overlaps, and poisoning an output would destroy the other. */
static bitroof_status check_buffer(br_error *error, const bitroof_buffer *buffers, int index)
{
    const bitroof_buffer *buffer = &buffers[index];
    if (buffer->bytes < 0 || buffer->bytes > MAX_BUFFER_BYTES)
        return br_invalid(error, "buffer %d: bytes must be from 0 to 2^56", index);
    if (buffer->bytes && !buffer->data)
        return br_invalid(error, "buffer %d: data is NULL", index);
    if ((unsigned)buffer->use > BITROOF_BUFFER_UPDATED)
        return br_invalid(error, "buffer %d: %d is not a bitroof_buffer_use", index,
                          (int)buffer->use);
    for (int i = 0; i < index; i++)
        if ((buffer->use != BITROOF_BUFFER_INPUT || buffers[i].use != BITROOF_BUFFER_INPUT) &&
            overlap(buffer, &buffers[i]))
            return br_invalid(
                error, "buffers %d and %d overlap in memory; list it once, as updated", i, index);
    return BITROOF_OK;
}

static bitroof_status find_arithmetic(br_error *error, bitroof_format id, br_arithmetic *type)
{
    const br_format *format = br_format_of(id ? id : BITROOF_FP32);
    switch (format ? format->family : BR_FAMILY_FUSED) {
    case BR_FAMILY_WIDE:
        *type = format->id == BITROOF_FP32 ? BR_ARITHMETIC_FP32 : BR_ARITHMETIC_BF16;
        return BITROOF_OK;
    case BR_FAMILY_FP8: *type = BR_ARITHMETIC_FP8; return BITROOF_OK;
    case BR_FAMILY_FP4: *type = BR_ARITHMETIC_FP4; return BITROOF_OK;
    case BR_FAMILY_INT8: *type = BR_ARITHMETIC_INT8; return BITROOF_OK;
    default: return br_invalid(error, "arithmetic must be fp32, fp16, bf16, fp8, e2m1 or int8");
    }
}

static bitroof_status find_cost(br_error *error, const bitroof_kernel *given, br_cost *cost)
{
    if (given->flops < 0 || given->flops > MAX_FLOPS)
        return br_invalid(error, "flops must be from 0 to 2^62");
    if (given->buffer_count < 0 || given->buffer_count > BR_MAX_BUFFERS)
        return br_invalid(error, "has %d buffers, and the limit is %d", given->buffer_count,
                          BR_MAX_BUFFERS);
    if (given->buffer_count && !given->buffers)
        return br_invalid(error, "buffers is NULL");
    *cost = (br_cost){.flops = (double)given->flops};
    for (int i = 0; i < given->buffer_count; i++) {
        const bitroof_buffer *buffer = &given->buffers[i];
        BR_TRY(check_buffer(error, given->buffers, i));
        cost->read_bytes += buffer->use == BITROOF_BUFFER_OUTPUT ? 0 : buffer->bytes;
        cost->written_bytes += buffer->use == BITROOF_BUFFER_INPUT ? 0 : buffer->bytes;
    }
    return find_arithmetic(error, given->arithmetic, &cost->arithmetic);
}

static bitroof_status check_kernel(br_error *error, const bitroof_kernel *given,
                                   br_cache_mode cache, br_cost *cost)
{
    if (!given->run)
        return br_invalid(error, "run is NULL");
    BR_TRY(find_cost(error, given, cost));
    if (cache == BR_ROTATE && cost->read_bytes + cost->written_bytes == 0)
        return br_invalid(error, "has no bytes to rotate; list its buffers, or use hot or flush");
    return BITROOF_OK;
}

bitroof_status br_adopt_kernel(bitroof_context *context, const bitroof_kernel *given,
                               br_cache_mode cache, br_own_kernel *kernel, br_candidate *candidate)
{
    br_error *error = &context->error;
    BR_TRY(br_check_size(error, "kernel", given, sizeof *given));
    if (!given->name || !*given->name)
        return br_invalid(error, "kernel: needs a name");
    *kernel = (br_own_kernel){.context = context, .given = given};
    if (check_kernel(error, given, cache, &kernel->cost) != BITROOF_OK) {
        br_error_prefix(error, "%.200s", given->name);
        return BITROOF_INVALID_ARGUMENT;
    }
    *candidate = (br_candidate){.context = context,
                                .cache = cache,
                                .buffer_count = given->buffer_count,
                                .run = run,
                                .check = given->check ? check : NULL,
                                .user = kernel,
                                .allocate = given->allocate ? allocate : NULL};
    for (int i = 0; i < given->buffer_count; i++)
        candidate->buffers[i] = (br_buffer){given->buffers[i].data, given->buffers[i].bytes,
                                            given->buffers[i].use == BITROOF_BUFFER_OUTPUT};
    return BITROOF_OK;
}
