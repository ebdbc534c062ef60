/* The rows of sweeps, and of bench gemm, linear, quantize and dequantize. A benchmark's row ends
 * with the keys of its timing. */
#ifndef BR_REPORT_ROWS_BENCH_H
#define BR_REPORT_ROWS_BENCH_H

#include "private.h"

/* `sweep`, of every command that takes `--shard`. */
BR_ROW(br_sweep_row, id, shard, shards, steps, steps_done, inputs);

/* `summary`, with `--dry-run`. */
BR_ROW(br_plan_row, planned_rows, memory_bytes, estimated_time_s);

/* `bench gemm`, `linear`, `quantize` and `dequantize`: what was run. */
BR_ROW(br_bench_row, workload, benchmark, kernel, name);

/* `bench quantize` and `bench dequantize`, after `tensor_digest` and the format's keys. */
BR_ROW(br_quantize_row, dtype, rows, cols, elements_per_s, sqnr_db);

#endif
