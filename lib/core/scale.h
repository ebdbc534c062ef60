/* How a block's largest magnitude becomes its scale. */
#ifndef BR_CORE_SCALE_H
#define BR_CORE_SCALE_H

#include "core/codec.h"

/* Keeps the factor of an all-zero block finite. */
#define BR_LEAST_AMAX 1e-12f

/* NVFP4's block scales lie between e4m3fn's least normal value and its largest. The floor on the
 * tensor scale keeps the factors of an all-zero or subnormal tensor finite. */
#define BR_NVFP4_LEAST_SCALE 0x1p-6f
#define BR_NVFP4_MAX_SCALE 448.0f
#define BR_NVFP4_LEAST_TENSOR_SCALE 0x1p-120f

typedef enum br_scale_method {
    BR_SCALE_TO_MAX,       /* amax maps to the format's largest value */
    BR_SCALE_POWER_OF_TWO, /* the same factor, rounded down to a power of two */
    BR_SCALE_MX_FLOOR,
    BR_SCALE_MX_RCEIL,
    BR_SCALE_NVFP4
} br_scale_method;

typedef struct br_scale_rule {
    br_scale_method method;
    float max;               /* of the element format */
    float tensor_scale;      /* NVFP4's, or 1 */
    bool keeps_tensor_scale; /* the caller has stored one with the output */
} br_scale_rule;

typedef struct br_block_scale {
    float factor; /* multiplies on the way in */
    float scale;  /* is stored, and multiplies on the way out */
} br_block_scale;

/* torchao's exp2(floor(log2(factor))) in fp32, where log2 rounds up to a whole number for a factor
 * just under a power of two. There log2 is linear, which spares a libm call whose last bit would
 * differ between devices. */
BR_SHARED float br_floor_to_power_of_two(float factor)
{
    const uint32_t bits = br_bits_of(factor), field = bits >> 23;
    if (field == 0 || field >= 0xFE)
        return factor;
    const float log2_per_step = 0x1.715476p-24f;
    const float steps_below = (float)((1u << 23) - (bits & BR_FP32_MANTISSA));
    const float next_exponent = (float)((int)field - 126);
    const bool rounds_up = next_exponent - steps_below * log2_per_step == next_exponent;
    return br_float_of((field + rounds_up) << 23);
}

BR_SHARED br_block_scale br_choose_fp32_scale(const br_scale_rule *rule, float amax)
{
    br_block_scale chosen;
    chosen.factor = rule->max / br_larger_magnitude(amax, BR_LEAST_AMAX);
    if (rule->method == BR_SCALE_POWER_OF_TWO)
        chosen.factor = br_floor_to_power_of_two(chosen.factor);
    chosen.scale = 1.0f / chosen.factor;
    return chosen;
}

BR_SHARED uint32_t br_mx_scale_code(const br_scale_rule *rule, float amax)
{
    const int field = (int)(br_bits_of(amax) >> 23);
    if (field == 0xFF)
        return 0xFF;
    if (rule->method == BR_SCALE_MX_FLOOR)
        return (uint32_t)br_max(field - ((int)(br_bits_of(rule->max) >> 23) - 127), 0);
    const uint32_t ratio = br_bits_of(amax * (1.0f / rule->max)), least_scale = 1u << 22;
    return ratio <= least_scale ? 0 : (ratio + BR_FP32_MANTISSA) >> 23;
}

BR_SHARED br_block_scale br_choose_mx_scale(const br_scale_rule *rule, float amax)
{
    const uint32_t code = br_mx_scale_code(rule, amax);
    const br_block_scale chosen = {br_e8m0_decode(code == 0xFF ? code : 254 - code),
                                   br_e8m0_decode(code)};
    return chosen;
}

BR_SHARED br_block_scale br_choose_nvfp4_scale(const br_scale_rule *rule, float amax)
{
    const br_minifloat e4m3fn = BR_E4M3FN_FIELDS;
    const float wanted =
        br_larger_magnitude(amax / rule->max / rule->tensor_scale, BR_NVFP4_LEAST_SCALE);
    br_block_scale chosen;
    chosen.scale = br_minifloat_decode(&e4m3fn, br_minifloat_encode(&e4m3fn, wanted, true));
    chosen.factor = 1.0f / rule->tensor_scale / chosen.scale;
    return chosen;
}

/* The scale is one that its format holds exactly. */
BR_SHARED br_block_scale br_choose_scale(const br_scale_rule *rule, float amax)
{
    switch (rule->method) {
    case BR_SCALE_MX_FLOOR:
    case BR_SCALE_MX_RCEIL: return br_choose_mx_scale(rule, amax);
    case BR_SCALE_NVFP4: return br_choose_nvfp4_scale(rule, amax);
    default: return br_choose_fp32_scale(rule, amax);
    }
}

BR_SHARED float br_choose_tensor_scale(const br_scale_rule *rule, float tensor_amax)
{
    return br_larger_magnitude(tensor_amax / (BR_NVFP4_MAX_SCALE * rule->max),
                               BR_NVFP4_LEAST_TENSOR_SCALE);
}

#endif
