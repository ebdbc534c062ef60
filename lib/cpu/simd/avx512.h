/* The primitives of simd.h for AVX-512 F, BW, DQ and VL. */
#ifndef BR_CPU_SIMD_AVX512_H
#define BR_CPU_SIMD_AVX512_H

#ifndef BR_EMULATED_INTRINSICS
#include <immintrin.h>
#endif

enum { LANES = 16, LANE_BITS = 4, REGISTERS = 32 };
#include "cpu/simd/types.h"

BR_INLINE __m128i low_quarter(vu8 vector)
{
    return _mm512_castsi512_si128((__m512i)vector);
}

BR_INLINE __m256i low_half(vu8 vector)
{
    return _mm512_castsi512_si256((__m512i)vector);
}

BR_INLINE __m256i high_half(vu8 vector)
{
    return _mm512_extracti64x4_epi64((__m512i)vector, 1);
}

BR_INLINE __mmask64 first_bytes(int64_t count)
{
    return count >= VECTOR_BYTES ? ~UINT64_C(0) : (UINT64_C(1) << count) - 1;
}

BR_INLINE vu8 load_bytes(const void *from, int64_t count)
{
    if (__builtin_constant_p(count)) {
        switch (count) {
        case 64: return load_vector(from);
        case 32: return (vu8)_mm512_zextsi256_si512(_mm256_loadu_si256(from));
        case 16: return (vu8)_mm512_zextsi128_si512(_mm_loadu_si128(from));
        case 8: return (vu8)_mm512_zextsi128_si512(_mm_loadu_si64(from));
        default: break;
        }
    }
    return (vu8)_mm512_maskz_loadu_epi8(first_bytes(count), from);
}

BR_INLINE void store_bytes(void *to, vu8 vector, int64_t count)
{
    if (__builtin_constant_p(count))
        memcpy(to, &vector, (size_t)count);
    else
        _mm512_mask_storeu_epi8(to, first_bytes(count), (__m512i)vector);
}

/* The 16-byte alignment of malloc is enough, at the price of storing in quarters. */
BR_INLINE void stream_bytes(void *to, vu8 vector, int64_t count)
{
    __m128i *quarters = to;
    if (count == VECTOR_BYTES && (uintptr_t)to % VECTOR_BYTES == 0) {
        _mm512_stream_si512(to, (__m512i)vector);
        return;
    }
    _mm_stream_si128(quarters, low_quarter(vector));
    if (count > 16)
        _mm_stream_si128(quarters + 1, _mm512_extracti32x4_epi32((__m512i)vector, 1));
    if (count > 32) {
        _mm_stream_si128(quarters + 2, _mm512_extracti32x4_epi32((__m512i)vector, 2));
        _mm_stream_si128(quarters + 3, _mm512_extracti32x4_epi32((__m512i)vector, 3));
    }
}

BR_INLINE void finish_streaming(void)
{
    _mm_sfence();
}

BR_INLINE vf32 multiply_add(vf32 a, vf32 b, vf32 c)
{
    return (vf32)_mm512_fmadd_ps((__m512)a, (__m512)b, (__m512)c);
}

BR_INLINE vf32 square_root(vf32 values)
{
    return (vf32)_mm512_sqrt_ps((__m512)values);
}

BR_INLINE vf32 min_keeping_nan(vf32 limit, vf32 value)
{
    return (vf32)_mm512_min_ps((__m512)limit, (__m512)value);
}

