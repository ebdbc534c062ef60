#include "cpu/conversion.h"

static const float one = 1.0f;

br_cpu_conversion br_plan_conversion(const bitroof_context *context, const br_view *in,
                                     const br_view *out, const br_operand *scaled)
{
    return (br_cpu_conversion){.views = br_along_the_input(in, out, scaled),
                               .kernels = &((const br_cpu *)context->state)->kernels,
                               .bypass_cache = br_outgrows_cache(context, in, out)};
}

br_scale_part br_scales_of_tile(const br_cpu_conversion *job, const br_tiling *tiling, br_tile tile)
{
    const br_block block = job->views.block;
    const br_view *grid = &job->views.scales;
    const int64_t row = tile.row >> block.row_shift, col = tile.col >> block.col_shift;
    return (br_scale_part){grid,
                           job->views.swizzled,
                           row,
                           col,
                           br_min(br_block_count(tiling->rows, block.row_shift), grid->rows - row),
                           br_min(br_block_count(tiling->cols, block.col_shift), grid->cols - col)};
}

/* Rows that are whole blocks and have no gaps are also one long row, which kernels run faster. */
static void join_rows(br_cast_job *cast)
{
    const int64_t cols = cast->in.cols;
    const int shift = cast->block.col_shift == BR_WHOLE_AXIS_SHIFT ? __builtin_ctzll((uint64_t)cols)
                                                                   : cast->block.col_shift;
    if (cast->block.row_shift != 0 || cast->factor_stride << shift != cols ||
        !br_view_is_dense(&cast->in) || !br_view_is_dense(&cast->out))
        return;
    cast->in = br_view_as_one_row(&cast->in);
    cast->out = br_view_as_one_row(&cast->out);
    cast->block.col_shift = shift;
}

br_cast_job br_cast_of_tile(const br_cpu_conversion *job, const br_tiling *tiling, br_tile tile)
{
    const br_view in = br_tile_of(&job->views.in, tiling, tile);
    return br_cast_of_tile_from(job, tiling, tile, &in);
}

br_cast_job br_cast_of_tile_from(const br_cpu_conversion *job, const br_tiling *tiling,
                                 br_tile tile, const br_view *in)
{
    br_cast_job cast = {.in = *in,
                        .out = br_tile_of(&job->views.out, tiling, tile),
                        .factors = &one,
                        .block = job->views.block,
                        .saturate = job->saturate,
                        .bypass_cache = job->bypass_cache,
                        .ends_run = tile.ends_run,
                        .prefetch_bytes = BR_PREFETCH_BYTES};
    cast.factor_stride = br_block_count(cast.in.cols, job->views.block.col_shift);
    if (br_is_turned(&cast.out)) {
        cast.prefetch_bytes = br_next_square_bytes(&job->views.in, tiling, tile);
        cast.bypass_cache |= br_turns_far(&job->views.out);
    }
    join_rows(&cast);
    return cast;
}
