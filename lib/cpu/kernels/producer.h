/* The arithmetic of core/producer.h, lane by lane. */
#ifndef BR_CPU_KERNELS_PRODUCER_H
#define BR_CPU_KERNELS_PRODUCER_H

#include "core/producer.h"
#include "cpu/simd/simd.h"

enum { MOST_TOGETHER = 4 };

typedef struct inputs {
    vf32 in, other, weight, bias, gradient;
} inputs;

typedef struct outputs {
    vf32 first, other;
} outputs;

BR_INLINE vf32 times_plus(vf32 a, float b, float c)
{
    return multiply_add(a, splat_f32(b), splat_f32(c));
}

/* br_logistic_divisor in place. Each value is one long chain of dependent operations, and the CPU
 * overlaps the chains only if they take turns. */
BR_INLINE void logistic_divisors(vf32 *values, int count)
{
    const float series[] = {BR_EXP_SERIES};
    vf32 rounded[MOST_TOGETHER], rest[MOST_TOGETHER];
    BR_UNROLL
    for (int i = 0; i < count; i++) {
        rest[i] = min_keeping_nan(splat_f32(-BR_LOGISTIC_LOW),
                                  -min_keeping_nan(splat_f32(BR_LOGISTIC_HIGH), values[i]));
        rounded[i] = times_plus(rest[i], BR_LOG2_E, BR_EXPONENT_ROUNDER);
    }
    BR_UNROLL
    for (int i = 0; i < count; i++) {
        const vf32 exponent = rounded[i] - BR_EXPONENT_ROUNDER;
        rest[i] = multiply_add(exponent, splat_f32(-BR_LN2_TAIL),
                               multiply_add(exponent, splat_f32(-BR_LN2_HEAD), rest[i]));
        values[i] = splat_f32(series[0]);
    }
    BR_UNROLL
    for (int term = 1; term < BR_COUNT(series); term++) {
        BR_UNROLL
        for (int i = 0; i < count; i++)
            values[i] = multiply_add(values[i], rest[i], splat_f32(series[term]));
    }
    BR_UNROLL
    for (int i = 0; i < count; i++)
        values[i] = multiply_add(values[i], (vf32)((vu32)rounded[i] << 23), splat_f32(1));
}

BR_INLINE vf32 logistic_argument(bitroof_operation operation, vf32 x)
{
    return operation == BITROOF_OP_GELU_TANH ? x * times_plus(x * x, BR_GELU_CUBIC, BR_GELU_LINEAR)
                                             : x;
}

BR_INLINE vf32 zero_where(vi32 mask, vf32 values)
{
    return (vf32)((vi32)values & ~mask);
}

/* rmsnorm's mean is 0, and subtracting that changes no bit. */
BR_INLINE vf32 centred(bitroof_operation operation, const br_moments *row, vf32 values)
{
    return operation == BITROOF_OP_RMSNORM ? values : values - row->of[BR_MEAN];
}

BR_INLINE vf32 normalized(bitroof_operation operation, const br_moments *row, vf32 values)
{
    return centred(operation, row, values) * row->of[BR_INVERSE_DEVIATION];
}

BR_INLINE vf32 summands(bitroof_operation operation, int moment, const br_moments *row, inputs from)
{
    const vf32 deviation = centred(operation, row, from.in);
    switch (moment) {
    case BR_MEAN: return from.in;
    case BR_INVERSE_DEVIATION: return deviation * deviation;
    case BR_MEAN_GRADIENT: return from.gradient * from.weight;
    default: return from.gradient * from.weight * normalized(operation, row, from.in);
    }
}

/* `divisor` is the logistic divisor of the operation's argument. */
BR_INLINE vf32 produced(bitroof_operation operation, const br_moments *row, inputs from,
                        vf32 divisor)
{
    const vf32 x = from.in;
    switch (operation) {
    case BITROOF_OP_RELU: return zero_where(x <= 0, x);
    case BITROOF_OP_GELU_TANH: return x / divisor;
    case BITROOF_OP_SIGMOID: return 1 / divisor;
    case BITROOF_OP_SILU_MUL: return x / divisor * from.other;
    case BITROOF_OP_ADD: return x + from.other;
    default: return multiply_add(normalized(operation, row, x), from.weight, from.bias);
    }
}

BR_INLINE outputs gradients_of(bitroof_operation operation, const br_moments *row, inputs from,
                               vf32 divisor)
{
    const vf32 x = from.in, g = from.gradient, one = splat_f32(1), s = 1 / divisor;
    const vf32 gelu_slope = times_plus(x * x, 3 * BR_GELU_CUBIC, BR_GELU_LINEAR);
    switch (operation) {
    case BITROOF_OP_RELU: return (outputs){zero_where(x <= 0, g), g};
    case BITROOF_OP_GELU_TANH:
        return (outputs){g * s * multiply_add(x * (1 - s), gelu_slope, one), g};
    case BITROOF_OP_SIGMOID: return (outputs){g * s * (1 - s), g};
    case BITROOF_OP_SILU_MUL:
        return (outputs){g * s * multiply_add(x, 1 - s, one) * from.other, g * s * x};
    case BITROOF_OP_ADD: return (outputs){g, g};
    default:
        return (outputs){(g * from.weight - row->of[BR_MEAN_GRADIENT] -
                          normalized(operation, row, x) * row->of[BR_MEAN_PROJECTION]) *
                             row->of[BR_INVERSE_DEVIATION],
                         g};
    }
}

#endif
