/* A job on the device: its tables in each dtype, and the requests that timed passes cycle through.
 * The session is the user of every step, so a backward step finds the tables of its forward step.
 */
#ifndef BR_BENCH_TBE_SESSION_H
#define BR_BENCH_TBE_SESSION_H

#include "bench/workload.h"
#include "embeddings/cost.h"

/* Among a seed's random tensors. Each table has its own. */
enum { BR_TBE_WEIGHTS_TENSOR, BR_TBE_GRADIENT_TENSOR, BR_TBE_FIRST_TABLE_TENSOR };

/* A pass's own buffers, which rotate through copies. Those that it does not use are empty. */
enum { BR_TBE_VALUES, BR_TBE_WEIGHTS, BR_TBE_WEIGHT_GRADIENTS, BR_TBE_BUFFERS };

/* What the device holds for one output dtype. */
typedef struct br_tbe_inputs {
    const br_tbe_dtype *output; /* NULL until they are built */
    br_device_memory memory;
    void *buffers[BR_TBE_BUFFERS];
    uint8_t *needs_weight_gradients; /* NULL where all features do */

    /* The distinct requests share their offsets. The last one's indices are also the job's. */
    int64_t requests, request_stride_bytes;
    uint8_t *indices;
    void *offsets;
    int64_t *rows_of_first, *rows_of_all; /* for each table, the distinct rows that they read */
    int64_t passes;                       /* that it takes to outgrow the cache */

    /* For each variant. Devices share its rows, but each has tables of its own over them. */
    br_placed rows[BR_TBE_DTYPES];
    bitroof_tables *tables[BR_TBE_DTYPES][BR_MAX_TARGETS];
    struct br_gather {
        int variant;
        bool is_fastest;
    } gathers[BR_TBE_DTYPES][BR_MAX_TARGETS * BR_CACHE_MODE_COUNT]; /* in each setting */
} br_tbe_inputs;

/* A timed sample. Its track is the number of its case among those of a forward step. */
typedef struct br_tbe_event {
    br_tbe_phase phase;
    int track;
    double start_s, seconds;
    int64_t passes;
} br_tbe_event;

typedef struct br_tbe_session {
    br_tbe_job *job;
    const br_rig *rig;
    FILE *log;
    GArray *timeline; /* of br_tbe_event, or NULL where none is exported */
    char *timeline_paths[BR_TBE_PHASES];
    br_tbe_inputs inputs;
} br_tbe_session;

/* The device memory that the inputs and their passes take. */
int64_t br_tbe_session_bytes(const br_tbe_session *session, bitroof_format output);

/* Replaces the inputs, unless they are for this output already. The rig gets any message. */
bitroof_status br_build_tbe_inputs(br_tbe_session *session, const br_tbe_dtype *output);

void br_close_tbe_session(br_tbe_session *session);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(br_tbe_session, br_close_tbe_session)

/* A pass's buffers as a candidate, which serves only to plan and make their copies. */
br_candidate br_tbe_buffers(const br_tbe_session *session, br_tbe_phase phase,
                            bitroof_format output);

bool br_is_always_hot(const br_rig *rig);

/* A step's subject counts the phases of each output, and a variant is a place among the dtypes. */
br_tbe_phase br_tbe_phase_of(const br_step *step);
const br_tbe_dtype *br_tbe_output_of(const br_step *step);
const br_tbe_dtype *br_tbe_dtype_of(const br_case *each);

#endif
