/* A workload that is ready to run: its config, its request, its settings, and the tables and
 * features that follow from them. */
#ifndef BR_EMBEDDINGS_JOB_H
#define BR_EMBEDDINGS_JOB_H

#include "embeddings/config.h"
#include "embeddings/settings.h"

typedef enum br_tbe_phase { BR_TBE_FORWARD, BR_TBE_BACKWARD, BR_TBE_PHASES } br_tbe_phase;

typedef struct br_tbe_feature {
    int table;
    int64_t dim, first_col; /* in a pooled output */
    bool has_weight_gradients;
} br_tbe_feature;

typedef struct br_tbe_job {
    br_tbe_settings settings;
    br_tbe_config config;
    const char *trace_path; /* NULL where the requests are drawn */
    br_tbe_request request; /* the trace's, or else the one that was drawn last */

    /* br_prepare_tbe_job fills in the rest. */
    uint64_t seed;
    bool is_weighted, varies_batch;
    int table_count;
    br_tbe_table *tables;
    br_tbe_feature *features;
    /* For each table: its rows, its lookups, and the rows of the output's gradient that a backward
     * pass reads for it. No count of lookups includes the pruned ones. */
    int64_t *table_rows, *table_lookups, *gradient_rows;
    int64_t lookups, mean_rows, mean_dim, widest_dim;
    int64_t value_rows, value_cols; /* of the output, and of its gradient */
    char *name;                     /* T, E, D, B and L */
    char *label;                    /* every field, as a row's workload spells them */
} br_tbe_job;

/* Reads the config or the trace into a job of zeros. Free the job even after a failure. */
bitroof_status br_select_tbe_job(const br_tbe_options *options, br_tbe_job *job, br_error *error);

/* Draws the bags, if they fit in memory, and lays out the tables. The settings must be set. */
bitroof_status br_prepare_tbe_job(br_tbe_job *job, uint64_t seed, br_error *error);

void br_free_tbe_job(br_tbe_job *job);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(br_tbe_job, br_free_tbe_job)

#endif
