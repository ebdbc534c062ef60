/* The least and greatest values of rows, in the order of br_order_key. Float comparisons would not
 * give that for zeros and NaNs, but the bits do as integers: the signed maximum is the most
 * positive value, and the unsigned one the most negative. Only a row that lacks a sign needs more.
 */
#ifndef BR_CPU_KERNELS_EXTREMES_H
#define BR_CPU_KERNELS_EXTREMES_H

#include "cpu/kernels/decode.h"
#include "cpu/kernels/lanes.h"

/* In lanes as wide as the values. */
typedef struct extremes {
    vu32 positive, negative;
} extremes;

typedef struct batch_extremes {
    vu32 positive[LANES], negative[LANES];
} batch_extremes;

/* Up to LANES of them. */
typedef struct batch_rows {
    const uint8_t *first;
    int64_t count, stride_bytes, row_bytes;
} batch_rows;

typedef struct ranges {
    vf32 least, most;
} ranges;

BR_INLINE extremes including(element wide, extremes so_far, const uint8_t *vector)
{
    const vu32 raw = (vu32)load_vector(vector);
    return (extremes){combine(wide == FP32 ? MAX_I32 : MAX_I16, so_far.positive, raw),
                      combine(wide == FP32 ? MAX_U32 : MAX_U16, so_far.negative, raw)};
}

/* A search starts with this, so it needs no partial vector later. In a short row, the first value
 * stands in for those that are missing. */
BR_INLINE vu32 last_vector(element wide, const uint8_t *row, int64_t bytes)
{
    if (bytes >= VECTOR_BYTES)
        return (vu32)load_vector(row + bytes - VECTOR_BYTES);
    const vu32 raw = (vu32)load_bytes(row, bytes);
    if (wide == FP32)
        return select_u32((vi32)lane_numbers() < (int32_t)(bytes / 4), raw,
                          splat_u32(br_bits_of(*(const float *)row)));
    const vi16 numbers = (vi16)(lane_numbers() * 0x20002 + 0x10000);
    return select_u32((vi32)(numbers < (int16_t)(bytes / 2)), raw,
                      (vu32)((vu16){0} + *(const uint16_t *)row));
}

BR_INLINE extremes start_extremes(element wide, const uint8_t *row, int64_t bytes)
{
    const vu32 last = last_vector(wide, row, bytes);
    return (extremes){last, last};
}

/* 16-bit extremes go on in the high halves of 32-bit lanes. */
BR_INLINE vu32 in_32_bits(element wide, reduction how, vu32 halves)
{
    return wide == FP32 ? halves : combine(how, halves, halves << 16);
}

/* Searches the row's last `bytes`. */
BR_INLINE void finish_extremes(element wide, extremes found, const uint8_t *rest, int64_t bytes,
                               batch_extremes *batch, int64_t lane)
{
    for (; bytes > VECTOR_BYTES; bytes -= VECTOR_BYTES, rest += VECTOR_BYTES)
        found = including(wide, found, rest);
    batch->positive[lane] = in_32_bits(wide, MAX_I32, found.positive);
    batch->negative[lane] = in_32_bits(wide, MAX_U32, found.negative);
}

/* In a row of one sign, the unsigned minimum is the value nearest to zero. */
BR_INLINE vu32 nearest_to_zero(element wide, const batch_rows *rows)
{
    vu32 nearest[LANES];
    for (int64_t lane = 0; lane < LANES; lane++) {
        const uint8_t *row = rows->first + br_min(lane, rows->count - 1) * rows->stride_bytes;
        vu32 found = last_vector(wide, row, rows->row_bytes);
        for (int64_t at = 0; lane < rows->count && at + VECTOR_BYTES < rows->row_bytes;
             at += VECTOR_BYTES)
            found = combine(wide == FP32 ? MIN_U32 : MIN_U16, found, (vu32)load_vector(row + at));
        nearest[lane] = in_32_bits(wide, MIN_U32, found);
    }
    return reduce_each(MIN_U32, nearest);
}

BR_INLINE vu32 reduce_copy(reduction how, const vu32 rows[LANES])
{
    vu32 copies[LANES];
    BR_UNROLL
    for (int i = 0; i < LANES; i++)
        copies[i] = rows[i];
    return reduce_each(how, copies);
}

BR_INLINE vf32 value_of_extreme(element wide, vu32 bits)
{
    if (wide == FP16)
        return widen_fp16(pack_u16(bits >> 16, bits >> 16));
    return (vf32)(wide == BF16 ? bits & 0xFFFF0000u : bits);
}

/* One row in each lane. */
BR_INLINE ranges ranges_of(element wide, const batch_extremes *batch, const batch_rows *rows)
{
    vu32 most = reduce_copy(MAX_I32, batch->positive),
         least = reduce_copy(MAX_U32, batch->negative);
    const vi32 all_negative = (vi32)most < 0, none_negative = (vi32)least >= 0;
    if (any_set((all_negative | none_negative) & ((vi32)lane_numbers() < (int32_t)rows->count))) {
        const vu32 nearest =
            wide == FP32 ? nearest_to_zero(FP32, rows) : nearest_to_zero(FP16, rows);
        most = select_u32(all_negative, nearest, most);
        least = select_u32(none_negative, nearest, least);
    }
    return (ranges){value_of_extreme(wide, least), value_of_extreme(wide, most)};
}

#endif
