/* GEMM's register tiles. */
#include "cpu/kernels/exports.h"
#include "cpu/kernels/lanes.h"
#include "cpu/kernels/words.h"

/* The main tile is 6 rows of w by 2 or 4 panels of x. */
enum { WIDE_PANELS = TILE_SUMS / 6 };
enum { PANEL_WORDS = BR_PANEL_DEPTH * LANES };

BR_INLINE void prefetch_next_lines(br_prefetch *next)
{
    __builtin_prefetch((const void *)(next->row + (uintptr_t)next->offset), 0, 2);
    __builtin_prefetch((const void *)(next->row + (uintptr_t)next->offset + BR_CACHE_LINE_BYTES), 0,
                       2);
    next->offset += (int64_t)2 * BR_CACHE_LINE_BYTES;
    if (next->offset >= next->row_bytes) {
        next->offset = 0;
        next->row += (uintptr_t)next->stride_bytes;
    }
}

BR_INLINE void multiply_one_word(int rows, int panels, const uint32_t *w, const uint32_t *x,
                                 vsum sums[TILE_SUMS])
{
    vu32 columns[WIDE_PANELS];
    BR_UNROLL
    for (int64_t p = 0; p < panels; p++)
        columns[p] = (vu32)load_vector(x + p * PANEL_WORDS);
    BR_UNROLL
    for (int64_t r = 0; r < rows; r++) {
        const vu32 weight = splat_u32(w[r * BR_STRIP_STRIDE]);
        BR_UNROLL
        for (int64_t p = 0; p < panels; p++)
            sums[p * rows + r] = multiply_add_words(weight, columns[p], sums[p * rows + r]);
    }
}

/* Sums of integers never have scales along K. */
BR_INLINE void scale_sums(int rows, int panels, const float *w_scales, const float *x_scales,
                          vsum sums[TILE_SUMS])
{
    BR_UNROLL
    for (int64_t i = 0; !SUMS_ARE_INTEGERS && i < (int64_t)rows * panels; i++)
        sums[i] = (vsum)((vf32)sums[i] * (vf32)load_vector(x_scales + i / rows * LANES) *
                         w_scales[i % rows]);
}

BR_INLINE void multiply_tile(int rows, int panels, br_strip_job *job, int64_t row, int64_t panel)
{
    const uint32_t *w = job->strip + row * BR_STRIP_STRIDE, *end = w + job->depth;
    const uint32_t *x = job->panels + panel * PANEL_WORDS;
    uint32_t *totals = job->sums + panel * job->sums_stride + row * LANES;
    vsum sums[TILE_SUMS];
    BR_UNROLL
    for (int64_t i = 0; i < (int64_t)rows * panels; i++) {
        sums[i] =
            W_FLIP ? (vsum)load_vector(x + i / rows * PANEL_WORDS + (int64_t)BR_CHUNK_WORDS * LANES)
                   : (vsum){0};
        __builtin_prefetch(totals + i / rows * job->sums_stride + i % rows * LANES, 1);
    }
    br_prefetch next = job->prefetch;
    /* The loop is not unrolled, because GCC then spills sums. */
    while (w < end) {
        const uint32_t *pause = end;
        if (next.row < next.end) {
            prefetch_next_lines(&next);
            pause = w + br_min(end - w, next.interval);
        }
        for (; w < pause; w++, x += LANES)
            multiply_one_word(rows, panels, w, x, sums);
    }
    job->prefetch = next;
    if (job->x_scales)
        scale_sums(rows, panels, job->w_scales + row, job->x_scales + panel * LANES, sums);
    const int64_t stride = job->sums_stride;
    const bool accumulate = job->accumulate;
    BR_UNROLL
    for (int64_t i = 0; i < (int64_t)rows * panels; i++) {
        uint32_t *total = totals + i / rows * stride + i % rows * LANES;
        store_vector(total,
                     (vu8)(accumulate ? combine(SUM_WORDS, (vu32)load_vector(total), (vu32)sums[i])
                                      : (vu32)sums[i]));
    }
}

void BR_PER_BUILD(br_multiply_strip)(br_strip_job *job)
{
    int64_t panel = 0;
    for (; panel + WIDE_PANELS <= job->panel_count; panel += WIDE_PANELS)
        for (int64_t row = 0; row < BR_STRIP_ROWS; row += 6)
            multiply_tile(6, WIDE_PANELS, job, row, panel);
    if (WIDE_PANELS > 2 && panel + 2 <= job->panel_count) {
        multiply_tile(TILE_SUMS / 2, 2, job, 0, panel);
        panel += 2;
    }
    if (panel < job->panel_count)
        multiply_tile(BR_STRIP_ROWS, 1, job, 0, panel);
}
