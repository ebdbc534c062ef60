/* Which steps of a sweep are this shard's, which are done, and their rows. It writes the output
 * after every step, and under --resume it starts from what the output holds. */
#ifndef BR_CLI_LEDGER_H
#define BR_CLI_LEDGER_H

#include "cli/command.h"
#include "cli/sweep_flags.h"

/* Goes through all rows of the sweep, always in the same order, and adds to the run's report those
 * that br_row_is_due asks for. It is called after each step for that step's rows. It is also called
 * before the first for all rows, to learn their names and the summary: the outcomes are zero then.
 *
 * A sweep without one has no rows of its own, and so takes neither --shard nor --resume. */
typedef struct br_row_maker {
    void *user;
    bitroof_status (*add_rows)(void *user);
} br_row_maker;

typedef struct br_ledger {
    br_run *run;
    br_row_maker maker;
    /* What a benchmark may tell --resume: that a row depends only on what its workload spells out,
     * and not on the files that listed it; and whether its own data still gives an earlier row. */
    bool files_only_list_rows;
    bitroof_status (*check_earlier_row)(void *user, const br_table *earlier, int64_t row);

    char inputs[20]; /* of every row: a digest of what it depends on, beyond its workload */
    double next_save_s;
    br_sweep_shard shard;
    int64_t step_count, rows_to_measure;
    struct br_ledger_step *steps;
    br_table rows, places; /* all that were read or measured, and where each belongs */

    int64_t due_step, rows_asked; /* while the maker runs */
    br_table due_places;
} br_ledger;

/* Reads --shard. Close the ledger even after a failure. */
bitroof_status br_open_ledger(br_run *run, br_ledger *ledger);
void br_close_ledger(br_ledger *ledger);

/* Deals the steps out, and reads the earlier output. `rows` is how many all steps make. */
bitroof_status br_plan_ledger(br_ledger *ledger, int64_t steps, int64_t rows);

bool br_step_is_pending(const br_ledger *ledger, int64_t step);

/* A maker asks this once before each row. Anyone else learns whether the step was measured. */
bool br_row_is_due(br_ledger *ledger, int64_t step);

/* Takes a measured step's rows, and writes the output. */
bitroof_status br_record_step(br_ledger *ledger, int64_t step);

/* Leaves all rows in the run's report, in the sweep's order. */
bitroof_status br_settle_ledger(br_ledger *ledger);

/* --shard and --resume for a report that has all its rows already, as a prediction has. */
bitroof_status br_share_results(br_run *run);

#endif
