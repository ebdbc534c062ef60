#include "cpu/tiling.h"

/* Large enough that setting a tile up takes little of its time. L2 holds it and the next. */
#define TILE_BYTES (64 * BR_KIB)
/* Less than this takes about as long as handing it to another thread. */
#define BYTES_PER_THREAD (128 * BR_KIB)
/* Several tasks for each thread even out a core that something else is using. */
enum { TASKS_PER_THREAD = 4 };

bool br_outgrows_cache(const bitroof_context *context, const br_view *in, const br_view *out)
{
    const int64_t elements = in->rows * in->cols;
    return br_format_bytes(in->format, elements) + br_format_bytes(out->format, elements) >
           br_last_cache_bytes(&context->device);
}

int64_t br_tasks_for(const br_cpu *cpu, const br_view *wide)
{
    const int64_t bytes = br_format_bytes(wide->format, wide->rows * wide->cols);
    const int64_t threads = br_cpu_threads_for(cpu, bytes, BYTES_PER_THREAD);
    const bool plenty = threads > 1 && bytes >= BR_MIB * TASKS_PER_THREAD * cpu->pool.threads;
    return plenty ? threads * TASKS_PER_THREAD : threads;
}

/* The least extent of a tile along an axis. */
static int64_t unit_of(int64_t extent, int shift, bool whole_blocks)
{
    return whole_blocks ? br_min(extent, INT64_C(1) << shift) : 1;
}

/* A power of two is whole blocks, or a part of a block that leaves no rest. */
static int64_t grow(int64_t extent, int64_t unit, int64_t room, int64_t most_blocks, int shift)
{
    int64_t wanted = br_min(extent, br_max(room - room % unit, unit));
    if (shift > 0 && wanted < extent && br_block_count(extent, shift) > 1)
        wanted = INT64_C(1) << (63 - __builtin_clzll((uint64_t)wanted));
    return br_block_count(wanted, shift) > most_blocks ? most_blocks << shift : wanted;
}

br_tiling br_tiles_of_shape(const br_cpu *cpu, const br_view *wide, int64_t rows, int64_t cols)
{
    br_tiling tiling = {.rows = rows, .cols = cols, .across = br_ceil_div(wide->cols, cols)};
    tiling.count = tiling.across * br_ceil_div(wide->rows, rows);
    tiling.tasks = br_min(tiling.count, br_tasks_for(cpu, wide));
    return tiling;
}

br_tiling br_plan_tiles(const br_cpu *cpu, const br_view *wide, br_block block, bool whole_blocks)
{
    const int64_t elements = TILE_BYTES * 8 / wide->format->bits;
    const int64_t row_unit = unit_of(wide->rows, block.row_shift, whole_blocks);
    /* Columns are cut at multiples of 64, which keeps vectors whole and nibbles paired. */
    const int64_t col_unit = br_max(unit_of(wide->cols, block.col_shift, whole_blocks), 64);
    const int64_t cols =
        grow(wide->cols, col_unit, elements / row_unit, BR_TILE_MAX_BLOCKS, block.col_shift);
    const int64_t rows =
        grow(wide->rows, row_unit, elements / cols,
             BR_TILE_MAX_BLOCKS / br_block_count(cols, block.col_shift), block.row_shift);
    return br_tiles_of_shape(cpu, wide, rows, cols);
}

br_tiling br_plan_square_tiles(const br_cpu *cpu, const br_view *wide, br_block block)
{
    int64_t cols = BR_SQUARE_COLS;
    while (br_block_count(BR_SQUARE_ROWS, block.row_shift) * br_block_count(cols, block.col_shift) >
           BR_TILE_MAX_BLOCKS)
        cols /= 2;
    return br_tiles_of_shape(cpu, wide, BR_SQUARE_ROWS, cols);
}

int64_t br_next_square_bytes(const br_view *in, const br_tiling *tiling, br_tile tile)
{
    const int64_t elements = tile.col + tiling->cols < in->cols
                                 ? tiling->cols
                                 : tiling->rows * in->row_stride - tile.col;
    return elements * (in->format->bits / 8);
}

typedef struct tile_runs {
    const br_tiling *tiling;
    br_tile_function *visit;
    const void *job;
} tile_runs;

static void visit_run(const void *argument, int64_t task, int worker)
{
    const tile_runs *runs = argument;
    const br_tiling *tiling = runs->tiling;
    const int64_t length = br_ceil_div(tiling->count, tiling->tasks);
    const int64_t end = br_min((task + 1) * length, tiling->count);
    for (int64_t i = task * length; i < end; i++) {
        const br_tile tile = {i / tiling->across * tiling->rows, i % tiling->across * tiling->cols,
                              worker, i + 1 == end};
        runs->visit(runs->job, tiling, tile);
    }
}

bitroof_status br_for_each_tile(bitroof_context *context, const br_tiling *tiling,
                                br_tile_function *visit, const void *job)
{
    br_cpu *cpu = context->state;
    const tile_runs runs = {tiling, visit, job};
    return br_pool_run(&cpu->pool, visit_run, &runs, tiling->tasks, &context->error);
}
