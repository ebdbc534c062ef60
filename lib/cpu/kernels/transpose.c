/* Narrow elements of neighbouring lines are first gathered into 32-bit words, with shifts that
 * leave the shuffle units free. What remains is the transpose of a matrix of words. */
#include "cpu/kernels/exports.h"
#include "cpu/kernels/lanes.h"

/* A block gives each row of the output one whole cache line. */
enum { LINE_WORDS = BR_CACHE_LINE_BYTES / 4, LINE_VECTORS = LINE_WORDS / LANES, MOST_PER_WORD = 8 };

/* A part of the output, and the lines of the input that are its columns. */
typedef struct block {
    const uint8_t *from;
    uint8_t *to;
    int64_t from_stride, to_stride; /* in bytes */
    int64_t rows, cols;
    bool bypass_cache;
} block;

/* Transposes each 2 x 2 matrix of fields that two vectors hold. */
BR_INLINE void exchange(vu32 *a, vu32 *b, int bits)
{
    const uint32_t low = UINT32_MAX / ((1u << bits) + 1); /* the even fields */
    const vu32 evens = (*a & low) | (*b << bits & ~low);
    *b = (*a >> bits & low) | (*b & ~low);
    *a = evens;
}

/* Lane i of words[k] gets row i * per_word + k of the columns from `col` on. */
BR_INLINE void gather_words(int bits, bool whole, const block *b, int64_t col, vu32 *words)
{
    const int64_t bytes = b->rows * bits / 8;
    BR_UNROLL
    for (int k = 0; k < 32 / bits; k++) {
        const uint8_t *line =
            b->from + (whole ? col + k : br_min(col + k, b->cols - 1)) * b->from_stride;
        words[k] =
            (vu32)(whole || bytes == VECTOR_BYTES ? load_vector(line) : load_bytes(line, bytes));
    }
    BR_UNROLL
    for (int round = 0; round < 3; round++) {
        const int apart = 1 << round;
        BR_UNROLL
        for (int k = 0; k < 32 / bits - apart; k++)
            if (!(k & apart))
                exchange(&words[k], &words[k + apart], bits * apart);
    }
}

BR_INLINE void store_line(int bits, bool whole, const block *b, int64_t row, const vu32 *words)
{
    BR_UNROLL
    for (int64_t i = 0; i < LINE_VECTORS; i++) {
        const int64_t at = i * VECTOR_BYTES, left = b->cols * bits / 8 - at;
        if (whole && b->bypass_cache)
            stream_bytes(b->to + row * b->to_stride + at, (vu8)words[i * LANES], VECTOR_BYTES);
        else if (whole || (row < b->rows && left >= VECTOR_BYTES))
            store_vector(b->to + row * b->to_stride + at, (vu8)words[i * LANES]);
        else if (row < b->rows && left > 0)
            store_bytes(b->to + row * b->to_stride + at, (vu8)words[i * LANES], left);
    }
}

BR_INLINE void transpose_block(int bits, bool whole, block b)
{
    const int64_t per_word = 32 / bits;
    vu32 gathered[LINE_WORDS][MOST_PER_WORD];
    for (int64_t word = 0; word < LINE_WORDS; word++)
        gather_words(bits, whole, &b, word * per_word, gathered[word]);
    for (int64_t k = 0; k < per_word; k++) {
        vu32 words[LINE_WORDS];
        BR_UNROLL
        for (int64_t word = 0; word < LINE_WORDS; word++)
            words[word] = gathered[word][k];
        BR_UNROLL
        for (int64_t i = 0; i < LINE_VECTORS; i++)
            transpose(words + i * LANES);
        if (whole) {
            BR_UNROLL
            for (int64_t lane = 0; lane < LANES; lane++)
                store_line(bits, true, &b, lane * per_word + k, words + lane);
        } else {
            for (int64_t lane = 0; lane < LANES; lane++)
                store_line(bits, false, &b, lane * per_word + k, words + lane);
        }
    }
}

/* Square groups of blocks, so that both sides use the whole of each line that they touch. */
BR_INLINE void transpose_elements(int bits, const br_view *in, const br_view *out,
                                  bool bypass_cache)
{
    const int64_t rows = out->rows, cols = out->cols, height = VECTOR_BYTES * 8 / bits,
                  side = BR_CACHE_LINE_BYTES * 8 / bits;
    const block all = {
        in->data, out->data,   in->col_stride * bits / 8, out->row_stride * bits / 8, rows,
        cols,     bypass_cache};
    for (int64_t top = 0; top < rows; top += side) {
        for (int64_t col = 0; col < cols; col += side) {
            for (int64_t row = top; row < br_min(top + side, rows); row += height) {
                block b = all;
                b.from += col * all.from_stride + row * bits / 8;
                b.to += row * all.to_stride + col * bits / 8;
                b.rows = br_min(height, rows - row);
                b.cols = br_min(side, cols - col);
                if (b.rows == height && b.cols == side)
                    transpose_block(bits, true, b);
                else
                    transpose_block(bits, false, b);
            }
        }
    }
}

static void transpose_any(const br_view *in, const br_view *out, bool bypass_cache)
{
    switch (in->format->bits) {
    case 4: transpose_elements(4, in, out, bypass_cache); break;
    case 8: transpose_elements(8, in, out, bypass_cache); break;
    case 16: transpose_elements(16, in, out, bypass_cache); break;
    default: transpose_elements(32, in, out, bypass_cache); break;
    }
}

void BR_PER_BUILD(br_transpose)(const br_view *in, const br_view *out)
{
    transpose_any(in, out, false);
}

void BR_PER_BUILD(br_transpose_far)(const br_view *in, const br_view *out, bool ends_run)
{
    const uintptr_t offsets = (uintptr_t)out->data | (uintptr_t)br_view_stride_bytes(out);
    transpose_any(in, out, offsets % BR_CACHE_LINE_BYTES == 0);
    if (ends_run)
        finish_streaming();
}
