/* Checks and times the passes of one step, each beside a bare gather of the same rows. */
#ifndef BR_BENCH_TBE_PASS_H
#define BR_BENCH_TBE_PASS_H

#include "bench/tbe_session.h"

/* The state of a br_case, whose cost gets the gather's time as its own roof. */
typedef struct br_tbe_case {
    struct br_tbe_cycle *cycle;
    bitroof_tables *tables;
    struct br_gather *gather;
    int64_t requests;  /* that the timed passes cycle through */
    int64_t row_bytes; /* of the distinct rows that those read */
} br_tbe_case;

/* Backward trains the tables, so forward cannot follow it for the same output. */
bitroof_status br_measure_tbe_step(br_step *step);

#endif
