#include "cpu/scales.h"

#include "cpu/turning.h"

/* Swizzled codes pass through a buffer of this size. */
enum { PIECE_SCALES = 4096 };

static void cast(const br_kernels *kernels, const br_view *from, const br_view *to, float factor)
{
    const br_conversion views = br_along_the_input(from, to, NULL);
    const br_cast_job job = {.in = views.in,
                             .out = views.out,
                             .factors = &factor,
                             .prefetch_bytes =
                                 from->rows * br_view_stride_bytes(from), /* the rows that follow */
                             .block = {BR_WHOLE_AXIS_SHIFT, BR_WHOLE_AXIS_SHIFT}};
    br_run_cast(kernels, &job);
}

/* Four neighbours in a row stay together when swizzled. */
static void move_swizzled(const br_scale_part *part, uint8_t *codes, bool storing)
{
    for (int64_t row = part->row; row < part->row + part->rows; row++) {
        for (int64_t col = part->col, end = col + part->cols; col < end;) {
            uint8_t *swizzled =
                (uint8_t *)part->grid->data + br_swizzled_index(row, col, part->grid->cols);
            const bool four = col % 4 == 0 && end - col >= 4;
            if (four)
                memcpy(storing ? swizzled : codes, storing ? codes : swizzled, 4);
            else
                *(storing ? swizzled : codes) = *(storing ? codes : swizzled);
            col += four ? 4 : 1;
            codes += four ? 4 : 1;
        }
    }
}

static void move_in_pieces(const br_kernels *kernels, const br_scale_part *part,
                           const br_view *dense, float factor, bool storing)
{
    uint8_t buffer[PIECE_SCALES];
    const int64_t cols = br_min(part->cols, PIECE_SCALES), rows = PIECE_SCALES / cols;
    for (int64_t row = 0; row < part->rows; row += rows) {
        for (int64_t col = 0; col < part->cols; col += cols) {
            const br_view values = br_view_part(dense, row, col, rows, cols);
            const br_view codes =
                br_dense_view(buffer, part->grid->format->id, values.rows, values.cols);
            const br_scale_part piece = {part->grid,      true,        part->row + row,
                                         part->col + col, values.rows, values.cols};
            if (storing)
                cast(kernels, &values, &codes, factor);
            move_swizzled(&piece, buffer, storing);
            if (!storing)
                cast(kernels, &codes, &values, factor);
        }
    }
}

static void move(const br_kernels *kernels, const br_scale_part *part, float *array, float factor,
                 bool storing)
{
    const br_view dense = br_dense_view(array, BITROOF_FP32, part->rows, part->cols);
    const br_view stored = br_view_part(part->grid, part->row, part->col, part->rows, part->cols);
    if (part->swizzled)
        move_in_pieces(kernels, part, &dense, factor, storing);
    else
        cast(kernels, storing ? &dense : &stored, storing ? &stored : &dense, factor);
}

void br_load_scales(const br_kernels *kernels, const br_scale_part *part, float factor,
                    float *dense)
{
    move(kernels, part, dense, factor, false);
}

void br_store_scales(const br_kernels *kernels, const br_scale_part *part, float *dense)
{
    move(kernels, part, dense, 1, true);
}
