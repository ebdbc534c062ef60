/* The primitives of simd.h for AVX2 with FMA and F16C. */
#ifndef BR_CPU_SIMD_AVX2_H
#define BR_CPU_SIMD_AVX2_H

#include <immintrin.h>

enum { LANES = 8, LANE_BITS = 3, REGISTERS = 16 };
#include "cpu/simd/types.h"

BR_INLINE __m128i low_half(vu8 vector)
{
    return _mm256_castsi256_si128((__m256i)vector);
}

BR_INLINE __m128i high_half(vu8 vector)
{
    return _mm256_extracti128_si256((__m256i)vector, 1);
}

BR_INLINE vu8 load_ragged_bytes(const uint8_t *from, int64_t count)
{
    const vi32 lane = (vi32)lane_numbers();
    const int32_t whole = (int32_t)count / 4;
    vu32 vector = (vu32)_mm256_maskload_epi32((const int *)from, (__m256i)(lane < whole));
    if (count % 4) {
        const uint8_t *rest = from + (count & ~3);
        const int last = (int)(count % 4) - 1;
        const uint32_t word = rest[0] | rest[last / 2] << (last / 2 * 8) | rest[last] << (last * 8);
        vector |= (vu32)(lane == whole) & word;
    }
    return (vu8)vector;
}

BR_INLINE vu8 load_bytes(const void *from, int64_t count)
{
    if (__builtin_constant_p(count)) {
        switch (count) {
        case 32: return load_vector(from);
        case 16: return (vu8)_mm256_zextsi128_si256(_mm_loadu_si128(from));
        case 8: return (vu8)_mm256_zextsi128_si256(_mm_loadu_si64(from));
        case 4: return (vu8)_mm256_zextsi128_si256(_mm_loadu_si32(from));
        default: break;
        }
    }
    return load_ragged_bytes(from, count);
}

/* In pieces, because a masked store takes a dozen cycles on Zen and cannot split a 32-bit lane. */
BR_INLINE void store_bytes(void *destination, vu8 vector, int64_t count)
{
    uint8_t *to = destination;
    if (count == VECTOR_BYTES) {
        store_vector(to, vector);
        return;
    }
    __m128i rest = low_half(vector);
    if (count & 16) {
        _mm_storeu_si128((__m128i *)to, rest);
        rest = high_half(vector);
    }
    if (count & 8) {
        _mm_storeu_si64(to + (count & 16), rest);
        rest = _mm_srli_si128(rest, 8);
    }
    store_word_in_pieces(to + (count & 24), (uint64_t)_mm_cvtsi128_si64(rest), count);
}

/* In halves, so that the 16-byte alignment of malloc is enough. */
BR_INLINE void stream_bytes(void *to, vu8 vector, int64_t count)
{
    _mm_stream_si128(to, low_half(vector));
    if (count > 16)
        _mm_stream_si128((__m128i *)to + 1, high_half(vector));
}

BR_INLINE void finish_streaming(void)
{
    _mm_sfence();
}

BR_INLINE vf32 multiply_add(vf32 a, vf32 b, vf32 c)
{
    return _mm256_fmadd_ps(a, b, c);
}

BR_INLINE vf32 square_root(vf32 values)
{
    return _mm256_sqrt_ps(values);
}

BR_INLINE vf32 min_keeping_nan(vf32 limit, vf32 value)
{
    return _mm256_min_ps(limit, value);
}

