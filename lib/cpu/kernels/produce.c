/* The producers' loops. Columns go in pairs of vectors. A pair of bf16 holds the even columns and
 * the odd ones, which takes no shuffle either way. Other formats keep their order. */
#include "cpu/kernels/encode.h"
#include "cpu/kernels/exports.h"
#include "cpu/kernels/producer.h"
#include "cpu/ref/ref.h"

enum { PAIR = 2 * LANES, PREFETCH_BYTES = 2048 };

/* Constants, so that each combination is a loop of its own. */
typedef struct variant {
    element kind;
    bitroof_operation operation;
    bool backward;
} variant;

typedef struct row {
    const uint8_t *in, *other, *weight, *bias, *gradient;
    uint8_t *out, *other_out;
    int64_t cols, stride_bytes;
    br_moments moments;
} row;

/* One vector of the pair that holds `count` columns from `col` on, and then zeros. */
BR_INLINE vf32 load_half(element kind, const uint8_t *from, int64_t col, int64_t count, int half)
{
    if (kind != BF16) {
        const int64_t first = br_min(count, LANES);
        return load_wide(kind, from + bytes_of(kind, col + half * first),
                         half ? count - first : first);
    }
    const vu32 both = (vu32)load_bytes(from + bytes_of(kind, col), bytes_of(kind, count));
    return (vf32)(half ? both & 0xFFFF0000 : both << 16);
}

/* Every NaN here is a bf16 input's or the default one. Its low half is 0, so it never rounds. */
BR_INLINE vu8 encode_bf16_pair(const vf32 pair[2])
{
    const vu32 even = (vu32)pair[0], odd = (vu32)pair[1];
    const vu16 high = (vu16)((odd & 0xFFFF0000) | even >> 16),
               low = (vu16)(odd << 16 | (even & 0xFFFF));
    return (vu8)(high - (vu16)((low | (high & 1)) > 0x8000));
}

BR_INLINE void store_pair(element kind, uint8_t *to, int64_t col, int64_t count, const vf32 pair[2],
                          bool bypass_cache)
{
    const int64_t first = kind == BF16 ? count : br_min(count, LANES);
    put_bytes(to + bytes_of(kind, col),
              kind == BF16 ? encode_bf16_pair(pair) : encode_wide(kind, pair[0]),
              bytes_of(kind, first), bypass_cache);
    if (count > first)
        put_bytes(to + bytes_of(kind, col + first), encode_wide(kind, pair[1]),
                  bytes_of(kind, count - first), bypass_cache);
}

BR_INLINE inputs load_inputs(variant is, const row *r, int64_t col, int64_t count, int half)
{
    const bool is_norm = br_is_norm(is.operation);
    inputs from = {.in = load_half(is.kind, r->in, col, count, half),
                   .weight = splat_f32(BR_ABSENT_WEIGHT),
                   .bias = splat_f32(BR_ABSENT_BIAS)};
    if (br_takes_other(is.operation))
        from.other = load_half(is.kind, r->other, col, count, half);
    if (is_norm && r->weight)
        from.weight = load_half(is.kind, r->weight, col, count, half);
    if (is_norm && r->bias)
        from.bias = load_half(is.kind, r->bias, col, count, half);
    if (is.backward)
        from.gradient = load_half(is.kind, r->gradient, col, count, half);
    return from;
}

BR_INLINE void add_summands(variant is, int moment, const row *r, int64_t col, int64_t count,
                            vf32 sums[2])
{
    BR_UNROLL
    for (int half = 0; half < 2; half++) {
        const vf32 terms =
            summands(is.operation, moment, &r->moments, load_inputs(is, r, col, count, half));
        const vi32 lane = (vi32)lane_numbers(),
                   columns = is.kind == BF16 ? 2 * lane + half : lane + half * LANES;
        sums[half] += count == PAIR ? terms : zero_where(columns >= (int32_t)count, terms);
    }
}

/* Tails are short, so one loop that tests the variant serves them all. */
static void sum_tail(variant is, int moment, const row *r, vf32 *sums)
{
    for (int64_t col = r->cols - r->cols % STEP; col < r->cols; col += PAIR)
        add_summands(is, moment, r, col, br_min(PAIR, r->cols - col),
                     &sums[col % BR_PARTIAL_SUMS / LANES]);
}

BR_INLINE float fold_lanes(vf32 sums)
{
    BR_UNROLL
    for (int round = 1; round <= LANE_BITS; round++)
        sums += (vf32)permute((vu32)sums, lane_numbers() ^ (LANES >> round));
    return sums[0];
}

