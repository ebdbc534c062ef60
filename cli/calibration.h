/* The roofs of this machine, kept in the user's cache folder so that they are measured once. */
#ifndef BR_CLI_CALIBRATION_H
#define BR_CLI_CALIBRATION_H

#include "cli/flags.h"
#include "predict/device_file.h"

#include <limits.h>

typedef struct br_calibration {
    br_device_file file;
    char path[PATH_MAX]; /* empty where it could not be kept */
} br_calibration;

/* Gives every target its roofs, and any fit. Measures those that are not kept yet, or all of them
 * if `afresh`.
 */
bitroof_status br_calibrate(br_targets *targets, bool afresh, br_calibration *calibration,
                            br_error *error);

/* Where that fails, says so and empties the path. */
void br_keep_calibration(br_calibration *calibration);

/* Writes the file to --output, if that is given and replaces nothing else. */
bitroof_status br_save_calibration(const br_arguments *arguments,
                                   const br_calibration *calibration);

/* As br_calibrate, for a caller that needs only the targets' roofs. */
bitroof_status br_load_roofs(br_targets *targets, br_error *error);

#endif
