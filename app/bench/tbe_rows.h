/* The rows of an embedding benchmark's tables, on the device, in one dtype. */
#ifndef BR_BENCH_TBE_ROWS_H
#define BR_BENCH_TBE_ROWS_H

#include "bench/random.h"
#include "bench/tbe_job.h"
#include "core/backend.h"

typedef struct br_tbe_rows {
    bitroof_matrix *tables;
    br_placed block;
} br_tbe_rows;

/* The device memory that they take, staging included. */
int64_t br_tbe_rows_bytes(const br_tbe_job *job, bitroof_format format);

/* Rounds or quantizes the same N(0, 1) values, whatever the format. keep_going may be NULL. Free
 * the rows even after a failure. */
bitroof_status br_make_tbe_rows(bitroof_context *context, const br_tbe_job *job,
                                const br_random *random, bitroof_format format,
                                bool (*keep_going)(void), br_tbe_rows *rows);
void br_free_tbe_rows(bitroof_context *context, br_tbe_rows *rows);

#endif
