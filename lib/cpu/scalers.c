/* The cast with one given factor, and the sync that chooses the next. */
#include "cpu/conversion.h"

/* With no blocks to keep in L1, tiles can be wide. Reading 1024 columns at a time was a quarter
 * faster than 256, and their codes wait in L2. */
enum { BAND_COLS = 1024, BAND_STRIDE = BAND_COLS + BR_CACHE_LINE_BYTES, PREFETCH_ROWS = 2 };

typedef struct worker {
    _Alignas(BR_CACHE_LINE_BYTES) uint8_t codes[BR_SQUARE_ROWS * BAND_STRIDE];
    br_tally tally;
} worker;

typedef struct watched_pass {
    br_cpu_conversion straight; /* the data of its output may be NULL */
    br_view turned;             /* in the input's shape. Its data may be NULL */
    float factor;
    worker *workers;
} watched_pass;

static void add_tally(br_tally *total, br_tally part)
{
    total->amax = br_larger_magnitude(total->amax, part.amax);
    total->saturated += part.saturated;
}

static void watch_tile(const void *argument, const br_tiling *tiling, br_tile tile)
{
    const watched_pass *pass = argument;
    const br_conversion *views = &pass->straight.views;
    const br_kernels *kernels = pass->straight.kernels;
    worker *self = &pass->workers[tile.worker];
    const br_view in = br_tile_of(&views->in, tiling, tile);
    const br_view staged = {self->codes, pass->turned.format, in.rows, in.cols, BAND_STRIDE, 1};
    br_watched_job job = {
        .cast = {.in = in,
                 .out = views->out.data ? br_tile_of(&views->out, tiling, tile) : staged,
                 .factors = &pass->factor,
                 .bypass_cache = views->out.data && pass->straight.bypass_cache,
                 .ends_run = tile.ends_run,
                 .prefetch_bytes = BR_PREFETCH_BYTES}};
    if (pass->turned.data && tiling->across > 1)
        job.cast.prefetch_bytes = PREFETCH_ROWS * br_view_stride_bytes(&in);
    if (pass->turned.data && views->out.data)
        job.copy = staged;
    add_tally(&self->tally, kernels->cast_watched(&job));
    if (pass->turned.data) {
        const br_view turned = br_tile_of(&pass->turned, tiling, tile);
        br_send_turned(kernels, &staged, &turned, br_turns_far(&views->in), tile.ends_run);
    }
}

/* An input that is itself turned swaps the two outputs' parts. */
static watched_pass plan_pass(const bitroof_context *context, const br_factor_cast *cast)
{
    const bool swaps = br_is_turned(&cast->in);
    const br_view in = swaps ? br_view_transposed(&cast->in) : cast->in;
    const br_view *straight = swaps ? &cast->turned : &cast->out;
    watched_pass pass = {.straight = {.views = {.in = in, .out = *straight},
                                      .kernels = &((const br_cpu *)context->state)->kernels,
                                      .bypass_cache = br_outgrows_cache(context, &in, &cast->out)},
                         .turned = br_view_transposed(swaps ? &cast->out : &cast->turned)};
    pass.factor = cast->known_amax ? br_factor_for(cast->out.format->max, *cast->known_amax)
                                   : cast->scaler->factor;
    return pass;
}

bitroof_status br_cpu_cast_by_factor(bitroof_context *context, const br_factor_cast *cast)
{
    watched_pass pass = plan_pass(context, cast);
    const br_view *in = &pass.straight.views.in;
    const br_tiling tiling = pass.turned.data
                                 ? br_tiles_of_shape(context->state, in, BR_SQUARE_ROWS, BAND_COLS)
                                 : br_plan_tiles(context->state, in, br_whole_matrix, false);
    const int64_t workers = br_min(context->device.threads, tiling.tasks);
    void *memory;
    BR_TRY(br_cpu_scratch(context, workers * (int64_t)sizeof(worker), &memory));
    pass.workers = memory;
    for (int64_t i = 0; i < workers; i++)
        pass.workers[i].tally = (br_tally){0};
    BR_TRY(br_for_each_tile(context, &tiling, watch_tile, &pass));
    *cast->scale = 1.0f / pass.factor;
    if (!cast->step_amax)
        return BITROOF_OK;
    br_tally total = {0};
    for (int64_t i = 0; i < workers; i++)
        add_tally(&total, pass.workers[i].tally);
    *cast->step_amax = fmaxf(*cast->step_amax, br_reported_amax(total.amax));
    cast->scaler->factor = pass.factor;
    cast->scaler->saturated += total.saturated;
    return BITROOF_OK;
}

bitroof_status br_cpu_sync_scalers(bitroof_context *context, const br_scaler_sync *sync)
{
    (void)context;
    for (int tensor = 0; tensor < BR_SCALERS; tensor++)
        br_sync_scaler(sync, tensor);
    return BITROOF_OK;
}
