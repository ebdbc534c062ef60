#include "private.h"

#include "core/backend.h"
#include "cpu/system.h"

const br_device_info *br_device_of(const bitroof_context *context)
{
    return &context->device;
}

br_error *br_error_of(bitroof_context *context)
{
    return &context->error;
}

int64_t br_device_available_bytes(bitroof_context *context)
{
    return context->backend->available_bytes(context);
}

bitroof_status br_device_allocate(bitroof_context *context, int64_t bytes, void **memory)
{
    return context->backend->allocate(context, bytes, memory);
}

void br_device_release(bitroof_context *context, void *memory)
{
    context->backend->release(context, memory);
}

bitroof_status br_device_copy(bitroof_context *context, void *to, const void *from, int64_t bytes)
{
    return context->backend->copy(context, to, from, bytes);
}

bitroof_status br_device_fill(bitroof_context *context, void *to, int byte, int64_t bytes)
{
    return context->backend->fill(context, to, byte, bytes);
}

bitroof_status br_device_time(bitroof_context *context, br_work *work, void *user, double *seconds)
{
    return context->backend->time(context, work, user, seconds);
}

int64_t br_host_available_bytes(void)
{
    return br_available_memory("");
}
