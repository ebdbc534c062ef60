/* The rules of core/scale.h, for a vector of blocks at a time. */
#include "cpu/kernels/decode.h"
#include "cpu/kernels/exports.h"
#include "cpu/ref/ref.h"

typedef struct block_scales {
    vf32 factor, scale;
} block_scales;

BR_INLINE vf32 at_least(vf32 magnitudes, float least)
{
    return (vf32)max_u32((vu32)magnitudes, (vu32)splat_f32(least));
}

BR_INLINE block_scales choose_to_max(const br_scale_rule *rule, vf32 amax)
{
    const vf32 factor = rule->max / at_least(amax, BR_LEAST_AMAX);
    return (block_scales){factor, 1.0f / factor};
}

BR_INLINE block_scales choose_mx(const br_scale_rule *rule, vf32 amax)
{
    const vi32 field = (vi32)amax >> 23;
    const vu32 ratio = (vu32)(amax * (1.0f / rule->max));
    const vu32 floor = (vu32)max_i32(field - ((int)(br_bits_of(rule->max) >> 23) - 127), (vi32){0});
    const vu32 ceiling = (ratio + BR_FP32_MANTISSA) >> 23 & (vu32)(ratio > 1u << 22);
    const vu32 code = rule->method == BR_SCALE_MX_FLOOR ? floor : ceiling;
    const vu32 nan = (vu32)(field == 0xFF);
    return (block_scales){(vf32)((vu32)decode_e8m0(254 - code) | nan),
                          (vf32)((vu32)decode_e8m0(code) | nan)};
}

/* The scales are normal e4m3fn values, so rounding keeps three bits of the mantissa. */
BR_INLINE block_scales choose_nvfp4(const br_scale_rule *rule, vf32 amax)
{
    const vf32 wanted = at_least(amax / rule->max / rule->tensor_scale, BR_NVFP4_LEAST_SCALE);
    const vu32 bits = (vu32)min_keeping_nan(splat_f32(BR_NVFP4_MAX_SCALE), wanted);
    const vu32 rounded = (bits + 0x7FFFF + (bits >> 20 & 1)) & 0xFFF00000u;
    const vf32 scale = (vf32)(rounded | (vu32)is_nan(wanted));
    return (block_scales){1.0f / rule->tensor_scale / scale, scale};
}

BR_INLINE void choose_all(block_scales choose(const br_scale_rule *, vf32), br_scale_rule rule,
                          const float *amax, int64_t count, float *factors, float *scales)
{
    for (int64_t i = 0; i < count; i += LANES) {
        const block_scales chosen = choose(&rule, (vf32)load_vector(amax + i));
        store_vector(factors + i, (vu8)chosen.factor);
        store_vector(scales + i, (vu8)chosen.scale);
    }
}

void BR_PER_BUILD(br_choose_scales)(const br_scale_rule *rule, const float *amax, int64_t count,
                                    float *factors, float *scales)
{
    switch (rule->method) {
    case BR_SCALE_TO_MAX: choose_all(choose_to_max, *rule, amax, count, factors, scales); break;
    case BR_SCALE_POWER_OF_TWO: br_ref_choose_scales(rule, amax, count, factors, scales); break;
    case BR_SCALE_NVFP4: choose_all(choose_nvfp4, *rule, amax, count, factors, scales); break;
    default: choose_all(choose_mx, *rule, amax, count, factors, scales); break;
    }
}
