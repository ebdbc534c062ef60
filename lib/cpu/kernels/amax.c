/* The largest magnitude of each block. */
#include "cpu/kernels/exports.h"
#include "cpu/kernels/lanes.h"
#include "cpu/kernels/magnitudes.h"
#include "cpu/ref/ref.h"

/* One line is prefetched for each two vectors, which is about what memory delivers in their time.
 */
enum { PAIR_BYTES = 2 * VECTOR_BYTES };

/* A row's largest magnitude is in one of the lanes of the result. */
BR_INLINE vu32 scan_row(element kind, const uint8_t *row, int64_t bytes, int64_t ahead)
{
    if (bytes < VECTOR_BYTES)
        return magnitudes(kind, load_bytes(row, bytes));
    vu32 largest = magnitudes(kind, load_vector(row + bytes - VECTOR_BYTES));
    int64_t at = 0;
    for (; at + PAIR_BYTES < bytes; at += PAIR_BYTES) {
        prefetch_to_l2(row + at, 1, ahead);
        largest = larger(kind, largest,
                         larger(kind, magnitudes(kind, load_vector(row + at)),
                                magnitudes(kind, load_vector(row + at + VECTOR_BYTES))));
    }
    return at + VECTOR_BYTES < bytes
               ? larger(kind, largest, magnitudes(kind, load_vector(row + at)))
               : largest;
}

BR_INLINE vu32 scan_block(element kind, const uint8_t *row, int64_t rows, int64_t stride,
                          int64_t bytes, int64_t ahead)
{
    vu32 largest = scan_row(kind, row, bytes, ahead);
    for (int64_t r = 1; r < rows; r++)
        largest = larger(kind, largest, scan_row(kind, row + r * stride, bytes, ahead));
    return largest;
}

BR_INLINE void store_maxima(element kind, vu32 blocks[LANES], int64_t count, float *amax)
{
    const vf32 maxima =
        widen_magnitudes(kind, reduce_each(kind == FP32 ? MAX_U32 : MAX_U16, blocks));
    store_bytes(amax, (vu8)maxima, count * (int64_t)sizeof *amax);
}

BR_INLINE void scan_blocks(element kind, const br_view *in, br_block block, int64_t ahead,
                           float *amax)
{
    const int64_t block_rows = INT64_C(1) << block.row_shift, stride = br_view_stride_bytes(in);
    const int64_t block_cols = INT64_C(1) << block.col_shift;
    vu32 blocks[LANES] = {{0}};
    int64_t waiting = 0;
    for (int64_t row = 0; row < in->rows; row += block_rows) {
        const uint8_t *start = (const uint8_t *)in->data + row * stride;
        for (int64_t col = 0; col < in->cols; col += block_cols) {
            blocks[waiting++] =
                scan_block(kind, start + bytes_of(kind, col), br_min(block_rows, in->rows - row),
                           stride, bytes_of(kind, br_min(block_cols, in->cols - col)), ahead);
            if (waiting == LANES) {
                store_maxima(kind, blocks, LANES, amax);
                amax += LANES;
                waiting = 0;
            }
        }
    }
    if (waiting)
        store_maxima(kind, blocks, waiting, amax);
}

static void scan_any_blocks(const br_view *in, br_block block, int64_t ahead, float *amax)
{
    switch (element_of(in->format)) {
    case FP32: scan_blocks(FP32, in, block, ahead, amax); break;
    case FP16: scan_blocks(FP16, in, block, ahead, amax); break;
    default: scan_blocks(BF16, in, block, ahead, amax); break;
    }
}

/* Blocks of MX and NVFP4 are a vector or two each, so any loop within them would cost more than
 * they. */
