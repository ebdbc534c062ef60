/* Rows are quantized in batches, one row to a lane, so that a batch shares its shuffles and its
 * divisions. The loop that codes a row also searches a row of the next batch for its extremes, so
 * memory is read at an even pace. */
#include "cpu/kernels/exports.h"
#include "cpu/kernels/extremes.h"
#include "cpu/kernels/fused.h"
#include "cpu/kernels/staging.h"
#include "cpu/ref/ref.h"

/* On Zen 4, fetching only 4 KiB ahead is a fifth slower. */
enum { BATCH_BYTES = 16384, PREFETCH_BYTES = 24576 };

typedef struct batch_coding {
    float bias[LANES], factor[LANES];
    uint32_t trailer[2][LANES];
} batch_coding;

typedef struct row_pair {
    const uint8_t *coded, *searched;
    uint8_t *out;
    int64_t lane, cols;
} row_pair;

BR_INLINE vu32 trailer_field(int bits, vf32 values)
{
    const vu32 wide = select_u32(is_nan(values), splat_u32(BR_FP32_MAGNITUDE), (vu32)values);
    return bits == 8 ? wide : widen_u16(narrow_fp16((vf32)wide));
}

/* br_choose_row_coding, for a row in each lane. */
__attribute__((noinline)) static void choose_codings(element wide, int bits,
                                                     const batch_extremes *found,
                                                     const batch_rows *batch, batch_coding *coding)
{
    const float levels = br_fused_levels(bits);
    const ranges rows = ranges_of(wide, found, batch);
    const vf32 bias = bits == 8 ? rows.least : widen_fp16(narrow_fp16(rows.least)),
               range = rows.most - bias;
    store_vector(coding->bias, (vu8)bias);
    if (bits == 8) {
        store_vector(coding->factor, (vu8)(levels / (range + BR_FUSED8_EPSILON)));
        store_vector(coding->trailer[0], (vu8)trailer_field(bits, range / levels));
        store_vector(coding->trailer[1], (vu8)trailer_field(bits, bias));
    } else {
        const vf32 rounded = widen_fp16(narrow_fp16(range / levels));
        const vf32 scale = (vf32)select_u32(rounded == 0, (vu32)splat_f32(1), (vu32)rounded);
        store_vector(coding->factor, (vu8)(1.0f / scale));
        store_vector(coding->trailer[0],
                     (vu8)(trailer_field(bits, scale) | trailer_field(bits, bias) << 16));
    }
}

/* No product is too large for an integer: it is NaN, or at most a few million. */
BR_INLINE vi32 round_codes(element wide, const uint8_t *in, int64_t count, vf32 bias, vf32 factor)
{
    return round_to_i32((load_wide(wide, in, count) - bias) * factor);
}

/* Fewer values than a step. */
BR_INLINE void code_rest(fused_shape shape, const uint8_t *in, uint8_t *out, int64_t left,
                         vf32 bias, vf32 factor)
{
    const int bits = shape.bits;
    for (; left >= LANES;
         left -= LANES, in += bytes_of(shape.wide, LANES), out += LANES * bits / 8) {
        const vi32 codes = round_codes(shape.wide, in, LANES, bias, factor);
        store_bytes(out, pack_codes(bits, (const vi32[4]){codes, codes, codes, codes}),
                    LANES * bits / 8);
    }
    if (left) {
        const vi32 codes = round_codes(shape.wide, in, left, bias, factor) &
                           ((vi32)lane_numbers() < (int32_t)left);
        store_bytes(out, pack_codes(bits, (const vi32[4]){codes, codes, codes, codes}),
                    last_code_bytes(bits, left));
    }
}

