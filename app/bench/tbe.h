/* The embedding workload: forward and backward passes over one set of tables in several dtypes,
 * each beside a bare gather of the same rows. */
#ifndef BR_BENCH_TBE_H
#define BR_BENCH_TBE_H

#include "bench/random.h"
#include "bench/tbe_job.h"

typedef struct br_tbe_case {
    bitroof_context *context; /* all cases' contexts are on one device */
    const br_tbe_dtype *dtype;
    br_cache_mode cache;
} br_tbe_case;

typedef struct br_tbe_group {
    const br_tbe_job *job;
    const br_random *random;
    bitroof_format output;
    const br_tbe_case *cases;
    int count;
    const br_measure_options *options;
} br_tbe_group;

typedef struct br_tbe_outcome {
    br_timing timing;
    double gather_s;
    double sqnr_db;    /* of forward */
    int64_t requests;  /* that the timed passes cycle through */
    int64_t row_bytes; /* of the distinct rows that those read */
} br_tbe_outcome;

/* Is told of each timed sample of a case, as it ends. */
typedef struct br_tbe_observer {
    void (*observe)(void *user, int index, double seconds, int64_t passes);
    void *user;
} br_tbe_observer;

static inline bool br_case_has_phase(const br_tbe_case *which, br_tbe_phase phase)
{
    return phase == BR_TBE_FORWARD || br_tbe_trains(which->dtype);
}

/* The device memory that measuring the group takes. */
int64_t br_tbe_bytes(const br_tbe_group *group);

typedef struct br_tbe_session br_tbe_session;

/* Builds the tables and the requests. Close the session even after a failure. */
bitroof_status br_open_tbe(const br_tbe_group *group, br_tbe_session **session, br_error *error);
void br_close_tbe(br_tbe_session *session);

/* Checks each case that has the phase, and times them interleaved. Backward trains the tables, so
 * forward cannot follow it. There is an outcome for each case, and `observer` may be NULL. */
bitroof_status br_measure_tbe(br_tbe_session *session, br_tbe_phase phase,
                              const br_tbe_observer *observer, br_tbe_outcome *outcomes,
                              br_error *error);

#endif
