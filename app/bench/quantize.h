/* bench quantize and bench dequantize. A step converts one matrix, and the formats are its
 * variants. */
#ifndef BR_BENCH_QUANTIZE_H
#define BR_BENCH_QUANTIZE_H

#include "bench/matrices.h"
#include "bench/sweep.h"
#include "catalog/formats.h"

typedef struct br_quantize_job {
    bool dequantize;
    br_scheme_list schemes;
    const br_wide_matrix *matrices;

    /* Of the step under way. */
    void *original;
    br_matrix_digest digest;
} br_quantize_job;

/* Its user is a br_quantize_job. */
extern const br_workload br_quantize_workload;

bitroof_status br_bench_quantize(br_run *run, const br_sweep_options *sweep_options,
                                 const br_matrix_options *inputs, const br_format_options *formats,
                                 bool dequantize);

#endif