BR_INLINE vi32 max_i32(vi32 a, vi32 b)
{
    return (vi32)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

BR_INLINE vu16 max_u16(vu16 a, vu16 b)
{
    return (vu16)_mm256_max_epu16((__m256i)a, (__m256i)b);
}

BR_INLINE vu8 max_u8(vu8 a, vu8 b)
{
    return (vu8)_mm256_max_epu8((__m256i)a, (__m256i)b);
}

BR_INLINE vu32 max_u32(vu32 a, vu32 b)
{
    return (vu32)_mm256_max_epu32((__m256i)a, (__m256i)b);
}

BR_INLINE vu32 min_u32(vu32 a, vu32 b)
{
    return (vu32)_mm256_min_epu32((__m256i)a, (__m256i)b);
}

BR_INLINE vi16 max_i16(vi16 a, vi16 b)
{
    return (vi16)_mm256_max_epi16((__m256i)a, (__m256i)b);
}

BR_INLINE vu16 min_u16(vu16 a, vu16 b)
{
    return (vu16)_mm256_min_epu16((__m256i)a, (__m256i)b);
}

BR_INLINE vu8 min_u8(vu8 a, vu8 b)
{
    return (vu8)_mm256_min_epu8((__m256i)a, (__m256i)b);
}

BR_INLINE vi32 round_to_i32(vf32 values)
{
    return (vi32)_mm256_cvtps_epi32((__m256)values);
}

BR_INLINE vi32 widen_i8(vu8 raw)
{
    return (vi32)_mm256_cvtepi8_epi32(low_half(raw));
}

BR_INLINE vu32 widen_u8(vu8 raw)
{
    return (vu32)_mm256_cvtepu8_epi32(low_half(raw));
}

BR_INLINE vu32 widen_u16(vu8 raw)
{
    return (vu32)_mm256_cvtepu16_epi32(low_half(raw));
}

BR_INLINE vi16 widen_i8_to_i16(vu8 raw)
{
    return (vi16)_mm256_cvtepi8_epi16(low_half(raw));
}

BR_INLINE vu8 repeat_16_bytes(const void *from)
{
    return (vu8)_mm256_broadcastsi128_si256(_mm_loadu_si128(from));
}

BR_INLINE vu8 look_up_bytes(vu8 table, vu8 indices)
{
    return (vu8)_mm256_shuffle_epi8((__m256i)table, (__m256i)indices);
}

BR_INLINE vi16 multiply_add_bytes(vu8 small, vu8 signed_bytes)
{
    return (vi16)_mm256_maddubs_epi16((__m256i)small, (__m256i)signed_bytes);
}

BR_INLINE vi16 even_bytes_times_16(vu8 raw)
{
    return (vi16)_mm256_maddubs_epi16(_mm256_set1_epi16(16), (__m256i)raw);
}

BR_INLINE vu32 spread_nibbles(vu8 raw)
{
    return (vu32)_mm256_broadcastd_epi32(low_half(raw)) >> (lane_numbers() * 4);
}

BR_INLINE vu32 permute(vu32 vector, vu32 sources)
{
    return (vu32)_mm256_permutevar8x32_epi32((__m256i)vector, (__m256i)sources);
}

BR_INLINE vf32 decode_e2m1(vu32 codes)
{
    const vf32 magnitudes = {0, 0.5f, 1, 1.5f, 2, 3, 4, 6};
    return (vf32)(permute((vu32)magnitudes, codes) | (codes << 28 & 1u << 31));
}

BR_INLINE vf32 widen_fp16(vu8 raw)
{
    return _mm256_cvtph_ps(low_half(raw));
}

BR_INLINE vu8 narrow_fp16(vf32 values)
{
    return (vu8)_mm256_castsi128_si256(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

/* Unpacking works within 128-bit halves, which only changes where each quarter ends up. */
BR_INLINE void widen_unpacked_fp16(__m256i low, __m256i high, vf32 values[4])
{
    values[0] = _mm256_cvtph_ps(low_half((vu8)low));
    values[1] = _mm256_cvtph_ps(low_half((vu8)high));
    values[2] = _mm256_cvtph_ps(high_half((vu8)low));
    values[3] = _mm256_cvtph_ps(high_half((vu8)high));
}

BR_INLINE void widen_e5m2(vu8 codes, vf32 values[4])
{
    const __m256i zero = _mm256_setzero_si256();
    widen_unpacked_fp16(_mm256_unpacklo_epi8(zero, (__m256i)codes),
                        _mm256_unpackhi_epi8(zero, (__m256i)codes), values);
}

/* A signed code times 128 is an fp16 whose top exponent bit repeats the sign. That bit must be 0,
 * except in the two NaN codes. Bit 7 of code + 1 says when to flip it, and one multiply-add of
 * byte pairs does both steps. */
BR_INLINE void widen_e4m3_over_256(vu8 codes, vf32 values[4])
{
    const __m256i flip = (__m256i)((codes + 1) & 0x80), weights = (__m256i)splat_u8(128);
    widen_unpacked_fp16(_mm256_maddubs_epi16(weights, _mm256_unpacklo_epi8((__m256i)codes, flip)),
                        _mm256_maddubs_epi16(weights, _mm256_unpackhi_epi8((__m256i)codes, flip)),
                        values);
}

BR_INLINE vu8 pack_u16(vu32 first, vu32 second)
{
    const __m256i packed = _mm256_packus_epi32((__m256i)first, (__m256i)second);
    return (vu8)_mm256_permute4x64_epi64(packed, 0xD8);
}

BR_INLINE vi16 narrow_to_i16(vi32 a, vi32 b)
{
    return (vi16)_mm256_packs_epi32((__m256i)a, (__m256i)b);
}

BR_INLINE vu8 narrow_to_u8(vi16 a, vi16 b)
{
    return (vu8)_mm256_packus_epi16((__m256i)a, (__m256i)b);
}

BR_INLINE vu8 narrow_to_i8(vi16 a, vi16 b)
{
    return (vu8)_mm256_packs_epi16((__m256i)a, (__m256i)b);
}

BR_INLINE vi32 multiply_add_halves(vi16 a, vi16 b)
{
    return (vi32)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

BR_INLINE vu8 order_narrowed_bytes(vu8 bytes)
{
    return (vu8)permute((vu32)bytes, (vu32){0, 4, 1, 5, 2, 6, 3, 7});
}

BR_INLINE bool any_nan(const vf32 values[4])
{
    return _mm256_movemask_ps(_mm256_or_ps(_mm256_cmp_ps(values[0], values[1], _CMP_UNORD_Q),
                                           _mm256_cmp_ps(values[2], values[3], _CMP_UNORD_Q)));
}

BR_INLINE vu8 pack_nibbles(vu8 codes)
{
    const vu8 pairs = (vu8)_mm256_maddubs_epi16((__m256i)codes, _mm256_set1_epi16(0x1001));
    return (vu8)_mm256_castsi128_si256(_mm_packus_epi16(low_half(pairs), high_half(pairs)));
}

/* Shuffles that cross the two halves are slow, so only the last round has one. */
BR_INLINE void unzip(vu32 a, vu32 b, int round, vu32 *even, vu32 *odd)
{
    if (round < LANE_BITS - 1) {
        *even = (vu32)_mm256_shuffle_ps((__m256)a, (__m256)b, 0x88);
        *odd = (vu32)_mm256_shuffle_ps((__m256)a, (__m256)b, 0xDD);
    } else {
        *even = (vu32)_mm256_inserti128_si256((__m256i)a, low_half((vu8)b), 1);
        *odd = (vu32)_mm256_permute2x128_si256((__m256i)a, (__m256i)b, 0x31);
    }
}

BR_INLINE void deinterleave(vu32 a, vu32 b, vu32 *even, vu32 *odd)
{
    unzip(a, b, 0, even, odd);
    *even = (vu32)_mm256_permute4x64_epi64((__m256i)*even, 0xD8);
    *odd = (vu32)_mm256_permute4x64_epi64((__m256i)*odd, 0xD8);
}

#endif
