/* Streams MXFP4 or NVFP4 weights past a few rows of x in the same format. Twice an e2m1 value is a
 * small integer, so a table turns codes into bytes, and the products within a block are integers.
 */
#include "cpu/kernels/decode.h"
#include "cpu/kernels/exports.h"
#include "cpu/kernels/streams.h"

/* One factor of a product of bytes is unsigned, so this is added to the weights. */
enum { OFFSET = 12 };
enum { LOAD_VALUES = 2 * VECTOR_BYTES, LANE_SHIFT = 3 /* a lane holds 8 codes */ };

/* What one load of w is multiplied by. */
typedef struct x_load {
    vu8 even, odd;
    vi32 correction; /* for the offset */
    vf32 scales;     /* with the doubling of both sides undone */
} x_load;

BR_INLINE vu8 doubled_values(vu8 nibbles, int offset)
{
    static const int8_t doubled[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    return look_up_bytes(repeat_16_bytes(doubled) + (uint8_t)offset, nibbles & 0xF);
}

BR_INLINE vu8 odd_nibbles(vu8 codes)
{
    return (vu8)((vu16)codes >> 4);
}

BR_INLINE vi32 dot(vu8 even, vu8 odd, const x_load *x)
{
    return multiply_add_halves(multiply_add_bytes(even, x->even) + multiply_add_bytes(odd, x->odd),
                               (vi16){0} + 1);
}

/* Lanes beyond `count` values get 0. */
BR_INLINE vf32 lane_scales(const float *scales, int shift, int64_t count)
{
    const vu8 blocks = count == LOAD_VALUES ? load_bytes(scales, VECTOR_BYTES / 2)
                                            : load_bytes(scales, 4 * (count >> shift));
    return (vf32)permute((vu32)blocks, lane_numbers() >> (shift - LANE_SHIFT));
}

void BR_PER_BUILD(br_prepare_fp4)(const br_view *x, br_row_scales scales, const br_format *w,
                                  uint32_t *words, int64_t stride)
{
    (void)w;
    for (int64_t row = 0; row < x->rows; row++) {
        x_load *load = (x_load *)(words + row * stride);
        for (int64_t k = 0; k < x->cols; k += LOAD_VALUES, load++) {
            const int64_t count = br_min(LOAD_VALUES, x->cols - k);
            const vu8 codes = count == LOAD_VALUES
                                  ? load_vector(br_view_address(x, row, k))
                                  : load_bytes(br_view_address(x, row, k), count / 2);
            load->even = doubled_values(codes, 0);
            load->odd = doubled_values(odd_nibbles(codes), 0);
            load->correction = -dot(splat_u8(OFFSET), splat_u8(OFFSET), load);
            load->scales =
                0.25f * lane_scales(scales.first + row * scales.stride + (k >> scales.shift),
                                    scales.shift, count);
        }
    }
}

BR_INLINE void multiply_load(const stream_group *group, const br_stream_job *job, int64_t k,
                             int64_t count, vu32 *sums)
{
    const br_row_scales scales = job->w_scales;
    BR_UNROLL
    for (int s = 0; s < group->streams; s++) {
        const uint8_t *w =
            (const uint8_t *)job->w.data + group->w_row[s] * (job->w.row_stride >> 1) + (k >> 1);
        prefetch_stream(w, 1, false);
        const vu8 codes = load_bytes(w, count / 2);
        const vu8 even = doubled_values(codes, OFFSET),
                  odd = doubled_values(odd_nibbles(codes), OFFSET);
        const vf32 w_scales =
            lane_scales(scales.first + group->w_row[s] * scales.stride + (k >> scales.shift),
                        scales.shift, count);
        BR_UNROLL
        for (int m = 0; m < group->x_rows; m++) {
            const x_load *x =
                (const x_load *)(job->x_words + group->x_row[m] * job->x_stride + (k >> 1));
            const vf32 products = __builtin_convertvector(dot(even, odd, x) + x->correction, vf32);
            vu32 *sum = &sums[s * group->x_rows + m];
            *sum = (vu32)multiply_add(products, x->scales * w_scales, (vf32)*sum);
        }
    }
}

BR_INLINE void stream_all_rows(int x_rows, br_stream_job job)
{
    for (int64_t index = 0; index < group_count(x_rows, &job); index++) {
        const stream_group group = group_at(x_rows, &job, index);
        vu32 sums[REGISTERS] = {{0}}, totals[MAX_STREAMS];
        int64_t k = 0;
        for (; k + LOAD_VALUES <= job.w.cols; k += LOAD_VALUES)
            multiply_load(&group, &job, k, LOAD_VALUES, sums);
        if (k < job.w.cols)
            multiply_load(&group, &job, k, (job.w.cols - k) % LOAD_VALUES, sums);
        total_streams(SUM_F32, &group, sums, totals);
        BR_UNROLL
        for (int s = 0; s < group.streams; s++)
            store_vector(job.sums + group.w_row[s] * LANES, (vu8)totals[s]);
    }
}

void BR_PER_BUILD(br_stream_fp4)(const br_stream_job *job)
{
    if (job->x_rows == 1)
        stream_all_rows(1, *job);
    else if (job->x_rows == 2)
        stream_all_rows(2, *job);
    else if (job->x_rows <= 4 || STREAM_ROWS == 4)
        stream_all_rows(4, *job);
    else
        stream_all_rows(STREAM_ROWS, *job);
}
