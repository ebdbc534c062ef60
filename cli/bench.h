/* What every command that measures shares: its flags, its loop and its columns. */
#ifndef BR_CLI_BENCH_H
#define BR_CLI_BENCH_H

#include "bench/random.h"
#include "catalog/shape.h"
#include "cli/ledger.h"
#include "cli/sweep_flags.h"
#include "predict/devices.h"
#include "report/text_table.h"

typedef struct br_bench {
    br_run *run;
    br_devices targets;
    int setting_count;
    br_setting settings[BR_MAX_TARGETS * BR_CACHE_MODE_COUNT];
    br_measure_options options;
    br_random *random;
    br_ledger ledger;     /* a benchmark may set its maker */
    int64_t loaded_bytes; /* of an input that the device holds already, for --dry-run */
} br_bench;

/* Close it even after a failure. */
bitroof_status br_open_bench(br_run *run, br_bench *bench);
void br_close_bench(br_bench *bench);

/* That of the first target. The others differ only in their instruction set and threads. */
static inline const br_device_info *br_bench_device(const br_bench *bench)
{
    return br_device_of(bench->targets.items[0].context);
}

static inline bool br_bench_is_on_gpu(const br_bench *bench)
{
    return br_is_gpu(br_bench_device(bench));
}

/* A step measures a group of candidates together. */
typedef struct br_step_plan {
    char name[64];
    int64_t bytes;
    double seconds; /* an estimate; valid only once the targets have their roofs */
} br_step_plan;

void br_name_step(br_step_plan *plan, br_shape shape);

typedef struct br_steps {
    int64_t count;
    int64_t rows; /* of the result, for --dry-run */
    void *user;
    void (*plan)(void *user, int64_t step, br_step_plan *plan);
    bitroof_status (*measure)(void *user, int64_t step);
} br_steps;

/* Refuses steps that cannot fit, loads the roofs, and then measures, or only reports the plan under
 * --dry-run. It passes over the steps of other shards and those that --resume keeps. */
bitroof_status br_run_steps(br_bench *bench, const br_steps *steps);

/* About how long one candidate takes to check and to sample. */
double br_candidate_seconds(const br_bench *bench, const br_setting *setting, const br_cost *cost);

br_conditions br_label_setting(const br_bench *bench, const br_setting *setting);

void br_put_shape(br_table *table, br_shape shape);

/* "<what> on <targets>, cache rotate". */
void br_set_bench_title(const br_bench *bench, const char *what);

/* The title, the table, the cache modes side by side and a line on the method. */
void br_print_bench(const br_run *run, const br_column *columns);

#endif
