/* The cast of delayed scaling. The largest magnitude costs one or two instructions for each vector.
 * Few tiles hold a value that saturates, so only those are read again, from the cache, to count. */
#include "cpu/kernels/encode.h"
#include "cpu/kernels/exports.h"
#include "cpu/kernels/magnitudes.h"
#include "cpu/ref/ref.h"

typedef struct watch {
    encoder target;
    float factor;
    int64_t cols, prefetch_bytes;
    bool bypass_cache;
} watch;

BR_INLINE vu32 cast_row(element from, const watch *w, const uint8_t *in, uint8_t *out,
                        uint8_t *copy, vu32 largest)
{
    int64_t col = 0;
    for (; col + STEP <= w->cols; col += STEP) {
        const uint8_t *step = in + bytes_of(from, col);
        vf32 values[4];
        prefetch_to_l2(step, bytes_of(from, STEP), w->prefetch_bytes);
        load_step(from, NULL, step, values);
        BR_UNROLL
        for (int64_t at = 0; at < bytes_of(from, STEP); at += VECTOR_BYTES)
            largest = larger(from, largest, magnitudes(from, load_vector(step + at)));
        BR_UNROLL
        for (int64_t i = 0; i < 4; i++)
            values[i] *= w->factor;
        const vu8 codes = encode_minifloats(ANY_FP8, &w->target, values);
        put_bytes(out + col, codes, STEP, w->bypass_cache);
        if (copy)
            store_vector(copy + col, codes);
    }
    for (; col < w->cols; col += LANES) {
        const int64_t count = br_min(LANES, w->cols - col);
        const uint8_t *rest = in + bytes_of(from, col);
        const vu8 codes =
            encode_values(ANY_FP8, &w->target, load_wide(from, rest, count) * w->factor);
        largest = larger(from, largest, magnitudes(from, load_bytes(rest, bytes_of(from, count))));
        store_bytes(out + col, codes, count);
        if (copy)
            store_bytes(copy + col, codes, count);
    }
    return largest;
}

BR_INLINE int64_t count_saturated(element from, const br_view *in, float factor, float least)
{
    vi32 counts = {0};
    for (int64_t row = 0; row < in->rows; row++) {
        const uint8_t *start = br_view_address(in, row, 0);
        for (int64_t col = 0; col < in->cols; col += LANES) {
            const uint8_t *at = start + bytes_of(from, col);
            const vf32 values = col + LANES <= in->cols ? load_wide(from, at, LANES)
                                                        : load_wide(from, at, in->cols - col);
            counts -= (vf32)((vu32)(values * factor) & BR_FP32_MAGNITUDE) >= least;
        }
    }
    int64_t count = 0;
    for (int lane = 0; lane < LANES; lane++)
        count += counts[lane];
    return count;
}

BR_INLINE br_tally cast_rows(element from, const br_watched_job *job)
{
    const br_view in = job->cast.in, out = job->cast.out, copy = job->copy;
    const watch w = {.target = encoder_for(out.format, true),
                     .factor = *job->cast.factors,
                     .cols = in.cols,
                     .prefetch_bytes = job->cast.prefetch_bytes,
                     .bypass_cache = job->cast.bypass_cache && can_bypass_cache(ANY_FP8, &out) &&
                                     in.cols % STEP == 0};
    vu32 largest = {0};
    for (int64_t row = 0; row < in.rows; row++)
        largest =
            cast_row(from, &w, (const uint8_t *)in.data + bytes_of(from, row * in.row_stride),
                     (uint8_t *)out.data + row * out.row_stride,
                     copy.data ? (uint8_t *)copy.data + row * copy.row_stride : NULL, largest);
    br_tally tally = {0};
    const vf32 maxima = widen_magnitudes(from, largest);
    for (int lane = 0; lane < LANES; lane++)
        tally.amax = br_larger_magnitude(tally.amax, maxima[lane]);
    const float least = br_least_overflow(out.format);
    if (!(tally.amax * w.factor < least))
        tally.saturated = count_saturated(from, &in, w.factor, least);
    return tally;
}

static br_tally cast_any(const br_watched_job *job)
{
    if (job->cast.in.col_stride != 1 || job->cast.out.col_stride != 1)
        return br_ref_cast_watched(job);
    switch (element_of(job->cast.in.format)) {
    case FP32: return cast_rows(FP32, job);
    case FP16: return cast_rows(FP16, job);
    default: return cast_rows(BF16, job);
    }
}

br_tally BR_PER_BUILD(br_cast_watched)(const br_watched_job *job)
{
    const br_tally tally = cast_any(job);
    if (job->cast.bypass_cache && job->cast.ends_run)
        finish_streaming();
    return tally;
}
