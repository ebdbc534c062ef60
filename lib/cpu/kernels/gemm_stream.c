/* GEMM for a few rows of x, where reading w is all the cost. Its rows are decoded in registers. */
#include "cpu/kernels/exports.h"
#include "cpu/kernels/streams.h"
#include "cpu/kernels/words.h"

/* Shifted straight into an fp32, an e4m3fn code is 2^-120 times its value, often a subnormal. That
 * takes half the time of a conversion. x makes up as much of the factor as it can hold. */
#define SHIFTED_X_FACTOR 0x1p110f
#define SHIFTED_SUM_FACTOR 0x1p10f

typedef enum variant { PLAIN, SHIFTED, MX_BLOCKS, FP32_BLOCKS } variant;

typedef struct stream_shape {
    element kind;
    variant variant;
} stream_shape;

typedef struct stream_sums {
    vsum lanes[REGISTERS];    /* [stream][row of x] */
    vu8 largest_doubled_code; /* 0xFE after a NaN code, which shifting turns into a number */
} stream_sums;

/* Vector i gets byte i of each 32-bit lane. */
BR_INLINE void shift_e4m3(vu8 codes, vu32 words[4])
{
    const uint32_t fields = 0x87F00000u;
    const vu32 odd = (vu32)((vi16)codes >> 4), even = (vu32)even_bytes_times_16(codes);
    words[0] = (even << 16) & fields;
    words[1] = (odd << 16) & fields;
    words[2] = even & fields;
    words[3] = odd & fields;
}

/* Vectors 0 and 2 get the even values, and 1 and 3 the odd ones. Half the work of widening. */
BR_INLINE void split_bf16(const uint8_t *w, vu32 words[4])
{
    BR_UNROLL
    for (int64_t i = 0; i < 2; i++) {
        const vu32 pairs = (vu32)load_vector(w + i * VECTOR_BYTES);
        words[2 * i] = pairs << 16;
        words[2 * i + 1] = pairs & 0xFFFF0000u;
    }
}

/* Without a multiplication for each weight, e4m3fn comes out too small by this factor. */
BR_INLINE float sum_factor(stream_shape shape)
{
    if (shape.variant == SHIFTED)
        return SHIFTED_SUM_FACTOR;
    return shape.kind == E4M3FN && VALUES_PER_WORD == 1 ? 256.0f : 1.0f;
}

BR_INLINE void load_weights(stream_shape shape, const br_minifloat *format, const uint8_t *w,
                            vu32 words[4], stream_sums *sums)
{
    if (shape.variant == SHIFTED) {
        const vu8 codes = load_vector(w);
        sums->largest_doubled_code = max_u8(sums->largest_doubled_code, codes + codes);
        shift_e4m3(codes, words);
    } else if (shape.kind == BF16 && VALUES_PER_WORD == 1) {
        split_bf16(w, words);
    } else if (sum_factor(shape) != 1.0f) {
        vf32 values[4];
        widen_e4m3_over_256(load_vector(w), values);
        BR_UNROLL
        for (int i = 0; i < 4; i++)
            words[i] = (vu32)values[i];
    } else {
        load_words(shape.kind, format, w, words);
    }
}

BR_INLINE float scale_at(br_row_scales scales, int shift, int64_t row, int64_t k)
{
    return scales.first[row * scales.stride + (k >> shift)];
}

/* Of the block that starts at k. MX scales of x are in its words. */
BR_INLINE vf32 block_scale(variant blocks, const br_stream_job *job, int64_t w_row, int64_t x_row,
                           int64_t k)
{
    if (blocks == MX_BLOCKS)
        return splat_f32(scale_at(job->w_scales, 5, w_row, k));
    return splat_f32(scale_at(job->w_scales, 7, w_row, k)) * scale_at(job->x_scales, 7, x_row, k);
}

/* The streams that share each load of x. Their decoded weights must all fit in registers. */
BR_INLINE int together(const stream_group *group)
{
    return group->streams * (group->x_rows + STEP_VECTORS) < REGISTERS && REGISTERS > 16
               ? group->streams
               : 1;
}

typedef struct loaded_step {
    int64_t k, count; /* count is STEP except at the end of a row */
    int first_stream;
    vu32 words[MAX_STREAMS][4];
} loaded_step;

