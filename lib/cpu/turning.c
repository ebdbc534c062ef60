#include "cpu/turning.h"

/* The padding spreads a tile's rows over the cache's sets. */
enum { STAGED_STRIDE_BYTES = BR_SQUARE_COLS + BR_CACHE_LINE_BYTES };

br_conversion br_along_the_input(const br_view *in, const br_view *out, const br_operand *scaled)
{
    br_conversion views = br_simplest_conversion(in, out, scaled);
    if (br_is_turned(&views.in) && views.out.col_stride == 1 && views.out.format->bits >= 8 &&
        !views.swizzled)
        br_transpose_conversion(&views);
    return views;
}

void br_send_turned(const br_kernels *kernels, const br_view *staged, const br_view *out,
                    bool bypass_cache, bool ends_run)
{
    const br_view from = br_view_transposed(staged), to = br_view_transposed(out);
    if (bypass_cache)
        kernels->transpose_far(&from, &to, ends_run);
    else
        kernels->transpose(&from, &to);
}

static void cast_and_turn(const br_kernels *kernels, const br_cast_job *cast)
{
    _Alignas(BR_CACHE_LINE_BYTES) uint8_t buffer[BR_SQUARE_ROWS * STAGED_STRIDE_BYTES];
    const int64_t width = BR_SQUARE_COLS * 8 / cast->out.format->bits;
    for (int64_t row = 0; row < cast->in.rows; row += BR_SQUARE_ROWS) {
        for (int64_t col = 0; col < cast->in.cols; col += width) {
            const br_view out = br_view_part(&cast->out, row, col, BR_SQUARE_ROWS, width);
            br_cast_job part = *cast;
            part.in = br_view_part(&cast->in, row, col, BR_SQUARE_ROWS, width);
            part.out = (br_view){
                buffer, out.format, out.rows, out.cols, STAGED_STRIDE_BYTES * 8 / out.format->bits,
                1};
            part.factors += (row >> cast->block.row_shift) * cast->factor_stride +
                            (col >> cast->block.col_shift);
            part.bypass_cache = false;
            kernels->cast(&part);
            br_send_turned(kernels, &part.out, &out, cast->bypass_cache, cast->ends_run);
        }
    }
}

void br_run_cast(const br_kernels *kernels, const br_cast_job *cast)
{
    if (br_is_turned(&cast->out) && cast->in.col_stride == 1)
        cast_and_turn(kernels, cast);
    else
        kernels->cast(cast);
}
