/* Storing vectors of fp32 in any element format. */
#ifndef BR_CPU_KERNELS_ENCODE_H
#define BR_CPU_KERNELS_ENCODE_H

#include "core/view.h"
#include "cpu/kernels/decode.h"

/* Four vectors of integers into one of bytes, saturating. */
BR_INLINE vu8 pack_unsigned_bytes(const vi32 values[4])
{
    return order_narrowed_bytes(
        narrow_to_u8(narrow_to_i16(values[0], values[1]), narrow_to_i16(values[2], values[3])));
}

BR_INLINE vu8 pack_signed_bytes(const vi32 values[4])
{
    return order_narrowed_bytes(
        narrow_to_i8(narrow_to_i16(values[0], values[1]), narrow_to_i16(values[2], values[3])));
}

/* The constants that round to a float of 8 bits or fewer. */
typedef struct encoder {
    vi32 least_normal; /* as the bits of an fp32 */
    vf32 rounder;
    vi16 weights;
    vu8 largest_code;
    vu8 sign_carry; /* added to a code, sets bit 7 if the code may have a sign */
    int weight_bits;
    uint8_t nan_code;
} encoder;

static inline encoder encoder_for(const br_format *format, bool saturate)
{
    const br_minifloat *minifloat = &format->minifloat;
    const int kept_bits = minifloat->mantissa_bits, weight_bits = (7 - kept_bits) & 7;
    const uint32_t least_field = (uint32_t)(128 - minifloat->bias),
                   dropped_bits = (uint32_t)(23 - kept_bits);
    const uint16_t code_offset = (uint16_t) - ((least_field + dropped_bits) << kept_bits);
    return (encoder){
        .least_normal = (vi32)splat_u32(least_field << 23),
        .rounder = (vf32)splat_u32((127 + dropped_bits) << 23 | code_offset),
        .weights = (vi16)splat_u32(1u << 16 | 1u << weight_bits),
        .weight_bits = weight_bits,
        .largest_code = splat_u8(minifloat->max_code + (!saturate && minifloat->nan_code)),
        .sign_carry = splat_u8(minifloat->nan_code == minifloat->sign_bit ? 0x7F : 0x80),
        .nan_code = (uint8_t)minifloat->nan_code};
}

/* Adding a number whose last bit is worth one step of the target format rounds to nearest even, and
 * subnormals with it. The sum has the steps in its low half and the binade in its high half, so
 * weighing the two gives the code, shifted left by weight_bits. Overflow gives a larger number. */
BR_INLINE vi32 round_magnitudes(const encoder *to, vf32 values)
{
    const vi32 binade = max_i32((vi32)((vu32)values & BR_FP32_EXPONENT), to->least_normal);
    const vf32 sum =
        multiply_add((vf32)binade, to->rounder, (vf32)((vu32)values & BR_FP32_MAGNITUDE));
    return multiply_add_halves((vi16)sum, to->weights);
}

BR_INLINE vu8 with_nan_codes(vu8 codes, uint8_t nan_code, const vf32 values[4])
{
    const vu8 nan = pack_signed_bytes((const vi32[4]){is_nan(values[0]), is_nan(values[1]),
                                                      is_nan(values[2]), is_nan(values[3])});
    return (codes & ~nan) | (nan & nan_code);
}

/* Limits and signs are settled after packing, where one operation serves four times as many. */
BR_INLINE vu8 encode_minifloats(element kind, const encoder *to, const vf32 values[4])
{
    vi16 magnitudes[2], signs[2];
    BR_UNROLL
    for (int64_t i = 0; i < 2; i++) {
        const vf32 first = values[2 * i], second = values[2 * i + 1];
        magnitudes[i] = narrow_to_i16(round_magnitudes(to, first), round_magnitudes(to, second)) >>
                        to->weight_bits;
        signs[i] = narrow_to_i16((vi32)first, (vi32)second);
    }
    const vu8 magnitude = min_u8(narrow_to_u8(magnitudes[0], magnitudes[1]), to->largest_code);
    const vu8 negative = narrow_to_i8(signs[0], signs[1]) & 0x80;
    const vu8 sign =
        kind == E2M1 ? (vu8)((vu16)negative >> 4) : negative & (magnitude + to->sign_carry);
    const vu8 codes = order_narrowed_bytes(magnitude | sign);
    return __builtin_expect(any_nan(values), 0) ? with_nan_codes(codes, to->nan_code, values)
                                                : codes;
}