/* Vectors `first` to `end` of the step lie in one block, if there are blocks. */
BR_INLINE void multiply_vectors(stream_shape shape, const stream_group *group,
                                const br_stream_job *job, const loaded_step *at, int m,
                                int64_t first, int64_t end, stream_sums *sums)
{
    const bool scaled = shape.variant >= MX_BLOCKS;
    const uint32_t *x =
        job->x_words + group->x_row[m] * job->x_stride + (uint64_t)at->k / VALUES_PER_WORD;
    const int count = together(group);
    const int64_t offset = first * LANES * VALUES_PER_WORD;
    BR_UNROLL
    for (int i = 0, stream = at->first_stream; i < count; i++, stream++) {
        vsum *total = &sums->lanes[stream * group->x_rows + m];
        vsum sum = scaled ? (vsum){0} : *total;
        BR_UNROLL
        for (int64_t v = first; v < end; v++)
            sum = multiply_add_words(at->words[i][v], (vu32)load_vector(x + v * LANES), sum);
        if (!scaled)
            *total = sum;
        else if (offset < at->count)
            *total = (vsum)multiply_add((vf32)sum,
                                        block_scale(shape.variant, job, group->w_row[stream],
                                                    group->x_row[m], at->k + offset),
                                        (vf32)*total);
    }
}

BR_INLINE void multiply_step(stream_shape shape, const stream_group *group,
                             const br_stream_job *job, const uint8_t *const *w, int64_t k,
                             int64_t count, stream_sums *sums)
{
    enum { MX_VECTORS = 32 / (LANES * VALUES_PER_WORD) };
    const bool splits = shape.variant == MX_BLOCKS && MX_VECTORS > 0 && STEP > 32;
    const int64_t part = splits ? MX_VECTORS : STEP_VECTORS;
    const int sharing = together(group);
    const bool is_light =
        shape.kind == (VALUES_PER_WORD == 4 ? INT8 : BF16) && group->x_rows * STEP_VECTORS <= 2;
    const int64_t parts = (int64_t)group->x_rows * (splits ? STEP / 32 : 1);
    if (shape.variant < MX_BLOCKS && job->next_pass_bytes) {
        BR_UNROLL
        for (int stream = 0; stream < group->streams; stream++)
            prefetch_to_l2(w[stream] + bytes_of(shape.kind, k), bytes_of(shape.kind, STEP),
                           job->next_pass_bytes);
    }
    BR_UNROLL
    for (int stream = 0; stream < group->streams; stream += sharing) {
        loaded_step at = {k, count, stream, {{{0}}}};
        BR_UNROLL
        for (int i = 0; i < sharing; i++) {
            padded_step padded;
            const uint8_t *from = w[stream + i] + bytes_of(shape.kind, k);
            prefetch_stream(from, bytes_of(shape.kind, STEP), is_light);
            load_weights(shape, &job->w.format->minifloat,
                         count == STEP ? from : pad_step(shape.kind, from, count, &padded),
                         at.words[i], sums);
        }
        BR_UNROLL
        for (int64_t i = 0; i < parts; i++) {
            const int64_t first = i / group->x_rows * part;
            multiply_vectors(shape, group, job, &at, (int)(i % group->x_rows), first, first + part,
                             sums);
        }
    }
}

static bool has_nan_code(const uint8_t *codes, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if ((codes[i] & 0x7F) == 0x7F)
            return true;
    return false;
}

BR_INLINE bool saw_nan_code(const stream_sums *sums)
{
    return any_set((vu32)(sums->largest_doubled_code == 0xFE) != 0);
}

/* `starts` has what the sums of each row of x start from. */
BR_INLINE void multiply_group(stream_shape shape, const stream_group *group,
                              const br_stream_job *job, const vsum *starts)
{
    const int64_t cols = job->w.cols;
    const uint8_t *w[MAX_STREAMS];
    BR_UNROLL
    for (int s = 0; s < MAX_STREAMS; s++)
        w[s] = br_view_address(&job->w, group->w_row[s], 0);
    stream_sums sums = {0};
    BR_UNROLL
    for (int i = 0; i < group->streams * group->x_rows; i++)
        sums.lanes[i] = starts[i % group->x_rows];
    int64_t k = 0;
    for (; k + STEP <= cols; k += STEP)
        multiply_step(shape, group, job, w, k, STEP, &sums);
    if (k < cols)
        multiply_step(shape, group, job, w, k, (cols - k) & (STEP - 1), &sums);
    vu32 bits[REGISTERS], totals[MAX_STREAMS];
    BR_UNROLL
    for (int i = 0; i < group->streams * group->x_rows; i++)
        bits[i] = (vu32)sums.lanes[i];
    total_streams(SUM_WORDS, group, bits, totals);
    BR_UNROLL
    for (int s = 0; s < group->streams; s++) {
        if (sum_factor(shape) != 1)
            totals[s] = (vu32)((vf32)totals[s] * sum_factor(shape));
        if (shape.variant == SHIFTED && saw_nan_code(&sums) && has_nan_code(w[s], cols))
            totals[s] = splat_u32(BR_FP32_NAN);
        uint32_t *to = job->sums + group->w_row[s] * LANES;
        if (job->next_pass_bytes)
            store_bytes(to + LANES / 2, (vu8)totals[s], VECTOR_BYTES / 2);
        else
            store_vector(to, (vu8)totals[s]);
    }
}

