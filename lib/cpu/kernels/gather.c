/* The roof of a lookup: one load from each line of each row. How far ahead to prefetch, and to
 * where, differs between CPUs and row sizes, so each choice is a variant. */
#include "cpu/kernels/exports.h"
#include "cpu/kernels/table_rows.h"

/* A distance of 0 leaves the prefetching to the hardware. */
static const fetch_pace variants[BR_MEMORY_PROBE_VARIANTS] = {
    {0, 64, TO_L2},   {32, 8, TO_L2}, {64, 16, TO_L2}, {96, 32, TO_L2},
    {128, 64, TO_L2}, {8, 4, TO_L1},  {32, 16, TO_L1}, {96, 32, TO_L1}};

/* A row that is not aligned ends in one line more than it would fill. */
typedef struct row_size {
    int64_t lines, bytes;
} row_size;

BR_INLINE void prefetch_rows(cache_level level, const row_finder *finder, row_size size,
                             int64_t first, int64_t end)
{
    for (int64_t position = first; position < end; position++) {
        const uintptr_t row = row_guess(finder, position);
        prefetch_indices(finder, position);
        BR_UNROLL_LINES
        for (int64_t i = 0; i < size.lines; i++)
            prefetch_line(level, row + (uintptr_t)i * BR_CACHE_LINE_BYTES);
        prefetch_line(level, row + (uintptr_t)size.bytes - 1);
    }
}

BR_INLINE uint32_t read_rows(const row_finder *finder, row_size size, int64_t first, int64_t end)
{
    uint32_t digest = 0;
    bool bad;
    for (int64_t position = first; position < end; position++) {
        const uint8_t *row;
        if (!find_row(finder, position, &row, &bad))
            continue;
        BR_UNROLL_LINES
        for (int64_t i = 0; i < size.lines; i++)
            digest += row[i * BR_CACHE_LINE_BYTES];
        digest += row[size.bytes - 1];
    }
    return digest;
}

BR_INLINE uint32_t gather(const br_bag_job *job, int variant, row_size size)
{
    row_finder finder = finder_for(job);
    finder.codes = job->table->data;
    const int64_t distance = variants[variant].distance, burst = variants[variant].burst;
    const int64_t end = finder.last_position + 1;
    uint32_t digest = 0;
    for (int64_t first = br_bag_start(job, 0), fetched = first; first < end; first += burst) {
        const int64_t ahead = distance ? br_min(first + burst + distance, end) : fetched;
        if (variants[variant].level == TO_L1)
            prefetch_rows(TO_L1, &finder, size, fetched, ahead);
        else
            prefetch_rows(TO_L2, &finder, size, fetched, ahead);
        fetched = ahead;
        digest += read_rows(&finder, size, first, br_min(first + burst, end));
    }
    return digest;
}

uint32_t BR_PER_BUILD(br_gather)(const br_bag_job *job, int variant)
{
    const int64_t bytes = br_row_bytes(&job->table->format, job->table->cols);
    const int64_t lines = br_ceil_div(bytes, BR_CACHE_LINE_BYTES);
    switch (lines) {
    case 1: return gather(job, variant, (row_size){1, bytes});
    case 2: return gather(job, variant, (row_size){2, bytes});
    case 3: return gather(job, variant, (row_size){3, bytes});
    case 4: return gather(job, variant, (row_size){4, bytes});
    case 8: return gather(job, variant, (row_size){8, bytes});
    default: return gather(job, variant, (row_size){lines, bytes});
    }
}
