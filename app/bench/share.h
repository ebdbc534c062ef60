/* This process's share of a sweep: which steps are its own, which of those are done, and their
 * rows. With --shard 0/4 it has about a quarter of the rows. It saves them after each step, and
 * with --resume it starts from those that the output holds. */
#ifndef BR_BENCH_SHARE_H
#define BR_BENCH_SHARE_H

#include "bench/earlier_rows.h"

enum { BR_NO_STEP = -1 }; /* of a row that needs no measurement. The first shard takes those */

enum { BR_UNSPELLED_SETTINGS = 5 };

typedef struct br_sweep_shard {
    int64_t index, count;
} br_sweep_shard;

typedef struct br_share_options {
    br_sweep_shard shard; /* zeros without --shard */

    /* What is asked for, in words that all shards agree on. The sweep's id is their digest. */
    const char *const *request; /* ends with NULL */

    /* What a row depends on although its workload does not say so, beside the files that were read.
     * --resume keeps only rows that agree in these. */
    uint64_t seed;
    const char *preset;                           /* the model, if it is built in */
    const char *unspelled[BR_UNSPELLED_SETTINGS]; /* the values of other settings, or NULL */
} br_share_options;

/* Whoever opens a share sets the first group of members, and zeroes the rest. */
typedef struct br_share {
    br_run *run;
    const br_share_options *options;
    br_resume_rules rules;
    int64_t step_count, row_count;
    int64_t *step_of_row; /* the share frees it */

    br_sweep_shard shard;
    enum br_step_state { BR_PENDING, BR_FOREIGN, BR_DONE } * states;
    char *id, *inputs;
    br_table rows;  /* all that were kept or finished, in that order */
    GArray *places; /* for each position in the result, one more than its row there, or 0 */
    int64_t next_save_us;
} br_share;

/* Refuses --resume without a file to continue. */
bitroof_status br_check_resumable(br_run *run);

/* Deals the steps out, and reads the earlier output. Under --resume, `named` has all rows of the
 * sweep, by whose names it finds the earlier ones. Close the share even after a failure. */
bitroof_status br_open_share(br_share *share, const br_table *named);
void br_close_share(br_share *share);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(br_share, br_close_share)

bool br_is_pending(const br_share *share, int64_t step);

/* Gives the newest of `rows` its position in the result, where it replaces an earlier one. */
void br_place_newest_row(br_share *share, int64_t position);

/* Call it once the step's rows are placed. It saves the output. */
void br_finish_step(br_share *share, int64_t step);

/* Leaves all rows in the run's report, in the sweep's order. */
void br_settle_share(br_share *share);

/* --shard and --resume for a report that has all its rows already, as a prediction has. */
bitroof_status br_share_prediction(br_run *run, const br_share_options *options);

#endif
