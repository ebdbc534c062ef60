/* The codes of fused rows, a vector at a time. */
#ifndef BR_CPU_KERNELS_FUSED_H
#define BR_CPU_KERNELS_FUSED_H

#include "core/fused.h"
#include "cpu/kernels/encode.h"

/* Constants for which a loop is compiled. */
typedef struct fused_shape {
    element wide;
    int bits;
} fused_shape;

/* The bytes to move for the last `count` codes of a row. A whole vector of them is cheaper, where
 * the trailer has room for the excess. */
BR_INLINE int64_t last_code_bytes(int bits, int64_t count)
{
    const int64_t whole = br_fused_code_bytes(bits, LANES);
    return whole <= br_fused_trailer_bytes(bits) ? whole : br_fused_code_bytes(bits, count);
}

BR_INLINE vf32 load_codes(int bits, const uint8_t *from, int64_t bytes)
{
    vu32 codes;
    if (bits == 2) {
        uint32_t word = 0;
        memcpy(&word, from, LANES / 4);
        codes = splat_u32(word) >> (2 * lane_numbers()) & 3;
    } else {
        codes = bits == 4 ? spread_nibbles(load_bytes(from, bytes)) & 0xF
                          : widen_u8(load_bytes(from, bytes));
    }
    return __builtin_convertvector((vi32)codes, vf32);
}

/* Clamps four vectors of integers to the range of the codes, and packs them. */
BR_INLINE vu8 pack_codes(int bits, const vi32 rounded[4])
{
    if (bits == 8)
        return pack_unsigned_bytes(rounded);
    const vu8 bytes = min_u8(pack_unsigned_bytes(rounded), splat_u8((1u << bits) - 1));
    if (bits == 4)
        return pack_nibbles(bytes);
    const vu32 pairs = (vu32)bytes | (vu32)bytes >> 6;
    const vi32 fours = (vi32)((pairs | pairs >> 12) & 0xFF);
    return pack_unsigned_bytes((const vi32[4]){fours, fours, fours, fours});
}

/* Field 0 of a trailer is the scale, and field 1 the bias. */
BR_INLINE vf32 load_row_field(int bits, const uint8_t *trailer, int64_t field)
{
    uint32_t wide;
    uint16_t half;
    if (bits == 8) {
        memcpy(&wide, trailer + 4 * field, sizeof wide);
        return (vf32)splat_u32(wide);
    }
    memcpy(&half, trailer + 2 * field, sizeof half);
    return widen_fp16((vu8)((vu16){0} + half));
}

#endif
