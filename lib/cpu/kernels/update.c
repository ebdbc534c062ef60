/* The backward pass of fp32, fp16 and bf16 tables. It waits on memory, so the optimizer is chosen
 * inside the loops rather than compiled into them. core/optimizer.h defines the arithmetic. */
#include "cpu/kernels/exports.h"
#include "cpu/kernels/lanes.h"
#include "cpu/kernels/table_rows.h"
#include "cpu/ref/ref.h"

/* In contributions. */
enum { TO_L2_DISTANCE = 24, TO_L1_DISTANCE = 3 };

BR_INLINE void add_gradient_as(element kind, const br_contribution *one, bool is_first, vf32 *sums,
                               int64_t cols)
{
    const vf32 weight = splat_f32(one->weight);
    const uint8_t *from = one->gradient;
    for (; cols >= LANES; cols -= LANES, from += bytes_of(kind, LANES), sums++)
        *sums = multiply_add(weight, load_wide(kind, from, LANES), is_first ? (vf32){0} : *sums);
    if (cols)
        *sums = multiply_add(weight, load_wide(kind, from, cols), is_first ? (vf32){0} : *sums);
}

BR_INLINE void add_gradient(element kind, const br_contribution *one, bool is_first, vf32 *sums,
                            int64_t cols)
{
    switch (kind) {
    case FP32: add_gradient_as(FP32, one, is_first, sums, cols); break;
    case FP16: add_gradient_as(FP16, one, is_first, sums, cols); break;
    default: add_gradient_as(BF16, one, is_first, sums, cols); break;
    }
}

BR_INLINE vf32 round_at_random(element kind, vf32 values, uint32_t row_key, int64_t col)
{
    vu32 random = row_key + ((uint32_t)col + lane_numbers()) * BR_COLUMN_SPACING;
    random = (random ^ random >> 16) * BR_FIRST_MIXER;
    random = (random ^ random >> 15) * BR_SECOND_MIXER;
    random ^= random >> 16;
    const uint32_t dropped = kind == FP16 ? 0x1FFF : 0xFFFF;
    const vf32 magnitude = (vf32)((vu32)values & BR_FP32_MAGNITUDE);
    const vf32 least = splat_f32(kind == FP16 ? BR_LEAST_NORMAL_FP16 : 0);
    const vf32 lift = (vf32)((vu32)(magnitude < least) & (vu32)least);
    const vf32 cut = (vf32)(((vu32)(magnitude + lift) + (random & dropped)) & ~dropped) - lift;
    return (vf32)select_u32(is_nan(values), (vu32)values,
                            (vu32)cut | ((vu32)values & BR_FP32_SIGN));
}

/* state = keep * state + addend */
BR_INLINE vf32 move_state(float *state, float keep, vf32 addend, int64_t count)
{
    const vf32 moved = keep * load_wide(FP32, state, count) + addend;
    store_wide(FP32, state, moved, count);
    return moved;
}

/* One row's constants. */
typedef struct row_update {
    br_step step;
    br_row_move move;
    uint32_t key;
    uint8_t *values;
    float *squares, *momentum;
} row_update;

BR_INLINE vf32 optimize(const row_update *row, int64_t col, vf32 value, vf32 gradient,
                        int64_t count)
{
    const br_step *step = &row->step;
    if (step->optimizer == BITROOF_OPTIMIZER_ADAGRAD) {
        const vf32 squares = move_state(row->squares + col, 1, gradient * gradient, count);
        return value - step->learning_rate * gradient / (square_root(squares) + step->epsilon);
    }
    if (step->optimizer == BITROOF_OPTIMIZER_ADAM) {
        const vf32 momentum =
            move_state(row->momentum + col, step->beta1, (1 - step->beta1) * gradient, count);
        const vf32 squares = move_state(row->squares + col, step->beta2,
                                        (1 - step->beta2) * gradient * gradient, count);
        const vf32 direction = momentum / step->momentum_correction /
                               (square_root(squares / step->squares_correction) + step->epsilon);
        return value - step->learning_rate * (direction + step->weight_decay * value);
    }
    return row->move.keep * value - row->move.rate * gradient;
}

BR_INLINE void update_columns(element kind, const row_update *row, int64_t col, vf32 gradient,
                              int64_t count)
{
    uint8_t *at = row->values + bytes_of(kind, col);
    vf32 value = optimize(row, col, load_wide(kind, at, count), gradient, count);
    if (kind != FP32 && row->step.rounds_at_random)
        value = round_at_random(kind, value, row->key, col);
    store_wide(kind, at, value, count);
}

