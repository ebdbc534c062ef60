/* Reads what an earlier run left in the output, and decides whether this run may continue it. The
 * run's report must already describe its machine and its sweep. */
#ifndef BR_BENCH_EARLIER_ROWS_H
#define BR_BENCH_EARLIER_ROWS_H

#include "report/run.h"

#define BR_START_ANEW "; choose another --output, or leave out --resume to replace them"

/* In which all rows of one result agree. Ends with NULL. */
extern const char *const br_machine_keys[];

/* What a benchmark may tell --resume. */
typedef struct br_resume_rules {
    /* A row depends only on what its workload spells out, and not on the files that listed it. */
    bool files_only_list_rows;
    /* Fails if the benchmark's own data no longer gives that row. */
    bitroof_status (*check_row)(void *user, const br_table *earlier, int64_t row, br_error *error);
    void *user;
} br_resume_rules;

/* If an unfinished run lies beside the output, it is the latest, and the output is the older one.
 * The older one is empty otherwise, and also where it cannot be continued. */
typedef struct br_earlier_rows {
    br_report latest, older;
} br_earlier_rows;

/* `named` has the rows of this run. Free the result even after a failure. */
bitroof_status br_read_earlier_rows(br_run *run, const br_resume_rules *rules,
                                    const br_table *named, br_earlier_rows *earlier);
void br_free_earlier_rows(br_earlier_rows *earlier);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(br_earlier_rows, br_free_earlier_rows)

/* For a run that does not resume. Fails if the output holds another shard of the same sweep. */
bitroof_status br_check_own_output(br_run *run);

/* A row's name is its workload, device and ISA. The index finds the first row of each name. */
GHashTable *br_index_rows(const br_table *table);

/* The indexed row that has the name of this one, or -1. */
int64_t br_find_namesake(GHashTable *index, const br_table *table, int64_t row);

#endif
