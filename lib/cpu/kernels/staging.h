/* Sends rows of any length and alignment around the cache. They are written to a buffer in L1, and
 * leave it as whole lines. */
#ifndef BR_CPU_KERNELS_STAGING_H
#define BR_CPU_KERNELS_STAGING_H

#include "cpu/simd/simd.h"

enum { STAGE_BYTES = 4096, STAGE_LAG_BYTES = 256, STAGE_MAX_ROW_BYTES = 16384 };

typedef struct stage {
    uintptr_t destination; /* of the buffer's first byte */
    int64_t sent, filled;
    uint8_t *buffer;
} stage;

typedef struct stage_buffer {
    _Alignas(
        BR_CACHE_LINE_BYTES) uint8_t bytes[STAGE_BYTES + STAGE_MAX_ROW_BYTES + BR_CACHE_LINE_BYTES];
} stage_buffer;

BR_INLINE bool can_stage(int64_t row_bytes, int64_t stride_bytes)
{
    return row_bytes == stride_bytes && row_bytes <= STAGE_MAX_ROW_BYTES;
}

BR_INLINE stage start_stage(stage_buffer *buffer, void *destination)
{
    const uintptr_t offset = (uintptr_t)destination % BR_CACHE_LINE_BYTES;
    return (stage){(uintptr_t)destination - offset, (int64_t)offset, (int64_t)offset,
                   buffer->bytes};
}

BR_INLINE void send_partial_line(stage *rows, int64_t end)
{
    memcpy((void *)(rows->destination + (uintptr_t)rows->sent), rows->buffer + rows->sent,
           (size_t)(end - rows->sent));
    rows->sent = end;
}

BR_INLINE void send_lines(stage *rows, int64_t end)
{
    if (__builtin_expect(rows->sent % BR_CACHE_LINE_BYTES, 0) && end >= BR_CACHE_LINE_BYTES)
        send_partial_line(rows, BR_CACHE_LINE_BYTES);
    for (; rows->sent + BR_CACHE_LINE_BYTES <= end; rows->sent += BR_CACHE_LINE_BYTES) {
        BR_UNROLL
        for (int64_t i = 0; i < BR_CACHE_LINE_BYTES; i += VECTOR_BYTES)
            stream_bytes((void *)(rows->destination + (uintptr_t)(rows->sent + i)),
                         load_vector(rows->buffer + rows->sent + i), VECTOR_BYTES);
    }
}

/* Lines are sent a little late, because loading bytes that were only just stored would stall. */
BR_INLINE void send_lines_before(stage *rows, const uint8_t *unwritten)
{
    send_lines(rows, unwritten - rows->buffer - STAGE_LAG_BYTES);
}

/* Where to write the next row. */
BR_INLINE uint8_t *stage_row(stage *rows, int64_t bytes)
{
    send_lines_before(rows, rows->buffer + rows->filled);
    if (rows->sent >= STAGE_BYTES - 2 * STAGE_LAG_BYTES) {
        for (int64_t at = 0; at < rows->filled - rows->sent; at += VECTOR_BYTES)
            store_vector(rows->buffer + at, load_vector(rows->buffer + rows->sent + at));
        rows->destination += (uintptr_t)rows->sent;
        rows->filled -= rows->sent;
        rows->sent = 0;
    }
    rows->filled += bytes;
    return rows->buffer + rows->filled - bytes;
}

BR_INLINE void finish_stage(stage *rows)
{
    send_lines(rows, rows->filled);
    send_partial_line(rows, rows->filled);
    finish_streaming();
}

#endif
