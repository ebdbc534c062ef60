/* Into the layouts that GEMM multiplies in. */
#include "cpu/kernels/exports.h"
#include "cpu/kernels/lanes.h"
#include "cpu/kernels/words.h"

/* `scales` are those of the step's row, or NULL. Only the first `count` values have one. */
BR_INLINE void decode_step(element kind, const br_minifloat *format, const uint8_t *from,
                           const float *scales, int shift, int64_t k, int64_t count, uint32_t *to)
{
    vu32 words[STEP_VECTORS];
    load_words(kind, format, from, words);
#ifdef BR_INTEGER_WORDS
    (void)scales, (void)shift, (void)k, (void)count;
#else
    if (scales) {
        vf32 values[4];
        load_step(kind, format, from, values);
        BR_UNROLL
        for (int64_t i = 0; i < 4; i++)
            values[i] *= i * LANES < count ? scales[(k + i * LANES) >> shift] : 0;
        words_of_values(values, words);
    }
#endif
    BR_UNROLL
    for (int64_t i = 0; i < STEP_VECTORS; i++)
        store_vector(to + k / VALUES_PER_WORD + i * LANES, (vu8)words[i]);
}

BR_INLINE void decode_rows(element kind, const br_view *view, const br_row_scales *scaled,
                           uint32_t *words, int64_t stride)
{
    const br_minifloat format = view->format->minifloat;
    const int64_t rows = view->rows, cols = view->cols, in_stride = br_view_stride_bytes(view);
    const uint8_t *data = view->data;
    const int shift = scaled ? scaled->shift : 0;
    for (int64_t row = 0; word_holds(kind) && row < rows; row++) {
        const uint8_t *in = data + row * in_stride;
        const float *scales = scaled ? scaled->first + row * scaled->stride : NULL;
        int64_t k = 0;
        for (; k + STEP <= cols; k += STEP, in += bytes_of(kind, STEP))
            decode_step(kind, &format, in, scales, shift, k, STEP, words + row * stride);
        padded_step padded;
        if (k < cols)
            decode_step(kind, &format, pad_step(kind, in, cols - k, &padded), scales, shift, k,
                        cols - k, words + row * stride);
    }
}

BR_INLINE void decode_narrow(const br_view *rows, const br_row_scales *scales, uint32_t *words,
                             int64_t stride)
{
    switch (element_of(rows->format)) {
    case E4M3FN: decode_rows(E4M3FN, rows, scales, words, stride); break;
    case E5M2: decode_rows(E5M2, rows, scales, words, stride); break;
    case E2M1: decode_rows(E2M1, rows, scales, words, stride); break;
    default: decode_rows(ANY_FP8, rows, scales, words, stride); break;
    }
}

void BR_PER_BUILD(br_decode)(const br_view *rows, br_row_scales scales, uint32_t *words,
                             int64_t stride)
{
    if (scales.first) {
        decode_narrow(rows, &scales, words, stride);
        return;
    }
    switch (element_of(rows->format)) {
    case FP32: decode_rows(FP32, rows, NULL, words, stride); break;
    case FP16: decode_rows(FP16, rows, NULL, words, stride); break;
    case BF16: decode_rows(BF16, rows, NULL, words, stride); break;
    case INT8: decode_rows(INT8, rows, NULL, words, stride); break;
    default: decode_narrow(rows, NULL, words, stride); break;
    }
}

void BR_PER_BUILD(br_interleave)(const uint32_t *rows, int64_t depth, uint32_t *panel)
{
    vsum excess = {0};
    for (int64_t k = 0; k < depth; k += LANES) {
        vu32 square[LANES];
        BR_UNROLL
        for (int64_t i = 0; i < LANES; i++)
            square[i] = (vu32)load_vector(rows + i * BR_STRIP_STRIDE + k) ^ W_FLIP;
        transpose(square);
        BR_UNROLL
        for (int64_t i = 0; i < LANES; i++) {
            store_vector(panel + (k + i) * LANES, (vu8)square[i]);
            excess = add_excess(square[i], excess);
        }
    }
    store_vector(panel + (int64_t)BR_CHUNK_WORDS * LANES, (vu8)-excess);
}
