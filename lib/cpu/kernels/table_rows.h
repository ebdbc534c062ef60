/* Finding, fetching and decoding the rows of an embedding table. */
#ifndef BR_CPU_KERNELS_TABLE_ROWS_H
#define BR_CPU_KERNELS_TABLE_ROWS_H

#include "cpu/kernels/fused.h"
#include "cpu/table_kernels.h"

/* Constants for which a loop is compiled. */
typedef struct row_kind {
    element values;  /* of a row without a scale */
    int code_bits;   /* of one with a scale and a bias, or else 0 */
    int fields_like; /* as in br_row_layout */
    bool fits_fp16;  /* FBGEMM's fp8 with up to four exponent bits */
} row_kind;

BR_INLINE int64_t column_bytes(row_kind kind, int64_t cols)
{
    return kind.code_bits ? br_fused_code_bytes(kind.code_bits, cols) : bytes_of(kind.values, cols);
}

/* A job's constants, by value, so that stores to the output do not make a loop read them again. */
typedef struct row_finder {
    const uint8_t *codes; /* of row 0 */
    int64_t stride_bytes, rows;
    int64_t fields_at; /* from a row's codes */
    br_index_array indices;
    const float *weights;
    int64_t index_bytes, last_position;
} row_finder;

BR_INLINE row_finder finder_for(const br_bag_job *job)
{
    const br_embedding *table = job->table;
    const br_row_layout layout = table->format.family == BR_FAMILY_FUSED
                                     ? br_lay_out_row(&table->format, table->cols)
                                     : (br_row_layout){0};
    return (row_finder){.codes = table->data + layout.codes_at,
                        .stride_bytes = table->stride_bytes,
                        .rows = table->rows,
                        .fields_at = layout.fields_at - layout.codes_at,
                        .indices = job->indices,
                        .weights = job->weights,
                        .index_bytes = job->indices.has_64_bits ? 8 : 4,
                        .last_position = br_bag_start(job, job->values.rows) - 1};
}

/* False for a pruned row. Sets *bad if the index is, and leaves it alone otherwise. */
BR_INLINE bool find_row(const row_finder *finder, int64_t position, const uint8_t **codes,
                        bool *bad)
{
    int64_t row = br_index_at(finder->indices, position);
    if (__builtin_expect((uint64_t)row >= (uint64_t)finder->rows, 0)) {
        if (row == BR_PRUNED)
            return false;
        *bad = true;
        row = 0;
    }
    *codes = finder->codes + row * finder->stride_bytes;
    return true;
}

/* Only for prefetching, which any address suits, so an index's low half is read, and not checked.
 */
BR_INLINE uintptr_t row_guess(const row_finder *finder, int64_t position)
{
    uint32_t index;
    memcpy(&index, (const uint8_t *)finder->indices.data + position * finder->index_bytes,
           sizeof index);
    return (uintptr_t)finder->codes + index * (uintptr_t)finder->stride_bytes;
}

BR_INLINE uintptr_t row_ahead(const row_finder *finder, int64_t position, int64_t distance)
{
    return row_guess(finder, br_min(position + distance, finder->last_position));
}

/* Where L2 can wait for more lines at once than L1, as on a Zen 4, fetching there gathers a third
 * faster. */
typedef enum cache_level { TO_L1, TO_L2 } cache_level;

typedef struct fetch_pace {
    int distance, burst; /* in lookups */
    cache_level level;
} fetch_pace;

BR_INLINE void prefetch_line(cache_level level, uintptr_t address)
{
    if (level == TO_L1)
        __builtin_prefetch((const void *)address);
    else
        __builtin_prefetch((const void *)address, 0, 2);
}

/* Amid so many other misses, the hardware's prefetcher falls behind on the indices. */
BR_INLINE void prefetch_indices(const row_finder *finder, int64_t position)
{
    enum { INDICES_AHEAD = 384 };
    prefetch_line(TO_L2, (uintptr_t)finder->indices.data +
                             (uintptr_t)((position + INDICES_AHEAD) * finder->index_bytes));
}

/* One instruction that walks along a row looks like a stream to the hardware's prefetcher, which
 * then fetches the rows after it too. That costs a gather a third of its speed. */
#define BR_UNROLL_LINES _Pragma("GCC unroll 8")

/* Every line that the bytes lie in, however they are aligned. */
BR_INLINE void prefetch_span(cache_level level, uintptr_t start, int64_t bytes)
{
    BR_UNROLL_LINES
    for (int64_t at = 0; at < bytes; at += BR_CACHE_LINE_BYTES)
        prefetch_line(level, start + (uintptr_t)at);
    prefetch_line(level, start + (uintptr_t)bytes - 1);
}

#endif
