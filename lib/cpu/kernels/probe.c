/* Memory probes. Which number of streams is fastest, and whether prefetching or bypassing the cache
 * helps, differs between CPUs and between levels, so each choice is a variant. */
#include "cpu/kernels/encode.h"
#include "cpu/kernels/exports.h"

enum { LINE_VECTORS = BR_CACHE_LINE_BYTES / VECTOR_BYTES, PREFETCH_BYTES = 512 };

BR_INLINE void touch_line(br_access access, bool for_memory, uint8_t *line, int64_t copy_distance,
                          vu8 *digest)
{
    if (for_memory && access != BR_WRITE)
        prefetch_beyond(line, 1, PREFETCH_BYTES);
    BR_UNROLL
    for (int64_t i = 0; i < LINE_VECTORS; i++) {
        uint8_t *at = line + i * VECTOR_BYTES;
        if (access == BR_READ)
            *digest ^= load_vector(at);
        else if (access == BR_WRITE)
            put_bytes(at, *digest, VECTOR_BYTES, for_memory);
        else
            put_bytes(at + copy_distance, load_vector(at), VECTOR_BYTES, for_memory);
    }
}

BR_INLINE vu8 sweep(br_access access, bool for_memory, int streams, const br_memory_probe *probe)
{
    enum { LINES = 8 }; /* in each round, so that the loop's own cost does not limit L1 */
    uint8_t *buffer = probe->buffer;
    const int64_t bytes = access == BR_COPY ? probe->bytes / 2 : probe->bytes;
    const int64_t length = bytes / streams, passes = probe->passes;
    vu8 digests[LINES];
    BR_UNROLL
    for (int i = 0; i < LINES; i++)
        digests[i] = splat_u8(0x5A);
    for (int64_t pass = 0; pass < passes; pass++) {
        for (int64_t at = 0; at < length; at += (int64_t)LINES / streams * BR_CACHE_LINE_BYTES) {
            BR_UNROLL
            for (int64_t i = 0; i < LINES; i++)
                touch_line(access, for_memory,
                           buffer + at + i % streams * length + i / streams * BR_CACHE_LINE_BYTES,
                           bytes, &digests[i]);
        }
        __asm__ volatile("" ::: "memory"); /* every pass must really happen */
    }
    finish_streaming();
    BR_UNROLL
    for (int i = 1; i < LINES; i++)
        digests[0] ^= digests[i];
    return digests[0];
}

BR_INLINE vu8 sweep_streams(br_access access, bool for_memory, const br_memory_probe *probe)
{
    switch (probe->variant / 2) {
    case 0: return sweep(access, for_memory, 1, probe);
    case 1: return sweep(access, for_memory, 2, probe);
    case 2: return sweep(access, for_memory, 4, probe);
    default: return sweep(access, for_memory, 8, probe);
    }
}

BR_INLINE vu8 sweep_variant(br_access access, const br_memory_probe *probe)
{
    return probe->variant % 2 ? sweep_streams(access, true, probe)
                              : sweep_streams(access, false, probe);
}

void BR_PER_BUILD(br_probe_memory)(const br_memory_probe *probe, uint32_t *sink)
{
    const vu32 digest = (vu32)(probe->access == BR_READ    ? sweep_variant(BR_READ, probe)
                               : probe->access == BR_WRITE ? sweep_variant(BR_WRITE, probe)
                                                           : sweep_variant(BR_COPY, probe));
    *sink = 0;
    for (int lane = 0; lane < LANES; lane++)
        *sink ^= digest[lane];
}
