/* The bytes that a job's tables take, and what one pass over them costs. */
#ifndef BR_EMBEDDINGS_COST_H
#define BR_EMBEDDINGS_COST_H

#include "embeddings/job.h"

int64_t br_tbe_row_bytes(bitroof_format format, int64_t dim);

/* The size of `rows[t]` rows of each table t, and of the optimizer's state for as many. The job's
 * table_rows give the whole tables, and its table_lookups what one pass reads. */
int64_t br_tbe_bytes(const br_tbe_job *job, const int64_t *rows, bitroof_format format);
int64_t br_tbe_state_bytes(const br_tbe_job *job, const int64_t *rows);

/* The number of values in those rows. */
int64_t br_tbe_values(const br_tbe_job *job, const int64_t *rows);

/* Of one request. */
int64_t br_tbe_output_bytes(const br_tbe_job *job, bitroof_format output);
int64_t br_tbe_weight_bytes(const br_tbe_job *job);

/* A row counts each time that it is looked up. */
br_cost br_tbe_cost(const br_tbe_job *job, br_tbe_phase phase, bitroof_format format,
                    bitroof_format output);

#endif
