/* The primitives of simd.h for 64-bit Arm. */
#ifndef BR_CPU_SIMD_NEON_H
#define BR_CPU_SIMD_NEON_H

#include <arm_neon.h>

enum { LANES = 4, LANE_BITS = 2, REGISTERS = 32 };
#include "cpu/simd/types.h"

BR_INLINE vu8 load_bytes(const void *source, int64_t count)
{
    const uint8_t *from = source;
    if (count == VECTOR_BYTES)
        return load_vector(from);
    uint64_t first = 0, rest = 0;
    if (count & 8)
        memcpy(&first, from, 8);
    BR_UNROLL
    for (int piece = 4; piece > 0; piece /= 2) {
        uint64_t word = 0;
        if (count & piece)
            memcpy(&word, from + (count & -2 * piece), (size_t)piece);
        rest |= word << 8 * (count & 7 & -2 * piece);
    }
    return (vu8)(count & 8 ? (uint64x2_t){first, rest} : (uint64x2_t){rest, 0});
}

BR_INLINE void store_bytes(void *destination, vu8 vector, int64_t count)
{
    uint8_t *to = destination;
    const uint64_t first = ((uint64x2_t)vector)[0];
    if (count == VECTOR_BYTES) {
        store_vector(to, vector);
        return;
    }
    if (count & 8)
        memcpy(to, &first, 8);
    store_word_in_pieces(to + (count & 8), count & 8 ? ((uint64x2_t)vector)[1] : first, count);
}

/* Arm's cores notice a stream of whole lines, and stop fetching them, by themselves. */
BR_INLINE void stream_bytes(void *to, vu8 vector, int64_t count)
{
    store_bytes(to, vector, count);
}

BR_INLINE void finish_streaming(void)
{
}

BR_INLINE vf32 multiply_add(vf32 a, vf32 b, vf32 c)
{
    return vfmaq_f32(c, a, b);
}

BR_INLINE vf32 square_root(vf32 values)
{
    return vsqrtq_f32(values);
}

BR_INLINE vf32 min_keeping_nan(vf32 limit, vf32 value)
{
    return vminq_f32(limit, value);
}

BR_INLINE vi32 max_i32(vi32 a, vi32 b)
{
    return vmaxq_s32(a, b);
}

BR_INLINE vu32 max_u32(vu32 a, vu32 b)
{
    return vmaxq_u32(a, b);
}

BR_INLINE vi16 max_i16(vi16 a, vi16 b)
{
    return vmaxq_s16(a, b);
}

BR_INLINE vu16 max_u16(vu16 a, vu16 b)
{
    return vmaxq_u16(a, b);
}

BR_INLINE vu8 max_u8(vu8 a, vu8 b)
{
    return vmaxq_u8(a, b);
}

BR_INLINE vu32 min_u32(vu32 a, vu32 b)
{
    return vminq_u32(a, b);
}

BR_INLINE vu16 min_u16(vu16 a, vu16 b)
{
    return vminq_u16(a, b);
}

BR_INLINE vu8 min_u8(vu8 a, vu8 b)
{
    return vminq_u8(a, b);
}

BR_INLINE vi32 round_to_i32(vf32 values)
{
    return vcvtnq_s32_f32(values);
}

BR_INLINE vi32 widen_i8(vu8 raw)
{
    return vmovl_s16(vget_low_s16(vmovl_s8(vget_low_s8((vi8)raw))));
}

BR_INLINE vu32 widen_u8(vu8 raw)
{
    return (vu32)vqtbl1q_u8(raw, (vu8)(lane_numbers() | 0xFFFFFF00u));
}

BR_INLINE vu32 widen_u16(vu8 raw)
{
    return vmovl_u16(vget_low_u16((vu16)raw));
}

BR_INLINE vi16 widen_i8_to_i16(vu8 raw)
{
    return vmovl_s8(vget_low_s8((vi8)raw));
}

BR_INLINE vu8 repeat_16_bytes(const void *from)
{
    return load_vector(from);
}

BR_INLINE vu8 look_up_bytes(vu8 table, vu8 indices)
{
    return vqtbl1q_u8(table, indices);
}

BR_INLINE vu32 permute(vu32 vector, vu32 sources)
{
    return (vu32)look_up_bytes((vu8)vector, (vu8)(sources * 0x04040404 + 0x03020100));
}

BR_INLINE vi16 multiply_add_bytes(vu8 small, vu8 signed_bytes)
{
    const vi8 a = (vi8)small, b = (vi8)signed_bytes;
    return vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
}