/* `output` is NULL unless the rows are staged. */
BR_INLINE void code_and_search(fused_shape shape, row_pair row, const batch_coding *coding,
                               batch_extremes *next, stage *output)
{
    const element wide = shape.wide;
    const vf32 bias = splat_f32(coding->bias[row.lane]),
               factor = splat_f32(coding->factor[row.lane]);
    uint8_t *trailer = row.out + br_fused_code_bytes(shape.bits, row.cols);
    extremes found = start_extremes(wide, row.searched, bytes_of(wide, row.cols));
    for (; row.cols >= STEP; row.cols -= STEP, row.out += STEP * shape.bits / 8) {
        vi32 codes[4];
        if (output) {
            prefetch_to_l2(row.searched, bytes_of(wide, STEP), PREFETCH_BYTES);
            send_lines_before(output, row.out);
        }
        BR_UNROLL
        for (int i = 0; i < bytes_of(wide, STEP) / VECTOR_BYTES; i++, row.searched += VECTOR_BYTES)
            found = including(wide, found, row.searched);
        BR_UNROLL
        for (int i = 0; i < 4; i++, row.coded += bytes_of(wide, LANES))
            codes[i] = round_codes(wide, row.coded, LANES, bias, factor);
        store_bytes(row.out, pack_codes(shape.bits, codes), STEP * shape.bits / 8);
    }
    for (int64_t line = 0; output && line < bytes_of(wide, row.cols); line += BR_CACHE_LINE_BYTES)
        prefetch_to_l2(row.searched + line, 1, PREFETCH_BYTES);
    finish_extremes(wide, found, row.searched, bytes_of(wide, row.cols), next, row.lane);
    code_rest(shape, row.coded, row.out, row.cols, bias, factor);
    for (int64_t word = 0; word < br_fused_trailer_bytes(shape.bits) / 4; word++)
        memcpy(trailer + 4 * word, &coding->trailer[word][row.lane], 4);
}

BR_INLINE void quantize_rows(fused_shape shape, int64_t cols, const br_fused_job *job,
                             stage *output)
{
    const int64_t rows = job->values.rows, in_bytes = bytes_of(shape.wide, cols);
    const int64_t in_stride = br_view_stride_bytes(&job->values),
                  out_stride = br_view_stride_bytes(&job->rows);
    const int64_t batch = br_max(1, br_min(LANES, BATCH_BYTES / in_bytes));
    const uint8_t *in = job->values.data;
    uint8_t *out = job->rows.data;
    batch_extremes next;
    batch_coding coding;
    for (int64_t lane = 0; lane < LANES; lane++) {
        const bool used = lane < br_min(batch, rows);
        const uint8_t *row = in + (used ? lane : 0) * in_stride;
        finish_extremes(shape.wide, start_extremes(shape.wide, row, in_bytes), row,
                        used ? in_bytes : 0, &next, lane);
    }
    for (int64_t first = 0; first < rows; first += batch) {
        const batch_rows current = {in + first * in_stride, br_min(batch, rows - first), in_stride,
                                    in_bytes};
        choose_codings(shape.wide, shape.bits, &next, &current, &coding);
        for (int64_t row = first; row < br_min(first + batch, rows); row++) {
            const row_pair pair = {
                in + row * in_stride, in + br_min(row + batch, rows - 1) * in_stride,
                output ? stage_row(output, out_stride) : out + row * out_stride, row - first, cols};
            code_and_search(shape, pair, &coding, &next, output);
        }
    }
}

BR_INLINE void quantize_shape(fused_shape shape, const br_fused_job *job)
{
    const int64_t cols = job->values.cols;
    if (job->bypass_cache && can_stage(bitroof_dense_stride(job->rows.format->id, cols),
                                       br_view_stride_bytes(&job->rows))) {
        stage_buffer buffer;
        stage output = start_stage(&buffer, job->rows.data);
        quantize_rows(shape, cols, job, &output);
        finish_stage(&output);
    } else if (cols ==
               16) { /* the narrowest common table, where a row's branches would cost most */
        quantize_rows(shape, 16, job, NULL);
    } else {
        quantize_rows(shape, cols, job, NULL);
    }
}

BR_INLINE void quantize_from(element wide, const br_fused_job *job)
{
    switch (job->rows.format->bits) {
    case 8: quantize_shape((fused_shape){wide, 8}, job); break;
    case 4: quantize_shape((fused_shape){wide, 4}, job); break;
    default: quantize_shape((fused_shape){wide, 2}, job); break;
    }
}

void BR_PER_BUILD(br_quantize_fused)(const br_fused_job *job)
{
    if (job->values.col_stride != 1)
        br_ref_quantize_fused(job);
    else if (job->values.format->id == BITROOF_FP32)
        quantize_from(FP32, job);
    else if (job->values.format->id == BITROOF_FP16)
        quantize_from(FP16, job);
    else
        quantize_from(BF16, job);
}
