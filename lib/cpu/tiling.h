/* Cuts a matrix into tiles that fit the innermost caches, and deals runs of them to threads. */
#ifndef BR_CPU_TILING_H
#define BR_CPU_TILING_H

#include "cpu/backend.h"

/* No tile holds more blocks, so their scales fit on the stack. */
enum { BR_TILE_MAX_BLOCKS = 1024 };

typedef struct br_tiling {
    int64_t rows, cols; /* of one tile */
    int64_t across, count;
    int64_t tasks;
} br_tiling;

typedef struct br_tile {
    int64_t row, col;
    int worker;
    bool ends_run;
} br_tile;

typedef void br_tile_function(const void *job, const br_tiling *tiling, br_tile tile);

/* Whether an output should go around the caches, because it and its input do not fit in them. */
bool br_outgrows_cache(const bitroof_context *context, const br_view *in, const br_view *out);

/* How many tasks a pass over a matrix deserves. */
int64_t br_tasks_for(const br_cpu *cpu, const br_view *wide);

/* Along each axis, a tile holds whole blocks or lies within one. With `whole_blocks` it always
 * holds them, however large that makes it. */
br_tiling br_plan_tiles(const br_cpu *cpu, const br_view *wide, br_block block, bool whole_blocks);

/* A tile that is written transposed must be long both ways. */
enum { BR_SQUARE_ROWS = 128, BR_SQUARE_COLS = 256 };

/* These hold whole blocks of up to BR_SQUARE_ROWS each way, and lie within larger ones. */
br_tiling br_plan_square_tiles(const br_cpu *cpu, const br_view *wide, br_block block);

/* Tiles of exactly this shape. */
br_tiling br_tiles_of_shape(const br_cpu *cpu, const br_view *wide, int64_t rows, int64_t cols);

/* Where the next tile starts, relative to this one. */
int64_t br_next_square_bytes(const br_view *in, const br_tiling *tiling, br_tile tile);

bitroof_status br_for_each_tile(bitroof_context *context, const br_tiling *tiling,
                                br_tile_function *visit, const void *job);

static inline br_view br_tile_of(const br_view *view, const br_tiling *tiling, br_tile tile)
{
    return br_view_part(view, tile.row, tile.col, tiling->rows, tiling->cols);
}

#endif
