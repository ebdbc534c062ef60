/* A --device that lists several: this machine's, presets and device files. */
#ifndef BR_CLI_DEVICE_LIST_H
#define BR_CLI_DEVICE_LIST_H

#include "cli/subjects.h"

enum { BR_MAX_LISTED_DEVICES = 32 };

typedef struct br_listed_device {
    char *typed;
    br_targets targets; /* none unless it is on this machine */
    br_subjects subjects;
} br_listed_device;

typedef struct br_device_list {
    int count;
    br_listed_device *items[BR_MAX_LISTED_DEVICES];
    char description[256];
} br_device_list;

/* Finds any mistake, but measures nothing yet. Close it even after a failure. */
bitroof_status br_open_device_list(const br_arguments *arguments, br_device_list *list);

/* Gives this machine's devices their subjects, and the list its description. */
bitroof_status br_calibrate_device_list(br_device_list *list, br_error *error);

void br_close_device_list(br_device_list *list);

#endif