/* br_fold_sums, which keeps even and odd columns apart until its last addition. */
static float fold_sums(element kind, vf32 *sums)
{
    BR_UNROLL
    for (int round = 1; round < __builtin_ctz(BR_PARTIAL_SUMS / LANES); round++) {
        const int half = BR_PARTIAL_SUMS / LANES >> round;
        BR_UNROLL
        for (int i = 0; i < half; i++)
            sums[i] += sums[i + half];
    }
    return kind == BF16 ? fold_lanes(sums[0]) + fold_lanes(sums[1]) : fold_lanes(sums[0] + sums[1]);
}

/* Takes a step's worth of the partial sums at a time, so that they stay in registers. The next row
 * is fetched now, since memory is busy with the stores later. */
BR_INLINE float sum_row(variant is, int moment, const row *r)
{
    const int64_t step_bytes = bytes_of(is.kind, STEP);
    vf32 sums[BR_PARTIAL_SUMS / LANES];
    const uint8_t *fetched = r->in;
    for (int64_t first = 0; first < BR_PARTIAL_SUMS; first += STEP) {
        vf32 some[4] = {{0}};
        for (int64_t col = first; col + STEP <= r->cols; col += BR_PARTIAL_SUMS) {
            if (moment == BR_INVERSE_DEVIATION)
                prefetch_to_l2(fetched, step_bytes, r->stride_bytes);
            fetched += step_bytes;
            add_summands(is, moment, r, col, PAIR, some);
            add_summands(is, moment, r, col + PAIR, PAIR, some + 2);
        }
        BR_UNROLL
        for (int i = 0; i < 4; i++)
            sums[first / LANES + i] = some[i];
    }
    if (r->cols % STEP)
        sum_tail(is, moment, r, sums);
    return fold_sums(is.kind, sums);
}

BR_INLINE void find_moments_as(variant is, const br_production *job, row *r)
{
    BR_UNROLL
    for (int moment = 0; moment < BR_MOMENT_COUNT; moment++)
        if (br_needs_moment(job->operation, is.backward, moment))
            r->moments.of[moment] =
                br_moment_of_sum(moment, sum_row(is, moment, r), r->cols, job->epsilon);
}

static void find_moments(variant is, const br_production *job, row *r)
{
    if (is.backward)
        find_moments_as((variant){BF16, BITROOF_OP_LAYERNORM, true}, job, r);
    else if (is.operation == BITROOF_OP_RMSNORM)
        find_moments_as((variant){BF16, BITROOF_OP_RMSNORM, false}, job, r);
    else if (is.kind == BF16)
        find_moments_as((variant){BF16, BITROOF_OP_LAYERNORM, false}, job, r);
    else
        find_moments_as((variant){is.kind, BITROOF_OP_LAYERNORM, false}, job, r);
}

/* Two whole pairs, or one of `count` columns. */
BR_INLINE void write_pairs(variant is, const row *r, int64_t col, int pairs, int64_t count,
                           bool bypass_cache)
{
    inputs from[MOST_TOGETHER];
    vf32 divisors[MOST_TOGETHER], first[MOST_TOGETHER], other[MOST_TOGETHER];
    BR_UNROLL
    for (int i = 0; i < 2 * pairs; i++) {
        from[i] = load_inputs(is, r, col + i / 2 * count, count, i % 2);
        divisors[i] = logistic_argument(is.operation, from[i].in);
    }
    logistic_divisors(divisors, 2 * pairs);
    BR_UNROLL
    for (int i = 0; i < 2 * pairs; i++) {
        const outputs gradients = gradients_of(is.operation, &r->moments, from[i], divisors[i]);
        first[i] = is.backward ? gradients.first
                               : produced(is.operation, &r->moments, from[i], divisors[i]);
        other[i] = gradients.other;
    }
    BR_UNROLL
    for (int64_t i = 0; i < pairs; i++) {
        store_pair(is.kind, r->out, col + i * count, count, first + 2 * i, bypass_cache);
        if (is.backward && is.operation == BITROOF_OP_SILU_MUL)
            store_pair(is.kind, r->other_out, col + i * count, count, other + 2 * i, bypass_cache);
    }
}

static void write_tail(variant is, const row *r)
{
    for (int64_t col = r->cols - r->cols % STEP; col < r->cols; col += PAIR)
        write_pairs(is, r, col, 1, br_min(PAIR, r->cols - col), false);
}

