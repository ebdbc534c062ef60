/* --shard: which of a sweep's steps this process takes. */
#ifndef BR_BENCH_SHARD_H
#define BR_BENCH_SHARD_H

#include "private.h"

typedef struct br_sweep_shard {
    int64_t index, count;
} br_sweep_shard;

/* Reads "I/N" into a br_sweep_shard, or for "auto" the variables of a Slurm job array. */
bitroof_status br_parse_shard(const char *text, void *shard, br_error *error);

/* Call it for each step in turn. `loads` has the rows that each shard has so far. The choice must
 * be the same on every machine, so it cannot depend on a step's expected time. */
int64_t br_deal_step(int64_t step, int64_t rows, int64_t *loads, int64_t shards);

#endif
