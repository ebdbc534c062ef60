/* Fused rows: unsigned codes, then the row's scale and bias, as fp32 after 8-bit codes and as fp16
 * after narrower ones. The arithmetic is that of PyTorch's prepack operators. */
#ifndef BR_CORE_FUSED_H
#define BR_CORE_FUSED_H

#include "core/format.h"

/* Keeps the factor of a constant 8-bit row finite. It is not part of the stored scale. */
#define BR_FUSED8_EPSILON 1e-8f

/* value = fma(code, scale, bias), and code = round((value - bias) * factor) */
typedef struct br_row_coding {
    float scale, bias, factor;
} br_row_coding;

BR_SHARED int64_t br_fused_code_bytes(int bits, int64_t cols)
{
    return (cols * bits + 7) >> 3;
}

/* The largest code. */
BR_SHARED float br_fused_levels(int bits)
{
    return bits == 8 ? 255.0f : bits == 4 ? 15.0f : 3.0f;
}

BR_SHARED int br_fused_trailer_bytes(int bits)
{
    return bits == 8 ? 8 : 4;
}

/* FBGEMM's inference rows have the same codes, after an fp16 scale and bias. */
BR_SHARED bool br_is_nbit(const br_format *format)
{
    return format->id >= BITROOF_NBIT8 && format->id <= BITROOF_NBIT2;
}

/* Where the parts of a fused or nbit row lie, in bytes. */
typedef struct br_row_layout {
    int64_t codes_at, fields_at, bytes;
    int fields_like; /* the bits of a fused format whose trailer has the same form */
} br_row_layout;

BR_SHARED br_row_layout br_lay_out_row(const br_format *format, int64_t cols)
{
    const bool fields_first = br_is_nbit(format);
    const int fields_like = fields_first ? 4 : format->bits;
    const int64_t codes = br_fused_code_bytes(format->bits, cols),
                  fields = br_fused_trailer_bytes(fields_like);
    const br_row_layout layout = {fields_first ? fields : 0, fields_first ? 0 : codes,
                                  codes + fields, fields_like};
    return layout;
}

/* As integers, keys order all floats: -0 below +0, and NaNs beyond the infinities. So a row's
 * extremes do not depend on the order of the search. Applied twice, it gives the bits back. */
BR_SHARED int32_t br_order_key(uint32_t bits)
{
    return (int32_t)(bits & BR_FP32_SIGN ? bits ^ BR_FP32_MAGNITUDE : bits);
}

/* On a GPU the scalar codec would be an eighth of a short row's instructions. */
BR_SHARED uint32_t br_fp16_encode(float value)
{
#ifdef __CUDA_ARCH__
    uint16_t code;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(value));
    return code;
#else
    const br_minifloat fp16 = BR_FP16_FIELDS;
    return br_minifloat_encode(&fp16, value, false);
#endif
}

BR_SHARED float br_fp16_decode(uint32_t code)
{
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((uint16_t)code));
    return value;
#else
    const br_minifloat fp16 = BR_FP16_FIELDS;
    return br_minifloat_decode(&fp16, code);
#endif
}

BR_SHARED float br_round_to_fp16(float value)
{
    return br_fp16_decode(br_fp16_encode(value));
}

BR_SHARED br_row_coding br_choose_row_coding(int bits, int32_t least_key, int32_t most_key)
{
    const float least = br_float_of((uint32_t)br_order_key((uint32_t)least_key));
    const float most = br_float_of((uint32_t)br_order_key((uint32_t)most_key));
    const float levels = br_fused_levels(bits);
    br_row_coding coding;
    coding.bias = bits == 8 ? least : br_round_to_fp16(least);
    const float range = most - coding.bias;
    if (bits == 8) {
        coding.scale = range / levels;
        coding.factor = levels / (range + BR_FUSED8_EPSILON);
    } else {
        const float scale =
            br_round_to_fp16(range / levels); /* negative if the bias rounded past `most` */
        coding.scale = scale == 0 ? 1 : scale;
        coding.factor = 1 / coding.scale;
    }
    return coding;
}

BR_SHARED uint32_t br_fused_code(int bits, const br_row_coding *coding, float value)
{
    return (uint32_t)br_round_within((value - coding->bias) * coding->factor, 0,
                                     br_fused_levels(bits));
}

/* Devices differ in the NaNs that they make, so one is chosen. A trailer has no alignment. */
BR_SHARED void br_store_trailer(int bits, const br_row_coding *coding, uint8_t *trailer)
{
    const float fields[2] = {coding->scale, coding->bias};
    const int field_bytes = br_fused_trailer_bytes(bits) / 2;
    for (int i = 0; i < 2; i++) {
        const uint32_t wide = isnan(fields[i]) ? BR_FP32_MAGNITUDE : br_bits_of(fields[i]);
        const uint32_t code = bits == 8 ? wide : br_fp16_encode(fields[i]);
        for (int byte = 0; byte < field_bytes; byte++)
            *trailer++ = (uint8_t)(code >> 8 * byte);
    }
}

/* Leaves the factor 0. */
BR_SHARED br_row_coding br_load_trailer(int bits, const uint8_t *trailer)
{
    const int field_bytes = br_fused_trailer_bytes(bits) / 2;
    float fields[2];
    for (int i = 0; i < 2; i++) {
        uint32_t code = 0;
        for (int byte = 0; byte < field_bytes; byte++)
            code |= (uint32_t)*trailer++ << 8 * byte;
        fields[i] = bits == 8 ? br_float_of(code) : br_fp16_decode(code);
    }
    const br_row_coding coding = {fields[0], fields[1], 0};
    return coding;
}

#endif
