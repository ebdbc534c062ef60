/* `bench tbe`: forward and backward passes over one set of tables in several dtypes. */
#ifndef BR_BENCH_TBE_H
#define BR_BENCH_TBE_H

#include "bench/sweep.h"
#include "embeddings/options.h"

/* Its user is a br_tbe_session. */
extern const br_workload br_tbe_workload;

/* `log` gets the lines that FBGEMM's benchmark logs. */
bitroof_status br_bench_tbe(br_run *run, const br_sweep_options *sweep_options,
                            const br_tbe_options *options, FILE *log);

#endif
