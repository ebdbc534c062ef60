#include "cpu/kernels/exports.h"
#include "cpu/kernels/fused.h"
#include "cpu/ref/ref.h"

enum { PREFETCH_BYTES = 8192 };

BR_INLINE void dequantize_row(fused_shape shape, const uint8_t *in, uint8_t *out, int64_t cols,
                              bool bypass_cache)
{
    const int bits = shape.bits;
    const uint8_t *trailer = in + br_fused_code_bytes(bits, cols);
    const vf32 scale = load_row_field(bits, trailer, 0), bias = load_row_field(bits, trailer, 1);
    int64_t left = cols;
    for (; left >= STEP; left -= STEP) {
        vf32 values[4];
        BR_UNROLL
        for (int i = 0; i < 4; i++, in += LANES * bits / 8)
            values[i] = multiply_add(load_codes(bits, in, LANES * bits / 8), scale, bias);
        if (bypass_cache)
            prefetch_to_l2(in, 1, PREFETCH_BYTES);
        store_step(shape.wide, NULL, out, values, bypass_cache);
        out += bytes_of(shape.wide, STEP);
    }
    for (; left >= LANES;
         left -= LANES, in += LANES * bits / 8, out += bytes_of(shape.wide, LANES)) {
        const vf32 values = multiply_add(load_codes(bits, in, LANES * bits / 8), scale, bias);
        put_bytes(out, encode_wide(shape.wide, values), bytes_of(shape.wide, LANES), bypass_cache);
    }
    if (left)
        store_wide(shape.wide, out,
                   multiply_add(load_codes(bits, in, last_code_bytes(bits, left)), scale, bias),
                   left);
}

BR_INLINE void dequantize_rows(fused_shape shape, const br_fused_job *job)
{
    const int64_t rows = job->values.rows, cols = job->values.cols;
    const int64_t in_stride = br_view_stride_bytes(&job->rows),
                  out_stride = br_view_stride_bytes(&job->values);
    const uint8_t *in = job->rows.data;
    uint8_t *out = job->values.data;
    if (job->bypass_cache && can_bypass_cache(shape.wide, &job->values)) {
        for (int64_t row = 0; row < rows; row++)
            dequantize_row(shape, in + row * in_stride, out + row * out_stride, cols, true);
        finish_streaming();
    } else if (cols ==
               16) { /* the narrowest common table, where a row's branches would cost most */
        for (int64_t row = 0; row < rows; row++)
            dequantize_row(shape, in + row * in_stride, out + row * out_stride, 16, false);
    } else {
        for (int64_t row = 0; row < rows; row++)
            dequantize_row(shape, in + row * in_stride, out + row * out_stride, cols, false);
    }
}

BR_INLINE void dequantize_to(element wide, const br_fused_job *job)
{
    switch (job->rows.format->bits) {
    case 8: dequantize_rows((fused_shape){wide, 8}, job); break;
    case 4: dequantize_rows((fused_shape){wide, 4}, job); break;
    default: dequantize_rows((fused_shape){wide, 2}, job); break;
    }
}

void BR_PER_BUILD(br_dequantize_fused)(const br_fused_job *job)
{
    if (job->values.col_stride != 1)
        br_ref_dequantize_fused(job);
    else if (job->values.format->id == BITROOF_FP32)
        dequantize_to(FP32, job);
    else if (job->values.format->id == BITROOF_FP16)
        dequantize_to(FP16, job);
    else
        dequantize_to(BF16, job);
}
