/* What bench tbe measures: for each output dtype a forward and a backward step, and in each of
 * those every table dtype in every setting. */
#ifndef BR_CLI_TBE_SWEEP_H
#define BR_CLI_TBE_SWEEP_H

#include "bench/tbe.h"
#include "cli/tbe_options.h"
#include "cli/tbe_workload.h"
#include "report/chrome_trace.h"

extern const char *const br_tbe_phase_names[BR_TBE_PHASES];

enum { BR_TBE_MAX_STEPS = BR_TBE_WIDE_DTYPES * BR_TBE_PHASES };

typedef struct br_tbe_step {
    const br_tbe_dtype *output;
    br_tbe_phase phase;
    br_tbe_outcome *outcomes; /* one for each case */
} br_tbe_step;

typedef struct br_tbe_sweep {
    br_bench bench;
    br_tbe_options options;
    br_tbe_workload workload;
    int case_count, step_count;
    br_tbe_case *cases;       /* [dtype][setting] */
    br_tbe_outcome *outcomes; /* [step][case] */
    br_tbe_step steps[BR_TBE_MAX_STEPS];

    const br_tbe_step *latest; /* whose session is open */
    br_tbe_session *session;
    br_timeline timeline;
} br_tbe_sweep;

static inline const br_setting *br_tbe_setting(const br_tbe_sweep *sweep, int index)
{
    return &sweep->bench.settings[index % sweep->bench.setting_count];
}

br_cost br_tbe_case_cost(const br_tbe_sweep *sweep, const br_tbe_step *step, int index);

void br_add_tbe_row(const br_tbe_sweep *sweep, const br_tbe_step *step, int index);
void br_print_tbe_rows(const br_run *run);

#endif