#ifdef BR_WORDS_INT8
enum { DOT_BYTES_IS_UNSIGNED = 0 };

BR_INLINE vi32 dot_bytes(vu32 a, vu32 b, vi32 sum)
{
    return vdotq_s32(sum, (vi8)a, (vi8)b);
}
#endif

BR_INLINE vi16 even_bytes_times_16(vu8 raw)
{
    return (vi16)((vu16)raw << 8) >> 4;
}

BR_INLINE vu32 spread_nibbles(vu8 raw)
{
    return vdupq_laneq_u32((vu32)raw, 0) >> (lane_numbers() * 4);
}

/* The tables hold the two high bytes of each value. */
BR_INLINE vf32 decode_e2m1(vu32 codes)
{
    const uint8x16x2_t tables = {
        {{0, 0, 0x80, 0xC0, 0, 0x40, 0x80, 0xC0, 0, 0, 0x80, 0xC0, 0, 0x40, 0x80, 0xC0},
         {0, 0x3F, 0x3F, 0x3F, 0x40, 0x40, 0x40, 0x40, 0x80, 0xBF, 0xBF, 0xBF, 0xC0, 0xC0, 0xC0,
          0xC0}}};
    return (vf32)vqtbl2q_u8(tables, (vu8)((codes & 0xF) * 0x01010000u + 0x10000000u));
}

BR_INLINE vf32 widen_fp16(vu8 raw)
{
    return vcvt_f32_f16(vget_low_f16(vreinterpretq_f16_u8(raw)));
}

BR_INLINE vu8 narrow_fp16(vf32 values)
{
    return vcombine_u8(vreinterpret_u8_f16(vcvt_f16_f32(values)), vdup_n_u8(0));
}

BR_INLINE void widen_fp16_bytes(vu8 low, vu8 high, vf32 values[4])
{
    const vu8 halves[2] = {vzip1q_u8(low, high), vzip2q_u8(low, high)};
    BR_UNROLL
    for (int64_t i = 0; i < 2; i++) {
        values[2 * i] = widen_fp16(halves[i]);
        values[2 * i + 1] = vcvt_high_f32_f16(vreinterpretq_f16_u8(halves[i]));
    }
}

BR_INLINE void widen_e5m2(vu8 codes, vf32 values[4])
{
    widen_fp16_bytes((vu8){0}, codes, values);
}

/* Shifted right, a signed code repeats its sign in fp16's top exponent bit. That bit must be 0,
 * except in the two NaN codes, and bit 7 of code + 1 says when to flip it. */
BR_INLINE void widen_e4m3_over_256(vu8 codes, vf32 values[4])
{
    widen_fp16_bytes(codes << 7, (vu8)((vi8)codes >> 1) ^ ((codes + 1) >> 1 & 0x40), values);
}

BR_INLINE vu8 pack_u16(vu32 first, vu32 second)
{
    return (vu8)vuzp1q_u16((vu16)first, (vu16)second);
}

BR_INLINE vi16 narrow_to_i16(vi32 a, vi32 b)
{
    return vqmovn_high_s32(vqmovn_s32(a), b);
}

BR_INLINE vu8 narrow_to_u8(vi16 a, vi16 b)
{
    return vqmovun_high_s16(vqmovun_s16(a), b);
}

BR_INLINE vu8 narrow_to_i8(vi16 a, vi16 b)
{
    return (vu8)vqmovn_high_s16(vqmovn_s16(a), b);
}

BR_INLINE vi32 multiply_add_halves(vi16 a, vi16 b)
{
    return vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
}

BR_INLINE vu8 order_narrowed_bytes(vu8 bytes)
{
    return bytes;
}

BR_INLINE bool any_nan(const vf32 values[4])
{
    return __builtin_isnan(
        vmaxvq_f32(vmaxq_f32(vmaxq_f32(values[0], values[1]), vmaxq_f32(values[2], values[3]))));
}

BR_INLINE vu8 pack_nibbles(vu8 codes)
{
    const vu8 pairs = (vu8)vsraq_n_u16((vu16)codes, (vu16)codes, 4);
    return vuzp1q_u8(pairs, pairs);
}

BR_INLINE void deinterleave(vu32 a, vu32 b, vu32 *even, vu32 *odd)
{
    *even = vuzp1q_u32(a, b);
    *odd = vuzp2q_u32(a, b);
}

BR_INLINE void unzip(vu32 a, vu32 b, int round, vu32 *even, vu32 *odd)
{
    (void)round;
    deinterleave(a, b, even, odd);
}

#endif
