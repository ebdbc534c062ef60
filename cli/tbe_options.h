/* How bench tbe runs its workload: FBGEMM's --emb-* and --bench-* flags, and their older names. */
#ifndef BR_CLI_TBE_OPTIONS_H
#define BR_CLI_TBE_OPTIONS_H

#include "bench/tbe_job.h"
#include "cli/bench.h"

#define BR_BOUNDS_VARIABLE "FBGEMM_TBE_BOUNDS_CHECK_MODE"

extern const br_flag br_tbe_option_flags[];
extern const br_alias br_tbe_early_aliases[], br_tbe_other_aliases[];

enum { BR_TBE_WIDE_DTYPES = 3 }; /* which come first */

extern const br_tbe_dtype br_tbe_dtypes[];
extern const char *const br_pooling_names[3], *const br_location_names[3];
extern const char *const br_bounds_check_names[4];

typedef struct br_tbe_options {
    br_list dtypes, outputs; /* indices of br_tbe_dtypes */
    br_tbe_settings settings;
} br_tbe_options;

/* Also adapts the bench, which is open, to them. */
bitroof_status br_read_tbe_options(br_bench *bench, br_tbe_options *options);

/* What can be checked only once the workload is known. */
bitroof_status br_fit_tbe_options(const br_bench *bench, const br_tbe_options *options,
                                  const br_tbe_job *job);

#endif