BR_INLINE void stream_all_rows(stream_shape shape, int x_rows, br_stream_job job)
{
    vsum starts[STREAM_ROWS] = {{0}};
    for (int64_t m = 0; W_FLIP && m < job.x_rows; m++) {
        vsum excess = {0};
        for (int64_t k = 0; k * VALUES_PER_WORD < job.w.cols; k += LANES)
            excess = add_excess((vu32)load_vector(job.x_words + m * job.x_stride + k), excess);
        starts[m] = -excess;
    }
    for (int64_t index = 0; index < group_count(x_rows, &job); index++) {
        const stream_group group = group_at(x_rows, &job, index);
        multiply_group(shape, &group, &job, starts);
    }
}

BR_INLINE void stream_format(element kind, variant how, const br_stream_job *job)
{
    const stream_shape shape = {kind, how};
    /* With nothing to decode, the loop for four rows outruns its prefetches, and is the slower. */
    const bool has_four = kind != BF16 || VALUES_PER_WORD == 1;
    if (!word_holds(kind))
        return;
    if (job->x_rows == 1)
        stream_all_rows(shape, 1, *job);
    else if (job->x_rows == 2)
        stream_all_rows(shape, 2, *job);
    else if ((job->x_rows <= 4 && has_four) || STREAM_ROWS == 4)
        stream_all_rows(shape, 4, *job);
    else
        stream_all_rows(shape, STREAM_ROWS, *job);
}

void BR_PER_BUILD(br_stream)(const br_stream_job *job)
{
    switch (element_of(job->w.format)) {
    case FP32: stream_format(FP32, PLAIN, job); break;
    case FP16: stream_format(FP16, PLAIN, job); break;
    case BF16: stream_format(BF16, PLAIN, job); break;
    case E4M3FN: stream_format(E4M3FN, PLAIN, job); break;
    case E5M2: stream_format(E5M2, PLAIN, job); break;
    case INT8: stream_format(INT8, PLAIN, job); break;
    default: stream_format(ANY_FP8, PLAIN, job); break;
    }
}

void BR_PER_BUILD(br_stream_blocks)(const br_stream_job *job)
{
    if (job->x_scales.first)
        stream_format(E4M3FN, FP32_BLOCKS, job);
    else
        stream_format(E4M3FN, MX_BLOCKS, job);
}

/* Puts x in the order in which the weights come out: that of split_bf16 after one round, and that
 * of shift_e4m3 after two. */
static void reorder_x(const br_view *x, int rounds, float factor, uint32_t *words, int64_t stride)
{
    for (int64_t row = 0; row < x->rows; row++) {
        for (int64_t k = 0; k < x->cols; k += STEP) {
            uint32_t *step = words + row * stride + k;
            vu32 v[4];
            memcpy(v, step, sizeof v);
            deinterleave(v[0], v[1], &v[0], &v[1]);
            deinterleave(v[2], v[3], &v[2], &v[3]);
            if (rounds == 2) {
                deinterleave(v[0], v[2], &v[0], &v[2]);
                deinterleave(v[1], v[3], &v[1], &v[3]);
            }
            for (int64_t i = 0; i < 4; i++)
                store_vector(step + i * LANES, (vu8)((vf32)v[i] * factor));
        }
    }
}

void BR_PER_BUILD(br_prepare_stream)(const br_view *x, br_row_scales scales, const br_format *w,
                                     uint32_t *words, int64_t stride)
{
    BR_PER_BUILD(br_decode)(x, scales, words, stride);
    if (w->id == BITROOF_BF16 && VALUES_PER_WORD == 1)
        reorder_x(x, 1, 1.0f, words, stride);
    for (int64_t row = 0; W_FLIP && row < x->rows; row++)
        for (uint32_t *at = words + row * stride, *end = at + br_ceil_div(x->cols, VALUES_PER_WORD);
             at < end; at += LANES)
            store_vector(at, (vu8)((vu32)load_vector(at) ^ W_FLIP));
}

void BR_PER_BUILD(br_prepare_subnormal)(const br_view *x, br_row_scales scales, const br_format *w,
                                        uint32_t *words, int64_t stride)
{
    (void)w;
    BR_PER_BUILD(br_decode)(x, scales, words, stride);
    reorder_x(x, 2, SHIFTED_X_FACTOR, words, stride);
}

void BR_PER_BUILD(br_stream_subnormal)(const br_stream_job *job)
{
    if (VALUES_PER_WORD == 1)
        stream_format(E4M3FN, SHIFTED, job);
}
