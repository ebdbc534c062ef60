/* What FBGEMM's benchmark leaves behind, for the scripts and viewers that read it: its log lines
 * and its Chrome traces. */
#ifndef BR_CLI_TBE_UPSTREAM_H
#define BR_CLI_TBE_UPSTREAM_H

#include "bench/tbe.h"
#include "cli/tbe_workload.h"
#include "report/chrome_trace.h"

extern const br_flag br_chrome_trace_flags[];

/* On stderr. Those about the tables come before a forward pass's. */
void br_log_tbe_pass(const br_tbe_workload *workload, const br_tbe_case *which, br_tbe_phase phase,
                     const br_cost *cost, const br_timing *timing);

/* Finds an unwritable --bench-trace-url before the run instead of after it. */
bitroof_status br_check_chrome_traces(const br_arguments *arguments, const br_tbe_job *job);

/* Does nothing without --bench-export-trace. */
bitroof_status br_export_chrome_trace(const br_arguments *arguments, const br_tbe_job *job,
                                      br_tbe_phase phase, const br_timeline *timeline);

#endif
