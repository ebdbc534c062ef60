/* What `bench tbe` leaves behind: its rows, and for the scripts and viewers that read FBGEMM's
 * benchmark, the same log lines and Chrome traces. */
#ifndef BR_BENCH_TBE_RESULTS_H
#define BR_BENCH_TBE_RESULTS_H

#include "bench/tbe_session.h"

#define BR_DEFAULT_TIMELINE_URL "{emb_op_type}_tbe_{phase}_trace_{ospid}.json"

void br_put_tbe_row(void *user, int64_t item, const br_case *measured, br_table *table);

void br_log_tbe_step(const br_step *step);

/* Finds an unwritable --bench-trace-url before the run instead of after it. Without
 * --bench-export-trace the session gets no timeline, and exporting does nothing. */
bitroof_status br_open_timeline(const br_tbe_options *options, br_tbe_session *session);
bitroof_status br_export_timeline(const br_step *step);

#endif
