/* An embedding benchmark's work, apart from its dtypes: its shapes, and what one pass costs. */
#ifndef BR_BENCH_TBE_JOB_H
#define BR_BENCH_TBE_JOB_H

#include "embeddings/generate.h"
#include "private.h"

#include <bitroof/tables.h>

/* FBGEMM's benchmark trains with these. */
#define BR_TBE_LEARNING_RATE 0.1f
#define BR_TBE_EPSILON 0.1f

/* Among a seed's random tensors. Each table has its own. */
enum { BR_TBE_WEIGHTS_TENSOR, BR_TBE_GRADIENT_TENSOR, BR_TBE_FIRST_TABLE_TENSOR };

typedef enum br_tbe_phase { BR_TBE_FORWARD, BR_TBE_BACKWARD, BR_TBE_PHASES } br_tbe_phase;

typedef struct br_tbe_dtype {
    const char *name;
    bitroof_format format;
    bool is_fbgemm_fp8; /* 4 exponent bits, a bias of 7, and no NaN */
} br_tbe_dtype;

typedef struct br_tbe_settings {
    bitroof_pooling pooling;
    bitroof_bounds_check bounds_check;
    bitroof_optimizer optimizer; /* either Adagrad, or dense */
    bitroof_location location;   /* of the rows and their optimizer state */
    bool stochastic_rounding;
    int64_t features_with_gradients; /* of their lookups' weights, or BR_TBE_UNSET for all */
    int64_t requests;                /* distinct ones, or 0 for as many as the cache mode needs */
    int64_t passes;                  /* that will be timed, where that is fixed, or else 0 */
} br_tbe_settings;

typedef struct br_tbe_feature {
    int table;
    int64_t dim, first_bag, bags, first_col;
    int64_t lookups;     /* without the pruned ones */
    int64_t filled_bags; /* that have an index */
    bool has_weight_gradients;
} br_tbe_feature;

typedef struct br_tbe_job {
    const br_tbe_config *config;
    br_tbe_settings settings;
    uint64_t seed;
    /* Borrowed. A trace's has its indices. Any other gets memory for them, and then holds those of
     * the request that was drawn last. */
    br_tbe_request *request;
    bool is_trace;

    /* br_prepare_tbe_job fills in the rest. */
    br_tbe_layout layout;
    br_tbe_feature *features;
    bool is_weighted, varies_batch;
    int64_t widest_dim;
    int64_t value_rows, value_cols; /* of the output, and of its gradient */
} br_tbe_job;

/* What rows or state of this size ask of the device's memory. Managed ones must fit there too. */
static inline int64_t br_tbe_device_share(const br_tbe_job *job, int64_t bytes)
{
    return job->settings.location == BITROOF_LOCATION_HOST_MAPPED ? 0 : bytes;
}

/* Free the job even after a failure. */
bitroof_status br_prepare_tbe_job(br_tbe_job *job, br_error *error);
void br_free_tbe_job(br_tbe_job *job);

static inline bool br_tbe_trains(const br_tbe_dtype *dtype)
{
    return br_format_of(dtype->format)->family == BR_FAMILY_WIDE;
}

/* Where the values of one of a feature's bags start in a pooled output. */
int64_t br_pooled_value_index(const br_tbe_job *job, const br_tbe_feature *feature, int64_t bag);

int64_t br_tbe_row_bytes(bitroof_format format, int64_t dim);

/* The fp32 values that the optimizer keeps for a row. For dense, its gradient. */
int64_t br_tbe_state_cols(const br_tbe_job *job, int64_t dim);

/* Over all tables. */
int64_t br_tbe_table_bytes(const br_tbe_job *job, bitroof_format format);
int64_t br_tbe_state_bytes(const br_tbe_job *job);

/* Over one request. A row counts each time that it is looked up. */
int64_t br_tbe_lookups(const br_tbe_job *job);
int64_t br_tbe_looked_up_bytes(const br_tbe_job *job, bitroof_format format);
int64_t br_tbe_value_bytes(const br_tbe_job *job, bitroof_format output);
int64_t br_tbe_weight_bytes(const br_tbe_job *job);

br_cost br_tbe_cost(const br_tbe_job *job, br_tbe_phase phase, bitroof_format format,
                    bitroof_format output);

#endif
