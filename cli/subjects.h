/* The devices that a roofline is about: this machine's, a preset, or the entries of a device file.
 */
#ifndef BR_CLI_SUBJECTS_H
#define BR_CLI_SUBJECTS_H

#include "catalog/device.h"
#include "cli/calibration.h"

typedef struct br_subject {
    br_device device;
    const char *label; /* the rows' device */
    const char *isa;   /* NULL for a preset */
    int threads;       /* 0 on a GPU */
    bool is_cpu;
    const char *preset; /* that stands for a GPU of this machine, or NULL */
} br_subject;

typedef struct br_subjects {
    int count;
    br_subject items[BR_MAX_ROOFS];
    char description[256];
    br_device_file file; /* that the items point into */
} br_subjects;

/* One for each target, in their order. The targets have their roofs. */
void br_subjects_of_targets(const br_targets *targets, br_subjects *subjects);

/* For a --device that is not on this machine. */
bitroof_status br_subjects_of_options(const br_target_options *options, br_subjects *subjects,
                                      br_error *error);

#endif
