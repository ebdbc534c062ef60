/* The distinct requests that timed passes cycle through, on the device, and the rows that they
 * read. They share their offsets. */
#ifndef BR_BENCH_TBE_REQUESTS_H
#define BR_BENCH_TBE_REQUESTS_H

#include "bench/tbe_job.h"

/* Requests are drawn until the passes over them touch `bytes`, counting each row once. */
typedef struct br_tbe_coverage {
    int64_t bytes;         /* 0 where nothing rotates */
    int64_t pass_bytes;    /* that each pass touches in buffers of its own */
    bitroof_format format; /* of the narrowest rows */
    bool needs_one_only;
} br_tbe_coverage;

typedef struct br_tbe_requests {
    int64_t count, stride_bytes;
    uint8_t *indices; /* the last request's are also those of the job's own */
    void *offsets;
    bool borrows_indices, borrows_offsets;
    int64_t *rows_of_first, *rows_of_all; /* for each table, the distinct rows that are read */
    int64_t passes;                       /* that it takes to touch the coverage's bytes */
} br_tbe_requests;

/* The most requests that will be drawn, and the device memory that they take. */
int64_t br_most_tbe_requests(const br_tbe_job *job, const br_tbe_coverage *coverage);
int64_t br_tbe_requests_bytes(const br_device_info *device, const br_tbe_job *job,
                              const br_tbe_coverage *coverage);

/* keep_going may be NULL. Free the requests even after a failure. */
bitroof_status br_make_tbe_requests(bitroof_context *context, const br_tbe_job *job,
                                    const br_tbe_coverage *coverage, bool (*keep_going)(void),
                                    br_tbe_requests *requests);
void br_free_tbe_requests(bitroof_context *context, br_tbe_requests *requests);

/* `rows` is one of the requests' two counts. */
int64_t br_distinct_row_bytes(const br_tbe_job *job, const int64_t *rows, bitroof_format format);

#endif