BR_INLINE vi32 encode_e8m0(vf32 values)
{
    const vi32 magnitude = (vi32)((vu32)values & BR_FP32_MAGNITUDE),
               half = (vi32)splat_u32(1 << 22);
    return (vi32)(((vu32)magnitude + (vu32)(half + (magnitude == half))) >> 23);
}

BR_INLINE vu32 encode_bf16(vf32 values)
{
    const vu32 bits = (vu32)values, rounded = bits + 0x7FFF + ((bits >> 16) & 1);
    return (rounded | (vu32)is_nan(values)) >> 16;
}

BR_INLINE vu8 encode_int8(const vf32 values[4])
{
    vi32 rounded[4];
    BR_UNROLL
    for (int i = 0; i < 4; i++)
        rounded[i] = round_to_i32(min_keeping_nan(splat_f32(127), values[i])) & ~is_nan(values[i]);
    const vi8 codes = (vi8)pack_signed_bytes(rounded);
    return (vu8)(codes - (codes == -128));
}

BR_INLINE vu8 encode_narrow_step(element kind, const encoder *to, const vf32 values[4])
{
    if (kind == INT8)
        return encode_int8(values);
    if (kind == E8M0) {
        const vi32 codes[4] = {encode_e8m0(values[0]), encode_e8m0(values[1]),
                               encode_e8m0(values[2]), encode_e8m0(values[3])};
        return pack_unsigned_bytes(codes);
    }
    const vu8 codes = encode_minifloats(kind, to, values);
    return kind == E2M1 ? pack_nibbles(codes) : codes;
}

/* Mixing the two kinds of store in one cache line is very slow, so either all bypass or none. */
BR_INLINE bool can_bypass_cache(element to, const br_view *out)
{
    const int64_t unit = bytes_of(to, LANES) >= 16 ? LANES : STEP;
    const uintptr_t offsets = (uintptr_t)out->data | (uintptr_t)br_view_stride_bytes(out);
    return offsets % 16 == 0 && out->cols % unit == 0;
}

BR_INLINE void put_bytes(void *to, vu8 vector, int64_t count, bool bypass_cache)
{
    if (bypass_cache && count >= 16)
        stream_bytes(to, vector, count);
    else
        store_bytes(to, vector, count);
}

/* For fp32, fp16 and bf16, which need no encoder. */
BR_INLINE vu8 encode_wide(element kind, vf32 values)
{
    switch (kind) {
    case FP32: return (vu8)values;
    case FP16: return narrow_fp16(values);
    default: return pack_u16(encode_bf16(values), encode_bf16(values));
    }
}

BR_INLINE void store_wide(element kind, void *to, vf32 values, int64_t count)
{
    store_bytes(to, encode_wide(kind, values), bytes_of(kind, count));
}

BR_INLINE vu8 encode_values(element kind, const encoder *to, vf32 values)
{
    const vf32 step[4] = {values, values, values, values};
    return kind <= BF16 ? encode_wide(kind, values) : encode_narrow_step(kind, to, step);
}

/* Up to LANES elements. */
BR_INLINE void store_values(element kind, const encoder *encoding, uint8_t *to, vf32 values,
                            int64_t count)
{
    store_bytes(to, encode_values(kind, encoding, values), bytes_of(kind, count));
    if (kind == E2M1 && count % 2)
        to[count / 2] &= 0x0F;
}

BR_INLINE void store_step(element kind, const encoder *encoding, uint8_t *to, const vf32 values[4],
                          bool bypass_cache)
{
    if (kind == FP32) {
        BR_UNROLL
        for (int64_t i = 0; i < 4; i++)
            put_bytes(to + i * VECTOR_BYTES, (vu8)values[i], VECTOR_BYTES, bypass_cache);
    } else if (kind == FP16) {
        BR_UNROLL
        for (int64_t i = 0; i < 4; i++)
            put_bytes(to + i * 2 * LANES, narrow_fp16(values[i]), bytes_of(FP16, LANES),
                      bypass_cache);
    } else if (kind == BF16) {
        BR_UNROLL
        for (int64_t i = 0; i < 4; i += 2)
            put_bytes(to + i * 2 * LANES,
                      pack_u16(encode_bf16(values[i]), encode_bf16(values[i + 1])), VECTOR_BYTES,
                      bypass_cache);
    } else {
        put_bytes(to, encode_narrow_step(kind, encoding, values), bytes_of(kind, STEP),
                  bypass_cache);
    }
}

#endif
