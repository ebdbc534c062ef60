/* The embedding workload that a command line names: a config, or a trace. */
#ifndef BR_CLI_TBE_WORKLOAD_H
#define BR_CLI_TBE_WORKLOAD_H

#include "bench/tbe_job.h"
#include "cli/flags.h"
#include "embeddings/trace.h"

typedef struct br_tbe_workload {
    br_tbe_config config;
    br_trace trace; /* without one, its request is the one that is drawn */
    br_tbe_job job;

    /* Means over the features, rounded down. B and L are nominal where they are drawn. */
    int64_t E, D;
    char name[64];   /* T, E, D, B and L */
    char label[384]; /* every field, as a row's workload spells them */
} br_tbe_workload;

/* Reads the config or the trace. Free the workload even after a failure. */
bitroof_status br_select_tbe_workload(const br_arguments *arguments, br_tbe_workload *workload);

/* Draws the bags, if they fit in memory, and completes the job, whose settings and seed are set. */
bitroof_status br_prepare_tbe_workload(const br_arguments *arguments, br_tbe_workload *workload);

void br_free_tbe_workload(br_tbe_workload *workload);

#endif
