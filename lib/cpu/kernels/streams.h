/* What the streaming kernels share. They work on several rows of w at once, and those are far
 * apart, because several streams read memory faster than one. */
#ifndef BR_CPU_KERNELS_STREAMS_H
#define BR_CPU_KERNELS_STREAMS_H

#include "cpu/gemm_kernels.h"
#include "cpu/kernels/decode.h"
#include "cpu/kernels/lanes.h"

enum { MAX_STREAMS = 6, STREAM_ROWS = LANES == 16 ? 8 : 4 };

/* The constants below are tuned on Zen 3 for AVX2, and on Zen 4 for AVX-512. */

/* A loop that does little else keeps the hardware's prefetcher busy, and long distances hinder it.
 */
BR_INLINE void prefetch_stream(const uint8_t *from, int64_t bytes, bool does_little_else)
{
    if (REGISTERS == 16)
        prefetch_beyond(from, bytes, 512);
    else
        prefetch_to_l2(from, bytes, does_little_else ? 1024 : 4096);
}

typedef struct stream_group {
    int x_rows,
        streams; /* constants. x_rows is a power of two, and its extra rows repeat the last */
    int64_t w_row[MAX_STREAMS], x_row[STREAM_ROWS];
} stream_group;

/* Zen 4 reads fastest with two streams. More share each load of x, which pays once x outgrows L1.
 */
#ifdef BR_WORDS_INT8
enum { ROWS_IN_L1 = 4 };
#else
enum { ROWS_IN_L1 = 2 };
#endif

/* Their sums must fit in registers. */
BR_INLINE int streams_for(int x_rows)
{
    const int fastest =
        REGISTERS == 16 ? (x_rows == 1 ? MAX_STREAMS : 4) : (x_rows <= ROWS_IN_L1 ? 2 : 4);
    return (int)br_min(fastest, (REGISTERS - 7) / x_rows);
}

BR_INLINE int64_t group_count(int x_rows, const br_stream_job *job)
{
    return br_ceil_div(job->w.rows, streams_for(x_rows));
}

/* A stream that runs out of rows repeats the last one, which is cheaper than another loop. */
BR_INLINE stream_group group_at(int x_rows, const br_stream_job *job, int64_t index)
{
    stream_group group = {.x_rows = x_rows, .streams = streams_for(x_rows)};
    BR_UNROLL
    for (int s = 0; s < group.streams; s++)
        group.w_row[s] = br_min(index + s * group_count(x_rows, job), job->w.rows - 1);
    BR_UNROLL
    for (int m = 0; m < x_rows; m++)
        group.x_row[m] =
            m < 3 ? m : br_min(m, job->x_rows - 1); /* one and two rows have their own loops */
    return group;
}

/* `sums` has x_rows vectors for each stream. Their totals go to that stream's first lanes. */
BR_INLINE void total_streams(reduction how, const stream_group *group, const vu32 *sums,
                             vu32 totals[MAX_STREAMS])
{
    const int count = group->streams * group->x_rows;
    BR_UNROLL
    for (int first = 0; first < count; first += LANES) {
        vu32 partial[LANES];
        BR_UNROLL
        for (int i = 0; i < LANES; i++)
            partial[i] = sums[first + i < count ? first + i : first];
        const vu32 reduced = reduce_each(how, partial);
        BR_UNROLL
        for (int i = 0; i < LANES; i += group->x_rows)
            if (first + i < count)
                totals[(first + i) / group->x_rows] =
                    permute(reduced, (lane_numbers() + (uint32_t)i) % LANES);
    }
}

#endif
