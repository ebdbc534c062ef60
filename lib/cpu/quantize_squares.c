/* Quantizing in tiles that are long both ways, for codes or blocks that run down the input's
 * columns. Two outputs share each tile while it is in the cache. Scales that span a whole axis are
 * chosen first, in one more pass for both. */
#include "cpu/conversion.h"

/* The first pass's tiles stay in L2, and are tall enough to make merging their maxima cheap. */
enum { MAX_OUTPUTS = 2, SCAN_ROWS = 32, SCAN_COLS = 4096, SQUARE_SHIFT = 7 };

typedef struct squares {
    const br_cpu_conversion *outputs;
    int count;
    /* Each worker has the tensor's amax, and then a grid for each output that spans an axis. The
     * first worker's grids end up as the factors. */
    float *maxima;
    int64_t workers, worker_floats;
    int64_t grid_at[MAX_OUTPUTS]; /* 0 for an output whose blocks lie within tiles */
} squares;

static bool spans_an_axis(br_block block)
{
    return block.row_shift == BR_WHOLE_AXIS_SHIFT || block.col_shift == BR_WHOLE_AXIS_SHIFT;
}

bool br_runs_down_columns(const br_conversion *views)
{
    const br_block block = views->block;
    const bool fits = spans_an_axis(block)
                          ? block.row_shift == 0 || block.col_shift == 0
                          : block.row_shift <= SQUARE_SHIFT && block.col_shift <= SQUARE_SHIFT;
    return fits && views->in.col_stride == 1 &&
           (br_is_turned(&views->out) || (block.col_shift == 0 && block.row_shift > 0));
}

static void raise_maxima(float *maxima, const float *found, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        maxima[i] = br_larger_magnitude(maxima[i], found[i]);
}

static float largest_of(const br_kernels *kernels, float *maxima, int64_t count, float so_far)
{
    const br_view row = br_dense_view(maxima, BITROOF_FP32, 1, count);
    float largest;
    kernels->amax(&row, br_whole_matrix, 0, &largest);
    return br_larger_magnitude(largest, so_far);
}

/* The grid is one row or one column, so a tile's part of it has no gaps. */
static void scan_tile(const void *argument, const br_tiling *tiling, br_tile tile)
{
    const squares *job = argument;
    const br_view in = br_tile_of(&job->outputs->views.in, tiling, tile);
    float found[SCAN_COLS], *maxima = job->maxima + tile.worker * job->worker_floats;
    for (int i = 0; i < job->count; i++) {
        const br_cpu_conversion *output = &job->outputs[i];
        if (!job->grid_at[i])
            continue;
        const br_scale_part grid = br_scales_of_tile(output, tiling, tile);
        output->kernels->amax(&in, output->views.block, 0, found);
        raise_maxima(maxima + job->grid_at[i] + grid.row + grid.col, found, grid.rows * grid.cols);
    }
}

static void choose_spanning_scales(const squares *job, int index)
{
    const br_cpu_conversion *output = &job->outputs[index];
    const br_view *all = &output->views.scales;
    const int64_t total = all->rows * all->cols;
    float *grid = job->maxima + job->grid_at[index];
    for (int64_t worker = 1; worker < job->workers; worker++)
        raise_maxima(grid, grid + worker * job->worker_floats, total);
    job->maxima[0] = largest_of(output->kernels, grid, total, job->maxima[0]);
    for (int64_t first = 0; first < total; first += BR_TILE_MAX_BLOCKS) {
        const int64_t count = br_min(BR_TILE_MAX_BLOCKS, total - first);
        const br_scale_part part = all->rows > 1 ? (br_scale_part){all, false, first, 0, count, 1}
                                                 : (br_scale_part){all, false, 0, first, 1, count};
        float factors[BR_TILE_SCALES], scales[BR_TILE_SCALES];
        output->kernels->choose_scales(&output->rule, grid + first, count, factors, scales);
        br_store_scales(output->kernels, &part, scales);
        memcpy(grid + first, factors, (size_t)count * sizeof *grid);
    }
}

