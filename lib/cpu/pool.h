/* A fork-join thread pool. Its threads start at the first job that needs them, and start again in
 * a forked child, where the parent's threads do not exist. */
#ifndef BR_CPU_POOL_H
#define BR_CPU_POOL_H

#include "core/common.h"
#include "core/error.h"

enum { BR_MAX_THREADS = 1024 };

typedef struct br_pool {
    int threads; /* the caller's included */
    struct br_crew *crew;
} br_pool;

typedef void br_task(const void *job, int64_t task, int worker);

/* Runs tasks 0 to count - 1 and waits for them. Worker i takes task i first, so a job with one
 * task for each thread finds its data in the same private cache every time. */
bitroof_status br_pool_run(br_pool *pool, br_task *run, const void *job, int64_t count,
                           br_error *error);

void br_pool_stop(br_pool *pool);

#endif
