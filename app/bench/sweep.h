/* Runs a workload. A benchmark opens a sweep, adds its steps, lists its rows in the order of the
 * result, and calls br_run_sweep. The sweep refuses what cannot fit, answers --dry-run, takes this
 * shard's steps, passes over those that --resume keeps, shows progress, and saves after each step,
 * so that Ctrl-C loses only the step that was under way. */
#ifndef BR_BENCH_SWEEP_H
#define BR_BENCH_SWEEP_H

#include "bench/share.h"
#include "bench/workload.h"

typedef struct br_sweep_options {
    br_rig_options rig;
    br_share_options share;
} br_sweep_options;

typedef struct br_sweep {
    br_run *run;
    br_rig rig;

    /* The benchmark sets the first two before it lists rows, and may set the others. */
    const br_workload *workload;
    void *user;
    bitroof_status (*prepare)(void *user); /* runs once the devices have their roofs */
    int64_t loaded_bytes; /* of an input that the device holds already, for --dry-run */
    br_resume_rules resuming;

    br_share_options share;
    GArray *steps, *rows;
    GHashTable *steps_by_key;
} br_sweep;

/* The sweep starts as zeros. Close it even after a failure. */
bitroof_status br_open_sweep(br_run *run, const br_sweep_options *options, br_sweep *sweep);
void br_close_sweep(br_sweep *sweep);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(br_sweep, br_close_sweep)

/* "<what> on <devices>, cache rotate". */
G_GNUC_PRINTF(2, 3) void br_set_sweep_title(const br_sweep *sweep, const char *format, ...);

/* Returns the step's number. Steps run in the order in which they were added. */
int64_t br_add_step(br_sweep *sweep, int64_t subject);

/* The same, but equal keys get one step, with the first subject. So equal layers are timed once. */
G_GNUC_PRINTF(3, 4)
int64_t br_add_step_once(br_sweep *sweep, int64_t subject, const char *key_format, ...);

/* Does nothing if the step has the variant already. A baseline is a variant that needs no row. */
void br_add_variant_to(br_sweep *sweep, int64_t step, int variant);

/* Lists the result's next row, which shows one case, and adds the variant to the step. A row that
 * needs no measurement has BR_NO_STEP. */
void br_list_row(br_sweep *sweep, int64_t step, int64_t item, int variant, int setting);

/* Lists a row for each of the step's cases. */
void br_list_rows(br_sweep *sweep, int64_t step, int64_t item);

/* Leaves the finished rows in the run's report, even after a failure. A summary that the report has
 * already gets the measured totals. Without ceilings, it gets those of the devices. */
bitroof_status br_run_sweep(br_sweep *sweep);

#endif