BR_INLINE float mean_square(element kind, const row_update *row, const vf32 *sums, int64_t cols)
{
    vf32 squares = {0};
    for (int64_t col = 0; col < cols; col += LANES) {
        vf32 gradient = *sums++;
        if (row->step.decays_by_l2)
            gradient += row->step.weight_decay * load_wide(kind, row->values + bytes_of(kind, col),
                                                           br_min(LANES, cols - col));
        squares = multiply_add(gradient, gradient, squares);
    }
    return sum_of_lanes(squares) / (float)cols;
}

BR_INLINE void update_row(element kind, const br_update_job *job, row_update *row, int64_t number)
{
    const br_embedding *table = job->table;
    const int64_t cols = table->cols;
    const vf32 *sums = (const vf32 *)job->sums;
    row->values = br_row_address(table, number);
    if (row->step.optimizer == BITROOF_OPTIMIZER_ROWWISE_ADAGRAD)
        row->move = br_rowwise_adagrad(&row->step, mean_square(kind, row, sums, cols),
                                       &table->squares[number]);
    else if (table->squares)
        row->squares = table->squares + number * cols;
    if (table->momentum)
        row->momentum = table->momentum + number * cols;
    if (kind != FP32 && row->step.rounds_at_random)
        row->key = br_row_key(&row->step, job->table_number, number);
    int64_t col = 0;
    for (; cols - col >= LANES; col += LANES)
        update_columns(kind, row, col, *sums++, LANES);
    if (col < cols)
        update_columns(kind, row, col, *sums, cols - col);
}

/* Fetches a row and its state, if this is its first contribution. */
BR_INLINE void prefetch_row(element kind, cache_level level, const br_update_job *job,
                            int64_t index)
{
    if (index >= job->count || job->contributions[index].row == job->contributions[index - 1].row)
        return;
    const br_embedding *table = job->table;
    const int64_t row = job->contributions[index].row, cols = table->cols;
    if (table->gradient) {
        prefetch_span(level, (uintptr_t)(table->gradient + row * cols), bytes_of(FP32, cols));
        return;
    }
    prefetch_span(level, (uintptr_t)br_row_address(table, row), bytes_of(kind, cols));
    if (job->step->optimizer == BITROOF_OPTIMIZER_ROWWISE_ADAGRAD)
        prefetch_line(level, (uintptr_t)(table->squares + row));
    else if (table->squares)
        prefetch_span(level, (uintptr_t)(table->squares + row * cols), bytes_of(FP32, cols));
    if (table->momentum)
        prefetch_span(level, (uintptr_t)(table->momentum + row * cols), bytes_of(FP32, cols));
}

BR_INLINE void update_rows(element kind, const br_update_job *job)
{
    const br_contribution *list = job->contributions;
    const int64_t count = job->count, cols = job->table->cols;
    const element gradient_kind = element_of(job->gradient_format);
    row_update row = {.step = *job->step, .move = {1, job->step->learning_rate}};
    for (int64_t i = 0; i < count; i++) {
        prefetch_row(kind, TO_L2, job, i + TO_L2_DISTANCE);
        prefetch_row(kind, TO_L1, job, i + TO_L1_DISTANCE);
        prefetch_span(TO_L1, (uintptr_t)list[br_min(i + TO_L1_DISTANCE, count - 1)].gradient,
                      bytes_of(gradient_kind, cols));
        const int64_t number = list[i].row;
        if (i == 0 ? !job->resumes_row : list[i - 1].row != number)
            add_gradient(gradient_kind, &list[i], true, (vf32 *)job->sums, cols);
        else
            add_gradient(gradient_kind, &list[i], false, (vf32 *)job->sums, cols);
        if (i + 1 < count ? list[i + 1].row == number : job->leaves_row_open)
            continue;
        if (job->table->gradient)
            memcpy(job->table->gradient + number * cols, job->sums, (size_t)bytes_of(FP32, cols));
        else
            update_row(kind, job, &row, number);
    }
}

void BR_PER_BUILD(br_update)(const br_update_job *job)
{
    switch (job->table->format.id) {
    case BITROOF_FP32: update_rows(FP32, job); break;
    case BITROOF_FP16: update_rows(FP16, job); break;
    case BITROOF_BF16: update_rows(BF16, job); break;
    default: br_ref_update(job); break;
    }
}