static void quantize_square(const squares *job, int index, const br_tiling *tiling, br_tile tile)
{
    const br_cpu_conversion *output = &job->outputs[index];
    const br_scale_part grid = br_scales_of_tile(output, tiling, tile);
    const int64_t count = grid.rows * grid.cols;
    br_cast_job cast = br_cast_of_tile(output, tiling, tile);
    float amax[BR_TILE_SCALES], factors[BR_TILE_SCALES], scales[BR_TILE_SCALES];
    if (job->grid_at[index]) {
        cast.factors = job->maxima + job->grid_at[index] + grid.row + grid.col;
    } else {
        float *largest = job->maxima + tile.worker * job->worker_floats;
        memset(amax + count, 0, BR_MAX_LANES * sizeof *amax);
        output->kernels->amax(&cast.in, cast.block, 0, amax);
        *largest = largest_of(output->kernels, amax, count, *largest);
        output->kernels->choose_scales(&output->rule, amax, count, factors, scales);
        br_store_scales(output->kernels, &grid, scales);
        cast.factors = factors;
    }
    cast.prefetch_bytes = br_next_square_bytes(&output->views.in, tiling, tile);
    br_run_cast(output->kernels, &cast);
}

static void quantize_tile(const void *argument, const br_tiling *tiling, br_tile tile)
{
    const squares *job = argument;
    for (int i = 0; i < job->count; i++)
        quantize_square(job, i, tiling, tile);
}

static bitroof_status place_maxima(bitroof_context *context, squares *job)
{
    job->workers =
        br_min(context->device.threads, br_tasks_for(context->state, &job->outputs->views.in));
    job->worker_floats = BR_MAX_LANES;
    for (int i = 0; i < job->count; i++) {
        const br_conversion *views = &job->outputs[i].views;
        if (spans_an_axis(views->block)) {
            job->grid_at[i] = job->worker_floats;
            job->worker_floats +=
                br_round_up(views->scales.rows * views->scales.cols, BR_MAX_LANES);
        }
    }
    const int64_t bytes =
        br_size_product(job->workers, job->worker_floats * (int64_t)sizeof(float));
    void *memory;
    BR_TRY(br_cpu_scratch(context, bytes, &memory));
    job->maxima = memset(memory, 0, (size_t)bytes);
    return BITROOF_OK;
}

bitroof_status br_quantize_squares(bitroof_context *context, const br_production *production,
                                   const br_cpu_conversion *outputs, int count, float *amax)
{
    const br_view *in = &outputs->views.in;
    squares job = {.outputs = outputs, .count = count};
    BR_TRY(place_maxima(context, &job));
    if (job.worker_floats > BR_MAX_LANES) {
        const br_tiling bands = br_tiles_of_shape(context->state, in, SCAN_ROWS, SCAN_COLS);
        BR_TRY(br_for_each_produced_tile(context, production, &bands, scan_tile, &job));
        production = NULL;
    }
    for (int i = 0; i < count; i++)
        if (job.grid_at[i])
            choose_spanning_scales(&job, i);
    /* Two outputs have blocks of at least 32 elements, so one plan suits both. */
    const br_tiling tiling = br_plan_square_tiles(context->state, in, outputs->views.block);
    BR_TRY(br_for_each_produced_tile(context, production, &tiling, quantize_tile, &job));
    for (int64_t worker = 0; amax && worker < job.workers; worker++)
        *amax = fmaxf(*amax, br_reported_amax(job.maxima[worker * job.worker_floats]));
    return BITROOF_OK;
}

static br_cpu_conversion output_of(const bitroof_context *context, const br_view *in,
                                   const br_operand *out, const br_scale_rule *rule)
{
    return (br_cpu_conversion){
        .views = {.in = *in, .out = out->values, .scales = out->scales, .block = out->block},
        .kernels = &((const br_cpu *)context->state)->kernels,
        .rule = *rule,
        .saturate = true,
        .bypass_cache = br_outgrows_cache(context, in, &out->values)};
}

bitroof_status br_cpu_quantize_two_ways(bitroof_context *context, const br_two_way_cast *cast)
{
    const br_view transposed = br_view_transposed(&cast->in);
    br_cpu_conversion outputs[MAX_OUTPUTS] = {
        output_of(context, &cast->in, &cast->out, &cast->rule)};
    const int count = cast->turned.values.data ? 2 : 1;
    if (count == 2)
        outputs[1] = output_of(context, &transposed, &cast->turned, &cast->rule);
    br_transpose_conversion(&outputs[br_is_turned(&cast->in) ? 0 : 1].views);
    return br_quantize_squares(context, cast->production, outputs, count, cast->step_amax);
}
