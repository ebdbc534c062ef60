#include "ops/location.h"

#include "core/backend.h"
#include "cpu/system.h"

#include <inttypes.h>

bitroof_status br_check_location(bitroof_context *context, bitroof_location location)
{
    if ((unsigned)location > BITROOF_LOCATION_HOST_MAPPED)
        return br_invalid(&context->error, "options: %d is not a bitroof_location", (int)location);
    if (location != BITROOF_LOCATION_DEVICE && !context->backend->allocate_on_host)
        return br_fail(&context->error, BITROOF_UNSUPPORTED,
                       "options: the location in %s memory needs a GPU, but the context is on %s",
                       location == BITROOF_LOCATION_MANAGED ? "managed" : "host-mapped",
                       context->device.id);
    return BITROOF_OK;
}

/* Tables are touched at once, and Linux would kill the process rather than fail. */
bitroof_status br_allocate_placed(bitroof_context *context, const char *what, br_placed *block)
{
    const br_backend *backend = context->backend;
    const bool on_device = block->location == BITROOF_LOCATION_DEVICE;
    const int64_t available =
        on_device ? backend->available_bytes(context) : br_available_memory("");
    if (block->bytes > available)
        return br_fail(&context->error, BITROOF_OUT_OF_MEMORY,
                       "%s need %" PRId64 " bytes, but %s has %" PRId64 " free", what, block->bytes,
                       on_device ? context->device.id : "the host", available);
    return on_device ? backend->allocate(context, block->bytes, &block->memory)
                     : backend->allocate_on_host(context, block);
}

void br_release_placed(bitroof_context *context, const br_placed *block)
{
    if (block->location == BITROOF_LOCATION_DEVICE)
        context->backend->release(context, block->memory);
    else if (block->memory)
        context->backend->release_on_host(context, block);
}
