/* Runs one step of a workload, without a sweep. */
#ifndef BR_TESTS_WORKLOAD_H
#define BR_TESTS_WORKLOAD_H

#include "bench/workload.h"
#include "support.h"

/* Measures the first `count` variants, hot, and gives the SQNR of each. */
static inline bitroof_status measure_step(bitroof_context *context, br_random *random,
                                          const br_workload *workload, void *job, int count,
                                          double *sqnr_db, br_error *error)
{
    br_device device = {.context = context};
    const br_rig rig = {.setting_count = 1,
                        .settings = {{&device, BR_HOT}},
                        .options = {.max_time_s = 1e-4},
                        .random = random,
                        .error = error};
    g_autofree int *variants = g_new(int, count);
    for (int i = 0; i < count; i++)
        variants[i] = i;
    g_auto(br_step) only = {workload, job, &rig, .variants = variants, .variant_count = count};
    BR_TRY(br_measure_step(&only));
    for (int i = 0; i < count; i++) {
        assert_true(only.cases[i].timing.verified);
        sqnr_db[i] = only.cases[i].sqnr_db;
    }
    return BITROOF_OK;
}

#endif
