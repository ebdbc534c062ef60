#include "measure/cache.h"

#include "core/backend.h"
enum { CACHE_MULTIPLE = 4 };

int64_t br_beyond_cache_bytes(const br_device_info *device)
{
    return br_round_up(CACHE_MULTIPLE * br_last_cache_bytes(device),
                       br_max(device->threads, 1) * BR_PROBE_GRANULE_BYTES);
}

static int64_t padded(int64_t bytes, int64_t multiple)
{
    return br_size_product(br_ceil_div(bytes, multiple), multiple);
}

br_rotation br_plan_rotation(const br_candidate *candidate, const br_measure_options *options)
{
    const br_device_info *device = &candidate->context->device;
    br_rotation rotation = {.candidate = candidate, .sets = 1};
    for (int i = 0; i < candidate->buffer_count; i++) {
        const int64_t bytes = candidate->buffers[i].bytes;
        rotation.offsets[i] = rotation.set_bytes;
        rotation.set_bytes =
            br_size_sum(rotation.set_bytes, padded(bytes, device->alignment_bytes));
        /* Padding evicts nothing, so only the lines that hold data count toward the size. */
        rotation.touched_bytes =
            br_size_sum(rotation.touched_bytes, padded(bytes, BR_CACHE_LINE_BYTES));
    }
    const int64_t beyond_cache = br_beyond_cache_bytes(device);
    if (candidate->cache == BR_ROTATE && rotation.touched_bytes > 0)
        rotation.sets =
            br_ceil_div(options->rotating_bytes ? options->rotating_bytes : beyond_cache,
                        rotation.touched_bytes);
    if (candidate->cache == BR_FLUSH)
        rotation.sweep_bytes = beyond_cache;
    return rotation;
}

/* Every set is a copy. Candidates may share their originals, and would warm them for each other. */
int64_t br_rotation_bytes(const br_rotation *rotation)
{
    return rotation->sets > 1 ? br_size_product(rotation->sets, rotation->set_bytes)
                              : rotation->sweep_bytes;
}

/* Doubles the filled part, since a tiny set has millions of copies. */
static bitroof_status fill_sets(const br_rotation *rotation)
{
    const br_candidate *candidate = rotation->candidate;
    bitroof_context *context = candidate->context;
    for (int i = 0; i < candidate->buffer_count; i++)
        if (candidate->buffers[i].bytes)
            BR_TRY(context->backend->copy(context, rotation->memory + rotation->offsets[i],
                                          candidate->buffers[i].data, candidate->buffers[i].bytes));
    const int64_t total = br_rotation_bytes(rotation);
    for (int64_t filled = rotation->set_bytes; filled < total; filled *= 2)
        BR_TRY(context->backend->copy(context, rotation->memory + filled, rotation->memory,
                                      br_min(filled, total - filled)));
    /* The last copy read the first sets. One pass in order leaves them the coldest again. */
    const int64_t granule = br_max(context->device.threads, 1) * BR_PROBE_GRANULE_BYTES;
    const br_memory_probe pass = {BR_READ, 0, rotation->memory, total - total % granule, 1};
    return pass.bytes ? context->backend->probe_memory(context, &pass) : BITROOF_OK;
}

bitroof_status br_start_rotation(br_rotation *rotation)
{
    const br_candidate *candidate = rotation->candidate;
    bitroof_context *context = candidate->context;
    const int64_t bytes = br_rotation_bytes(rotation);
    if (bytes == 0)
        return BITROOF_OK;
    void *memory;
    BR_TRY(candidate->allocate ? candidate->allocate(candidate->user, bytes, &memory)
                               : context->backend->allocate(context, bytes, &memory));
    rotation->memory = memory;
    /* Pages that were never written all map to one page of zeros, which would evict nothing. */
    return rotation->sweep_bytes ? context->backend->fill(context, memory, 0x5A, bytes)
                                 : fill_sets(rotation);
}

void br_stop_rotation(br_rotation *rotation)
{
    if (!rotation->memory || rotation->candidate->allocate)
        return;
    bitroof_context *context = rotation->candidate->context;
    context->backend->release(context, rotation->memory);
    rotation->memory = NULL;
}

void br_next_buffers(br_rotation *rotation, void *buffers[BR_MAX_BUFFERS])
{
    const br_candidate *candidate = rotation->candidate;
    for (int i = 0; i < candidate->buffer_count; i++)
        buffers[i] = rotation->sets > 1 ? rotation->memory + rotation->next * rotation->set_bytes +
                                              rotation->offsets[i]
                                        : candidate->buffers[i].data;
    if (++rotation->next == rotation->sets)
        rotation->next = 0;
}

bitroof_status br_evict(const br_rotation *rotation)
{
    bitroof_context *context = rotation->candidate->context;
    const br_memory_probe sweep = {BR_READ, 0, rotation->memory, rotation->sweep_bytes, 1};
    return context->backend->probe_memory(context, &sweep);
}
