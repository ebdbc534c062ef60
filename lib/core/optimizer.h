/* The optimizers' arithmetic and stochastic rounding, for every device. */
#ifndef BR_CORE_OPTIMIZER_H
#define BR_CORE_OPTIMIZER_H

#include "core/random_bits.h"
#include "core/table.h"

#include <bitroof/tables.h>

/* bitroof_tables_backward_options explains the fields. */
typedef struct br_step {
    bitroof_optimizer optimizer;
    float learning_rate, epsilon, beta1, beta2, weight_decay;
    bool decays_by_l2, rounds_at_random;
    uint64_t seed;
    int64_t number;
    float momentum_correction, squares_correction; /* Adam's 1 - beta^number */
} br_step;

typedef struct br_backward {
    br_step step; /* not yet begun */
    /* On the device, so that a step that is replayed from a graph still counts. */
    int64_t *last_step;
    float *weight_gradients;
    const uint8_t *needs_weight_gradients;
} br_backward;

/* By squaring, since pow differs between devices. */
BR_SHARED float br_one_minus_power(float base, int64_t exponent)
{
    double power = 1, square = base;
    for (; exponent > 0; exponent >>= 1) {
        power *= exponent & 1 ? square : 1;
        square *= square;
    }
    return (float)(1 - power);
}

BR_SHARED br_step br_begin_step(br_step step, int64_t *last_step)
{
    step.number = *last_step = step.number ? step.number : *last_step + (*last_step < INT64_MAX);
    step.momentum_correction = br_one_minus_power(step.beta1, step.number);
    step.squares_correction = br_one_minus_power(step.beta2, step.number);
    return step;
}

/* SGD and row-wise Adagrad move a whole row alike: x = keep * x - rate * g. */
typedef struct br_row_move {
    float keep, rate;
} br_row_move;

/* What row-wise Adagrad squares. */
BR_SHARED float br_decayed_gradient(const br_step *step, float value, float gradient)
{
    return step->decays_by_l2 ? gradient + step->weight_decay * value : gradient;
}

/* Also updates the row's state. */
BR_SHARED br_row_move br_rowwise_adagrad(const br_step *step, float mean_square, float *squares)
{
    *squares += mean_square;
    const float rate = step->learning_rate / (sqrtf(*squares) + step->epsilon);
    const br_row_move move = {
        1 - (step->decays_by_l2 ? rate : step->learning_rate) * step->weight_decay, rate};
    return move;
}

/* The new value of element `at`, which counts from the start of the table. Updates its state. */
BR_SHARED float br_optimize(const br_step *step, br_row_move move, const br_embedding *table,
                            int64_t at, float value, float gradient)
{
    if (step->optimizer == BITROOF_OPTIMIZER_ADAGRAD) {
        const float squares = table->squares[at] += gradient * gradient;
        return value - step->learning_rate * gradient / (sqrtf(squares) + step->epsilon);
    }
    if (step->optimizer == BITROOF_OPTIMIZER_ADAM) {
        const float momentum = table->momentum[at] =
            step->beta1 * table->momentum[at] + (1 - step->beta1) * gradient;
        const float squares = table->squares[at] =
            step->beta2 * table->squares[at] + (1 - step->beta2) * gradient * gradient;
        const float direction = momentum / step->momentum_correction /
                                (sqrtf(squares / step->squares_correction) + step->epsilon);
        return value - step->learning_rate * (direction + step->weight_decay * value);
    }
    return move.keep * value - move.rate * gradient;
}

/* Random bits are a hash of the seed, step, table, row and column, so they do not depend on who
 * asks first. The constants are those of the golden ratio and of Chris Wellons's lowbias32. */
#define BR_COLUMN_SPACING 0x9E3779B9u
#define BR_FIRST_MIXER 0x7FEB352Du
#define BR_SECOND_MIXER 0x846CA68Bu

BR_SHARED uint32_t br_row_key(const br_step *step, int table, int64_t row)
{
    const uint64_t place = (uint64_t)table << 32 | (uint64_t)row;
    return (uint32_t)br_random_bits(br_random_bits(step->seed, (uint64_t)step->number), place);
}

BR_SHARED uint32_t br_column_bits(uint32_t row_key, int64_t col)
{
    uint32_t bits = row_key + (uint32_t)col * BR_COLUMN_SPACING;
    bits = (bits ^ bits >> 16) * BR_FIRST_MIXER;
    bits = (bits ^ bits >> 15) * BR_SECOND_MIXER;
    return bits ^ bits >> 16;
}

#define BR_LEAST_NORMAL_FP16 0x1p-14f

/* One of the two neighbours in fp16 or bf16, the nearer the likelier. fp16's subnormals are first
 * lifted into its lowest binade, which has their spacing. */
BR_SHARED float br_round_at_random(bitroof_format format, float value, uint32_t random)
{
    if (isnan(value))
        return value;
    const uint32_t dropped = format == BITROOF_FP16 ? 0x1FFF : 0xFFFF;
    const float magnitude = fabsf(value);
    const float lift =
        format == BITROOF_FP16 && magnitude < BR_LEAST_NORMAL_FP16 ? BR_LEAST_NORMAL_FP16 : 0;
    const uint32_t cut = (br_bits_of(magnitude + lift) + (random & dropped)) & ~dropped;
    return copysignf(br_float_of(cut) - lift, value);
}

/* What a fused8 row rounds to its code. `coding` is for the new row's range. */
BR_SHARED float br_trained_level(const br_step *step, const br_row_coding *coding, float value,
                                 uint32_t random)
{
    const float noise = step->rounds_at_random ? (float)(random >> 8) * 0x1p-24f - 0.5f : 0;
    return (value - coding->bias) * coding->factor + noise;
}

/* The code of a trained value. Only fused8 uses `coding`. */
BR_SHARED uint32_t br_trained_code(const br_step *step, const br_format *format,
                                   const br_row_coding *coding, float value, uint32_t random)
{
    if (format->family == BR_FAMILY_FUSED)
        return (uint32_t)br_round_within(br_trained_level(step, coding, value, random), 0, 255);
    if (step->rounds_at_random && format->id != BITROOF_FP32)
        value = br_round_at_random(format->id, value, random);
    return br_encode(format, value, false);
}

#endif