BR_INLINE void scan_short_blocks(element kind, int shift, const br_view *in, int64_t ahead,
                                 float *amax)
{
    const int64_t bytes = bytes_of(kind, 1 << shift), count = in->cols >> shift;
    for (int64_t row = 0; row < in->rows; row++, amax += count) {
        const uint8_t *start = br_view_address(in, row, 0);
        int64_t first = 0;
        for (; first + LANES <= count; first += LANES) {
            vu32 blocks[LANES];
            BR_UNROLL
            for (int64_t i = 0; i < LANES; i++) {
                const uint8_t *values = start + (first + i) * bytes;
                if (i * bytes % PAIR_BYTES == 0)
                    prefetch_to_l2(values, 1, ahead);
                blocks[i] = scan_row(kind, values, bytes, ahead);
            }
            store_maxima(kind, blocks, LANES, amax + first);
        }
        if (first < count) {
            const br_view rest = br_view_part(in, row, first << shift, 1, INT64_MAX);
            scan_any_blocks(&rest, (br_block){0, shift}, ahead, amax + first);
        }
    }
}

enum { COLUMN_VECTORS = 32 };

/* One block for each column. Rows are read in runs, against maxima that stay in L1. */
BR_INLINE void scan_column_run(element kind, const br_view *run, float *amax)
{
    const int64_t bytes = bytes_of(kind, run->cols), whole = bytes / VECTOR_BYTES,
                  stride = br_view_stride_bytes(run);
    vu32 largest[COLUMN_VECTORS];
    memset(largest, 0, (size_t)br_round_up(bytes, VECTOR_BYTES));
    for (int64_t row = 0; row < run->rows; row++) {
        const uint8_t *start = (const uint8_t *)run->data + row * stride;
        for (int64_t i = 0; i < whole; i++)
            largest[i] =
                larger(kind, largest[i], magnitudes(kind, load_vector(start + i * VECTOR_BYTES)));
        if (bytes % VECTOR_BYTES)
            largest[whole] = larger(
                kind, largest[whole],
                magnitudes(kind, load_bytes(start + whole * VECTOR_BYTES, bytes % VECTOR_BYTES)));
    }
    for (int64_t col = 0; col < run->cols; col += LANES) {
        const vf32 maxima =
            load_values(kind, NULL, (const uint8_t *)largest + bytes_of(kind, col), LANES);
        store_bytes(amax + col, (vu8)maxima, bytes_of(FP32, br_min(LANES, run->cols - col)));
    }
}

BR_INLINE void scan_columns(element kind, const br_view *in, int row_shift, float *amax)
{
    const int64_t height = INT64_C(1) << row_shift,
                  width = (int64_t)COLUMN_VECTORS * VECTOR_BYTES / bytes_of(kind, 1);
    for (int64_t row = 0; row < in->rows; row += height, amax += in->cols) {
        for (int64_t col = 0; col < in->cols; col += width) {
            const br_view run = br_view_part(in, row, col, height, width);
            scan_column_run(kind, &run, amax + col);
        }
    }
}

BR_INLINE void scan(element kind, const br_view *in, br_block block, int64_t ahead, float *amax)
{
    const bool whole_blocks =
        block.row_shift == 0 && in->cols % (INT64_C(1) << block.col_shift) == 0;
    if (block.col_shift == 0)
        scan_columns(kind, in, block.row_shift, amax);
    else if (whole_blocks && block.col_shift == 4)
        scan_short_blocks(kind, 4, in, ahead, amax);
    else if (whole_blocks && block.col_shift == 5)
        scan_short_blocks(kind, 5, in, ahead, amax);
    else
        scan_any_blocks(in, block, ahead, amax);
}

void BR_PER_BUILD(br_amax)(const br_view *in, br_block block, int64_t prefetch_bytes, float *amax)
{
    if (in->col_stride != 1)
        br_ref_amax(in, block, prefetch_bytes, amax);
    else if (in->format->id == BITROOF_FP32)
        scan(FP32, in, block, prefetch_bytes, amax);
    else if (in->format->id == BITROOF_FP16)
        scan(FP16, in, block, prefetch_bytes, amax);
    else
        scan(BF16, in, block, prefetch_bytes, amax);
}