BR_INLINE vi32 max_i32(vi32 a, vi32 b)
{
    return (vi32)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

BR_INLINE vu16 max_u16(vu16 a, vu16 b)
{
    return (vu16)_mm512_max_epu16((__m512i)a, (__m512i)b);
}

BR_INLINE vu8 max_u8(vu8 a, vu8 b)
{
    return (vu8)_mm512_max_epu8((__m512i)a, (__m512i)b);
}

BR_INLINE vu32 max_u32(vu32 a, vu32 b)
{
    return (vu32)_mm512_max_epu32((__m512i)a, (__m512i)b);
}

BR_INLINE vu32 min_u32(vu32 a, vu32 b)
{
    return (vu32)_mm512_min_epu32((__m512i)a, (__m512i)b);
}

BR_INLINE vi16 max_i16(vi16 a, vi16 b)
{
    return (vi16)_mm512_max_epi16((__m512i)a, (__m512i)b);
}

BR_INLINE vu16 min_u16(vu16 a, vu16 b)
{
    return (vu16)_mm512_min_epu16((__m512i)a, (__m512i)b);
}

BR_INLINE vu8 min_u8(vu8 a, vu8 b)
{
    return (vu8)_mm512_min_epu8((__m512i)a, (__m512i)b);
}

BR_INLINE vi32 round_to_i32(vf32 values)
{
    return (vi32)_mm512_cvtps_epi32((__m512)values);
}

BR_INLINE vi32 widen_i8(vu8 raw)
{
    return (vi32)_mm512_cvtepi8_epi32(low_quarter(raw));
}

BR_INLINE vu32 widen_u8(vu8 raw)
{
    return (vu32)_mm512_cvtepu8_epi32(low_quarter(raw));
}

BR_INLINE vu32 widen_u16(vu8 raw)
{
    return (vu32)_mm512_cvtepu16_epi32(low_half(raw));
}

BR_INLINE vi16 widen_i8_to_i16(vu8 raw)
{
    return (vi16)_mm512_cvtepi8_epi16(low_half(raw));
}

BR_INLINE vu8 repeat_16_bytes(const void *from)
{
    return (vu8)_mm512_broadcast_i32x4(_mm_loadu_si128(from));
}

BR_INLINE vu8 look_up_bytes(vu8 table, vu8 indices)
{
    return (vu8)_mm512_shuffle_epi8((__m512i)table, (__m512i)indices);
}

BR_INLINE vi16 multiply_add_bytes(vu8 small, vu8 signed_bytes)
{
    return (vi16)_mm512_maddubs_epi16((__m512i)small, (__m512i)signed_bytes);
}

BR_INLINE vi16 even_bytes_times_16(vu8 raw)
{
    return (vi16)_mm512_maddubs_epi16(_mm512_set1_epi16(16), (__m512i)raw);
}

BR_INLINE vu32 permute(vu32 vector, vu32 sources)
{
    return (vu32)_mm512_permutexvar_epi32((__m512i)sources, (__m512i)vector);
}

BR_INLINE vu32 spread_nibbles(vu8 raw)
{
    return permute((vu32)raw, lane_numbers() / 8) >> (lane_numbers() % 8 * 4);
}

BR_INLINE vf32 decode_e2m1(vu32 codes)
{
    const vf32 values = {0, 0.5f, 1, 1.5f, 2, 3, 4, 6, -0.0f, -0.5f, -1, -1.5f, -2, -3, -4, -6};
    return (vf32)permute((vu32)values, codes);
}

BR_INLINE vf32 widen_fp16(vu8 raw)
{
    return (vf32)_mm512_cvtph_ps(low_half(raw));
}

BR_INLINE vu8 narrow_fp16(vf32 values)
{
    return (vu8)_mm512_castsi256_si512(_mm512_cvtps_ph((__m512)values, _MM_FROUND_TO_NEAREST_INT));
}

/* Unpacking works within 128-bit quarters. After this, it yields the bytes in their order. */
BR_INLINE vu8 order_for_unpacking(vu8 bytes)
{
    return (vu8)permute((vu32)bytes, (vu32){0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15});
}

BR_INLINE void widen_two_fp16_vectors(__m512i first, __m512i second, vf32 values[4])
{
    values[0] = widen_fp16((vu8)first);
    values[1] = (vf32)_mm512_cvtph_ps(high_half((vu8)first));
    values[2] = widen_fp16((vu8)second);
    values[3] = (vf32)_mm512_cvtph_ps(high_half((vu8)second));
}

BR_INLINE void widen_e5m2(vu8 codes, vf32 values[4])
{
    const __m512i zero = _mm512_setzero_si512(), ordered = (__m512i)order_for_unpacking(codes);
    widen_two_fp16_vectors(_mm512_unpacklo_epi8(zero, ordered), _mm512_unpackhi_epi8(zero, ordered),
                           values);
}

/* avx2.h explains the method. */
BR_INLINE void widen_e4m3_over_256(vu8 codes, vf32 values[4])
{
    const vu8 ordered = order_for_unpacking(codes);
    const __m512i flip = (__m512i)((ordered + 1) & 0x80), weights = (__m512i)splat_u8(128);
    widen_two_fp16_vectors(
        _mm512_maddubs_epi16(weights, _mm512_unpacklo_epi8((__m512i)ordered, flip)),
        _mm512_maddubs_epi16(weights, _mm512_unpackhi_epi8((__m512i)ordered, flip)), values);
}

BR_INLINE vu8 pack_u16(vu32 first, vu32 second)
{
    return (vu8)permute((vu32)_mm512_packus_epi32((__m512i)first, (__m512i)second),
                        (vu32){0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15});
}

BR_INLINE vi16 narrow_to_i16(vi32 a, vi32 b)
{
    return (vi16)_mm512_packs_epi32((__m512i)a, (__m512i)b);
}

BR_INLINE vu8 narrow_to_u8(vi16 a, vi16 b)
{
    return (vu8)_mm512_packus_epi16((__m512i)a, (__m512i)b);
}

BR_INLINE vu8 narrow_to_i8(vi16 a, vi16 b)
{
    return (vu8)_mm512_packs_epi16((__m512i)a, (__m512i)b);
}

BR_INLINE vi32 multiply_add_halves(vi16 a, vi16 b)
{
    return (vi32)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

BR_INLINE vu8 order_narrowed_bytes(vu8 bytes)
{
    return (vu8)permute((vu32)bytes, (vu32){0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15});
}

BR_INLINE bool any_nan(const vf32 values[4])
{
    const __mmask16 first = _mm512_cmp_ps_mask((__m512)values[0], (__m512)values[1], _CMP_ORD_Q);
    return (first & _mm512_cmp_ps_mask((__m512)values[2], (__m512)values[3], _CMP_ORD_Q)) != 0xFFFF;
}

BR_INLINE vu8 pack_nibbles(vu8 codes)
{
    const __m512i pairs = _mm512_maddubs_epi16((__m512i)codes, _mm512_set1_epi16(0x1001));
    return (vu8)_mm512_castsi256_si512(_mm512_cvtepi16_epi8(pairs));
}

BR_INLINE void deinterleave(vu32 a, vu32 b, vu32 *even, vu32 *odd)
{
    const vu32 sources = lane_numbers() * 2;
    *even = (vu32)_mm512_permutex2var_epi32((__m512i)a, (__m512i)sources, (__m512i)b);
    *odd = (vu32)_mm512_permutex2var_epi32((__m512i)a, (__m512i)(sources + 1), (__m512i)b);
}

BR_INLINE void unzip(vu32 a, vu32 b, int round, vu32 *even, vu32 *odd)
{
    (void)round;
    deinterleave(a, b, even, odd);
}

#ifdef BR_WORDS_INT8
enum { DOT_BYTES_IS_UNSIGNED = 1 };

BR_INLINE vi32 dot_bytes(vu32 a, vu32 b, vi32 sum)
{
    return (vi32)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}
#endif

#endif
