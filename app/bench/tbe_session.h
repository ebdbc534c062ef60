/* What the embedding workload's set-up leaves for its passes. */
#ifndef BR_BENCH_TBE_SESSION_H
#define BR_BENCH_TBE_SESSION_H

#include "bench/tbe.h"
#include "bench/tbe_requests.h"
#include "bench/tbe_rows.h"

/* A pass's own buffers, which rotate through copies. Those that it does not use are empty. */
enum { BR_TBE_VALUES, BR_TBE_WEIGHTS, BR_TBE_WEIGHT_GRADIENTS, BR_TBE_BUFFERS };

/* Cases of one dtype share their rows, and those with one context their tables too. The first of
 * them owns each. */
typedef struct br_tbe_holding {
    br_tbe_rows own_rows;
    bitroof_tables *own_tables, *tables;
    bool knows_gather;
    int gather_variant; /* the fastest */
} br_tbe_holding;

struct br_tbe_session {
    br_tbe_group group;
    br_tbe_holding *holdings; /* one for each case */
    br_tbe_requests requests;
    void *buffers[BR_TBE_BUFFERS];
    void *needs_weight_gradients; /* NULL where all features do */
};

/* Only to plan and make the copies of the buffers, whose addresses may be NULL. */
br_candidate br_tbe_buffers(const br_tbe_group *group, br_tbe_phase phase,
                            void *const addresses[BR_TBE_BUFFERS]);

/* What the passes must touch before they come back to a buffer. 0 if no case rotates. */
int64_t br_tbe_rotating_bytes(const br_tbe_group *group);

#endif
