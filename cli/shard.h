/* --shard: which of a sweep's steps this process takes. */
#ifndef BR_CLI_SHARD_H
#define BR_CLI_SHARD_H

#include "cli/flags.h"

enum { BR_MAX_SHARDS = 100000 };

typedef struct br_share {
    int64_t index, count;
} br_share;

/* 0 of 1 without the flag. */
bitroof_status br_read_shard(const br_arguments *arguments, br_share *shard);

/* Call it for each step in turn. `loads` has the rows that each shard has so far. The choice must
 * be the same on every machine, so it cannot depend on a step's expected time. */
int64_t br_deal_step(int64_t step, int64_t rows, int64_t *loads, int64_t shards);

/* The same in all shards of a sweep: a digest of the flags that say what is measured, and of the
 * files that were read. */
uint64_t br_identify_sweep(const br_arguments *arguments, const char *command, int64_t steps);

#endif
