/* Times your own kernels with the harness of bitroof's benchmarks, and saves the rows as a result
 * file. docs/measuring.md describes the method, and docs/files.md the keys. */
#ifndef BITROOF_MEASURE_H
#define BITROOF_MEASURE_H

#include <bitroof/context.h>
#include <bitroof/matrix.h>

typedef enum bitroof_buffer_use {
    BITROOF_BUFFER_INPUT = 0,
    BITROOF_BUFFER_OUTPUT = 1, /* filled with 0xFF bytes, which are NaN, before the check */
    BITROOF_BUFFER_UPDATED = 2 /* read and written in place, so its bytes count twice */
} bitroof_buffer_use;

/* Memory on the context's device. A call touches all of it. This struct never grows. */
typedef struct bitroof_buffer {
    void *data;
    int64_t bytes;
    bitroof_buffer_use use;
} bitroof_buffer;

/* Gets the addresses of the buffers, or of copies of them, and must use no others. Returns 0 for
 * success. On a GPU it launches on the stream that the context was created with. */
typedef int bitroof_kernel_function(void *user, void *const *buffers);

typedef struct bitroof_kernel {
    size_t size;
    const char *name;
    /* What else tells this row from others, such as "rows=8 cols=64". NULL gives its bytes. */
    const char *settings;
    bitroof_kernel_function *run;
    /* Sees the buffers after one run. With NULL, the row is not `verified`. */
    bitroof_kernel_function *check;
    void *user;
    const bitroof_buffer *buffers; /* at most 20 */
    int buffer_count;
    bitroof_format arithmetic; /* whose peak bounds the flops. 0 means fp32 */
    int64_t flops;             /* of one call, or 0 where only the bytes matter */
    /* Provides the memory for the copies, which you free afterwards. NULL leaves it to bitroof. */
    void *(*allocate)(void *user, int64_t bytes);
} bitroof_kernel;

typedef enum bitroof_cache_mode {
    BITROOF_CACHE_HOT = 0,    /* reuses your buffers */
    BITROOF_CACHE_ROTATE = 1, /* cycles through copies that outgrow the cache */
    BITROOF_CACHE_FLUSH = 2   /* evicts, untimed, before each call */
} bitroof_cache_mode;

typedef struct bitroof_measure_options {
    size_t size;
    bitroof_cache_mode cache; /* default rotate */
    int roof;                 /* default 1. A context measures its roofs once, in about a second */
    int cuda_graph;    /* default 1: a GPU's calls are captured, so their launches are not timed */
    double max_time_s; /* default 1, for each kernel */
    int64_t rotating_bytes; /* default 0: four times the last-level cache */
} bitroof_measure_options;

BITROOF_API void bitroof_measure_options_init(bitroof_measure_options *options, size_t size);

/* A table of result rows. It may collect those of several calls and contexts. */
typedef struct bitroof_results bitroof_results;

/* *results is NULL on failure. */
BITROOF_API bitroof_status bitroof_results_create(bitroof_context *context,
                                                  bitroof_results **results);

/* NULL is allowed. */
BITROOF_API void bitroof_results_destroy(bitroof_results *results);

/* Checks each of an array of kernels, samples them in turns, and adds a row for each. The roof is
 * that of the context's threads and instruction set. A failure adds no row. */
BITROOF_API bitroof_status bitroof_measure(bitroof_context *context, const bitroof_kernel *kernels,
                                           int count, bitroof_results *results,
                                           const bitroof_measure_options *options);

BITROOF_API int64_t bitroof_results_count(const bitroof_results *results);

/* A row's value for a key such as "time_s". NaN, or "", where it has none of that kind. The text
 * lasts as long as the results. */
BITROOF_API double bitroof_results_number(const bitroof_results *results, int64_t row,
                                          const char *key);
BITROOF_API const char *bitroof_results_text(const bitroof_results *results, int64_t row,
                                             const char *key);

/* Writes a .json or a .csv file, whole or not at all, and the same in every locale. It
 * refuses to replace a file that is neither empty nor an earlier result. */
BITROOF_API bitroof_status bitroof_results_save(bitroof_context *context,
                                                const bitroof_results *results, const char *path);

#endif
