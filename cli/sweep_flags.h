/* The flags of every command that measures. */
#ifndef BR_CLI_SWEEP_FLAGS_H
#define BR_CLI_SWEEP_FLAGS_H

#include "cli/flags.h"

extern const br_flag br_measure_flags[];
extern const br_flag *const br_timing_flags; /* those of them that mean nothing to a prediction */
extern const br_flag br_gemm_flags[];        /* for a GPU's matrix products */

/* The options for br_open_sweep, completed with the devices and with what identifies the sweep.
 * `command` is its name, such as "bench gemm". */
const br_sweep_options *br_sweep_options_of(br_arguments *arguments, const char *command);

#endif
