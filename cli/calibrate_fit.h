/* `calibrate --fit` and `calibrate --check`: the constants of the expected time. */
#ifndef BR_CLI_CALIBRATE_FIT_H
#define BR_CLI_CALIBRATE_FIT_H

#include "cli/bench.h"
#include "predict/fit.h"

extern const br_flag br_fit_flags[], br_fit_sweep_flags[];

/* Writes the device file to --output, if that is given and replaces nothing else. */
bitroof_status br_save_calibration(const br_arguments *arguments, const br_devices *devices);

bitroof_status br_run_fit(br_run *run);
void br_print_fit(const br_run *run);

/* Times a small sweep in each of the bench's settings, of the recipes chosen, or else of the usual
 * ones. `timings` has an entry for each setting. It stays empty under --dry-run. */
bitroof_status br_time_fit_sweep(br_bench *bench, const bool chosen[BR_RECIPE_COUNT],
                                 GArray **timings);

#endif
