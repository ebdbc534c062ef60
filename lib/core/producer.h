/* The arithmetic of the producers and of their gradients. It uses only operations that IEEE 754
 * defines to the bit, in a fixed order, so vector and CUDA kernels must give the same bits. */
#ifndef BR_CORE_PRODUCER_H
#define BR_CORE_PRODUCER_H

#include "core/view.h"

#include <bitroof/producer.h>

/* All views have one wide format, and those that are absent have NULL data. With the gradient of
 * the result, the outputs are the gradients of `in` and, for silu_mul, of `other`. */
typedef struct br_production {
    bitroof_operation operation;
    float epsilon;
    br_view in, other, weight, bias, gradient;
    br_view out, other_out;
} br_production;

BR_SHARED bool br_is_norm(bitroof_operation operation)
{
    return operation == BITROOF_OP_LAYERNORM || operation == BITROOF_OP_RMSNORM;
}

BR_SHARED bool br_takes_other(bitroof_operation operation)
{
    return operation == BITROOF_OP_SILU_MUL || operation == BITROOF_OP_ADD;
}

/* Beyond these, 1 + exp(-t) is 1 or infinity. */
#define BR_LOGISTIC_HIGH 30.0f
#define BR_LOGISTIC_LOW (-89.0f)
#define BR_LOG2_E 0x1.715476p0f
#define BR_LN2_HEAD 0x1.62e43p-1f
#define BR_LN2_TAIL (-0x1.05c61p-29f)
/* Adding this rounds to an integer, and leaves it in the low bits as a biased exponent. */
#define BR_EXPONENT_ROUNDER (0x1.8p23f + 127)
/* Taylor's, highest first. Up to ln(2) / 2 the rest is about one unit in the last place. */
#define BR_EXP_SERIES 1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1

/* gelu(x) = x * logistic(BR_GELU_LINEAR * x + BR_GELU_CUBIC * x^3) */
#define BR_GELU_LINEAR 1.5957691216f
#define BR_GELU_CUBIC 0.0713548163f

/* 1 + exp(-t), which is 1 / logistic(t). */
BR_SHARED float br_logistic_divisor(float t)
{
    const float series[] = {BR_EXP_SERIES};
    const float u = -(t > BR_LOGISTIC_HIGH  ? BR_LOGISTIC_HIGH
                      : t < BR_LOGISTIC_LOW ? BR_LOGISTIC_LOW
                                            : t);
    const float rounded = fmaf(u, BR_LOG2_E, BR_EXPONENT_ROUNDER),
                exponent = rounded - BR_EXPONENT_ROUNDER;
    const float rest = fmaf(exponent, -BR_LN2_TAIL, fmaf(exponent, -BR_LN2_HEAD, u));
    float sum = series[0];
    for (int i = 1; i < BR_COUNT(series); i++)
        sum = fmaf(sum, rest, series[i]);
    return fmaf(sum, br_float_of(br_bits_of(rounded) << 23), 1);
}

/* One element of each input. */
typedef struct br_produced_from {
    float in, other, weight, bias, gradient;
} br_produced_from;

/* These change no bit, not even the sign of a zero. */
#define BR_ABSENT_WEIGHT 1.0f
#define BR_ABSENT_BIAS (-0.0f)

/* What a norm needs of a row, in the order in which it is found. Each starts as 0. */
typedef enum br_moment {
    BR_MEAN,
    BR_INVERSE_DEVIATION,
    BR_MEAN_GRADIENT,
    BR_MEAN_PROJECTION,
    BR_MOMENT_COUNT
} br_moment;

typedef struct br_moments {
    float of[BR_MOMENT_COUNT];
} br_moments;

/* Column c adds to partial sum c % BR_PARTIAL_SUMS. Then the upper half of the sums is added to the
 * lower half until one is left. This many give each thread of a warp eight adjacent columns. */
enum { BR_PARTIAL_SUMS = 256 };

BR_SHARED float br_fold_sums(float *sums, int count)
{
    for (int half = count / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            sums[i] += sums[i + half];
    return sums[0];
}

BR_SHARED bool br_needs_moment(bitroof_operation operation, bool backward, int moment)
{
    const bool centres = moment == BR_MEAN || moment == BR_MEAN_GRADIENT;
    return br_is_norm(operation) && (backward || moment < BR_MEAN_GRADIENT) &&
           (!centres || operation == BITROOF_OP_LAYERNORM);
}

BR_SHARED float br_normalized(const br_moments *row, float value)
{
    return (value - row->of[BR_MEAN]) * row->of[BR_INVERSE_DEVIATION];
}

BR_SHARED float br_summand(int moment, const br_moments *row, br_produced_from from)
{
    const float centred = from.in - row->of[BR_MEAN];
    switch (moment) {
    case BR_MEAN: return from.in;
    case BR_INVERSE_DEVIATION: return centred * centred;
    case BR_MEAN_GRADIENT: return from.gradient * from.weight;
    default: return from.gradient * from.weight * br_normalized(row, from.in);
    }
}

BR_SHARED float br_moment_of_sum(int moment, float sum, int64_t cols, float epsilon)
{
    const float mean = sum / (float)cols;
    return moment == BR_INVERSE_DEVIATION ? 1 / sqrtf(mean + epsilon) : mean;
}

BR_SHARED float br_gelu_divisor(float x)
{
    return br_logistic_divisor(x * fmaf(x * x, BR_GELU_CUBIC, BR_GELU_LINEAR));
}

BR_SHARED float br_produced(bitroof_operation operation, const br_moments *row,
                            br_produced_from from)
{
    const float x = from.in;
    switch (operation) {
    case BITROOF_OP_RELU: return x <= 0 ? 0 : x;
    case BITROOF_OP_GELU_TANH: return x / br_gelu_divisor(x);
    case BITROOF_OP_SIGMOID: return 1 / br_logistic_divisor(x);
    case BITROOF_OP_SILU_MUL: return x / br_logistic_divisor(x) * from.other;
    case BITROOF_OP_ADD: return x + from.other;
    default: return fmaf(br_normalized(row, x), from.weight, from.bias);
    }
}

typedef struct br_gradients {
    float in, other;
} br_gradients;

BR_SHARED br_gradients br_gradients_of(bitroof_operation operation, const br_moments *row,
                                       br_produced_from from)
{
    const float x = from.in, g = from.gradient;
    br_gradients result = {g, g};
    if (operation == BITROOF_OP_RELU) {
        result.in = x <= 0 ? 0 : g;
    } else if (operation == BITROOF_OP_GELU_TANH) {
        const float s = 1 / br_gelu_divisor(x);
        result.in = g * s * fmaf(x * (1 - s), fmaf(x * x, 3 * BR_GELU_CUBIC, BR_GELU_LINEAR), 1);
    } else if (operation == BITROOF_OP_SIGMOID) {
        const float s = 1 / br_logistic_divisor(x);
        result.in = g * s * (1 - s);
    } else if (operation == BITROOF_OP_SILU_MUL) {
        const float s = 1 / br_logistic_divisor(x);
        result.in = g * s * fmaf(x, 1 - s, 1) * from.other;
        result.other = g * s * x;
    } else if (br_is_norm(operation)) {
        result.in = (g * from.weight - row->of[BR_MEAN_GRADIENT] -
                     br_normalized(row, x) * row->of[BR_MEAN_PROJECTION]) *
                    row->of[BR_INVERSE_DEVIATION];
    }
    return result;
}

#endif