/* Its own copy of the row can stay in registers. */
BR_INLINE void write_steps(variant is, row own, bool bypass_cache)
{
    const row *r = &own;
    const int64_t step_bytes = bytes_of(is.kind, STEP);
    /* A norm's sums have brought in all of this row. */
    const int64_t ahead = br_is_norm(is.operation) ? r->stride_bytes : PREFETCH_BYTES;
    for (int64_t col = 0; col + STEP <= r->cols; col += STEP) {
        const int64_t offset = bytes_of(is.kind, col);
        prefetch_beyond(r->in + offset, step_bytes, ahead);
        if (br_takes_other(is.operation))
            prefetch_beyond(r->other + offset, step_bytes, ahead);
        if (is.backward)
            prefetch_beyond(r->gradient + offset, step_bytes, ahead);
        write_pairs(is, r, col, 2, PAIR, bypass_cache);
    }
}

static uint8_t *row_of(const br_view *view, int64_t index)
{
    return view->data ? br_view_address(view, index, 0) : NULL;
}

static bool takes_whole_steps(element kind, const br_view *out)
{
    return !out->data || (can_bypass_cache(kind, out) && out->cols % STEP == 0);
}

BR_INLINE void produce_rows(variant is, const br_produce_job *tile)
{
    const br_production *job = &tile->production;
    const bool bypass_cache = tile->bypass_cache && takes_whole_steps(is.kind, &job->out) &&
                              takes_whole_steps(is.kind, &job->other_out);
    for (int64_t i = 0; i < job->in.rows; i++) {
        row r = {.in = row_of(&job->in, i),
                 .other = row_of(&job->other, i),
                 .weight = job->weight.data,
                 .bias = job->bias.data,
                 .gradient = row_of(&job->gradient, i),
                 .out = row_of(&job->out, i),
                 .other_out = row_of(&job->other_out, i),
                 .cols = job->in.cols,
                 .stride_bytes = br_view_stride_bytes(&job->in)};
        if (br_is_norm(is.operation))
            find_moments(is, job, &r);
        write_steps(is, r, bypass_cache);
        if (r.cols % STEP)
            write_tail(is, &r);
    }
    if (bypass_cache && tile->ends_run)
        finish_streaming();
}

/* Layernorm's loops can do rmsnorm too, so only the usual case of that has its own. */
BR_INLINE void produce_as(element kind, bool backward, const br_produce_job *tile)
{
    const bitroof_operation operation = tile->production.operation;
    if (operation == BITROOF_OP_RELU)
        produce_rows((variant){kind, BITROOF_OP_RELU, backward}, tile);
    else if (operation == BITROOF_OP_GELU_TANH)
        produce_rows((variant){kind, BITROOF_OP_GELU_TANH, backward}, tile);
    else if (operation == BITROOF_OP_SIGMOID)
        produce_rows((variant){kind, BITROOF_OP_SIGMOID, backward}, tile);
    else if (operation == BITROOF_OP_SILU_MUL)
        produce_rows((variant){kind, BITROOF_OP_SILU_MUL, backward}, tile);
    else if (operation == BITROOF_OP_ADD)
        produce_rows((variant){kind, BITROOF_OP_ADD, backward}, tile);
    else if (operation == BITROOF_OP_RMSNORM && kind == BF16 && !backward)
        produce_rows((variant){kind, BITROOF_OP_RMSNORM, backward}, tile);
    else
        produce_rows((variant){kind, BITROOF_OP_LAYERNORM, backward}, tile);
}

static bool has_contiguous_rows(const br_production *job)
{
    const br_view *views[] = {&job->in,       &job->other, &job->weight,   &job->bias,
                              &job->gradient, &job->out,   &job->other_out};
    for (int i = 0; i < BR_COUNT(views); i++)
        if (views[i]->data && views[i]->col_stride != 1)
            return false;
    return true;
}

/* Only the bf16 training workload takes gradients. */
void BR_PER_BUILD(br_produce)(const br_produce_job *tile)
{
    const br_production *job = &tile->production;
    const element kind = element_of(job->in.format);
    if (!has_contiguous_rows(job) || (job->gradient.data && kind != BF16))
        br_ref_produce(tile);
    else if (job->gradient.data)
        produce_as(BF16, true, tile);
    else if (kind == BF16)
        produce_as(BF16, false, tile);
    else if (kind == FP16)
        produce_as(FP16, false, tile);
    else
        produce_as(FP32, false, tile);
}
