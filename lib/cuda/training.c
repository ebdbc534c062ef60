/* The training linear's casts and its sync. */
#include "cuda/gpu.h"

enum { STRAIGHT, ACROSS, SHIFT_OF_32 = 5, SHIFT_OF_128 = 7 };

static br_operand transposed(const br_operand *operand)
{
    return (br_operand){.values = br_view_transposed(&operand->values),
                        .scales = br_view_transposed(&operand->scales),
                        .block = {operand->block.col_shift, operand->block.row_shift}};
}

static bool tiles_hold(br_block block)
{
    const bool is_long = block.col_shift == SHIFT_OF_128 || block.col_shift == BR_WHOLE_AXIS_SHIFT;
    return block.row_shift == 0 ? is_long || block.col_shift == SHIFT_OF_32
                                : is_long && block.row_shift == block.col_shift;
}

/* `by_column` says that the operand has the shape of the input's transpose. */
static bool add_way(br_tiled_cast *tiled, const br_operand *given, bool by_column, br_view *views)
{
    if (!given->values.data)
        return true;
    const bool flips = given->block.col_shift == 0;
    const br_way_out way = {.codes = flips ? transposed(given) : *given,
                            .by_column = by_column != flips};
    const br_view view = by_column ? br_view_transposed(&given->values) : given->values;
    const int side = view.col_stride == 1 ? STRAIGHT : ACROSS;
    if (views[side].data || (flips && given->swizzled) || !tiles_hold(way.codes.block))
        return false;
    tiled->ways[side] = way;
    views[side] = view;
    return true;
}

static bitroof_status clear_amaxes(bitroof_context *context, br_way_out ways[2])
{
    int64_t counts[2] = {0};
    for (int i = 0; i < 2; i++)
        if (ways[i].codes.values.data && ways[i].codes.block.col_shift == BR_WHOLE_AXIS_SHIFT)
            counts[i] = ways[i].codes.scales.rows;
    const int64_t bytes = (counts[0] + counts[1]) * (int64_t)sizeof(int32_t);
    if (bytes == 0)
        return BITROOF_OK;
    void *memory;
    BR_TRY(br_grow_scratch(context, &((br_gpu *)context->state)->scratch, bytes, &memory));
    for (int i = 0; i < 2; i++)
        ways[i].amaxes = counts[i] ? (int32_t *)memory + i * counts[0] : NULL;
    return br_cuda_fill(context, memory, 0, bytes);
}

bitroof_status br_quantize_in_tiles(bitroof_context *context, const br_two_way_cast *cast,
                                    bool *done)
{
    const br_gpu *gpu = context->state;
    const bool turns = cast->in.col_stride != 1;
    br_tiled_cast tiled = {.in = turns ? br_view_transposed(&cast->in) : cast->in,
                           .rule = cast->rule,
                           .step_amax = cast->step_amax};
    br_view views[2] = {0};
    *done = add_way(&tiled, &cast->out, turns, views) &&
            add_way(&tiled, &cast->turned, !turns, views) &&
            br_suits_tiles(&tiled.in, &views[STRAIGHT], &views[ACROSS]);
    if (!*done)
        return BITROOF_OK;
    BR_TRY(clear_amaxes(context, tiled.ways));
    return br_cuda_status(context, br_launch_tiled_cast(gpu->site, &tiled), "launching quantize");
}

bitroof_status br_cuda_quantize_two_ways(bitroof_context *context, const br_two_way_cast *cast)
{
    BR_ON_GPU(context);
    const br_gpu *gpu = context->state;
    bool done;
    BR_TRY(br_check_on_gpu(context, "in", cast->in.data));
    /* A tile holds no whole row for a norm, so a producer stays a kernel of its own. */
    if (cast->production)
        BR_TRY(br_cuda_produce(context, cast->production, NULL));
    BR_TRY(br_quantize_in_tiles(context, cast, &done));
    if (done)
        return BITROOF_OK;
    const br_view turned = br_view_transposed(&cast->in);
    BR_TRY(br_cuda_quantize(context, &cast->in, &cast->out, &cast->rule));
    if (cast->turned.values.data)
        BR_TRY(br_cuda_quantize(context, &turned, &cast->turned, &cast->rule));
    if (cast->step_amax)
        BR_TRY_CUDA(context,
                    br_launch_step_amax(gpu->site, &cast->in, gpu->reduction, cast->step_amax),
                    "launching amax");
    return BITROOF_OK;
}

bitroof_status br_cuda_cast_by_factor(bitroof_context *context, const br_factor_cast *cast)
{
    BR_ON_GPU(context);
    const br_gpu *gpu = context->state;
    BR_TRY(br_check_on_gpu(context, "in", cast->in.data));
    return br_cuda_status(context, br_launch_factor_cast(gpu->site, cast), "launching a cast");
}

bitroof_status br_cuda_sync_scalers(bitroof_context *context, const br_scaler_sync *sync)
{
    BR_ON_GPU(context);
    const br_gpu *gpu = context->state;
    BR_TRY(br_check_on_gpu(context, "non_finite", sync->non_finite));
    return br_cuda_status(context, br_launch_sync(gpu->site, sync), "launching the sync");
}
