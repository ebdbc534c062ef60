/* A device's roofs as a JSON file. docs/files.md gives the format. */
#ifndef BR_PREDICT_DEVICE_FILE_H
#define BR_PREDICT_DEVICE_FILE_H

#include "catalog/device.h"
#include "predict/expected_constants.h"

enum { BR_MAX_ROOFS = 64, BR_MAX_FITS = 16 };

typedef struct br_device_file {
    char name[128];
    char source[160];
    bool is_gpu;
    double capacity_bytes; /* 0 where unknown */
    int count;
    br_roofs roofs[BR_MAX_ROOFS]; /* one for each instruction set and thread count */
    int fit_count;
    struct br_kept_fit {
        ptrdiff_t entry; /* of roofs */
        br_fit fit;
    } fits[BR_MAX_FITS];
} br_device_file;

extern const char *const br_access_keys[BR_ACCESS_COUNT];

bitroof_status br_read_device_file(const char *path, br_device_file *device, br_error *error);
/* Fails where writing `device` to the path would lose something else: a file of another kind or
 * another device, or roofs or a fitted recipe that `device` has no newer version of. */
bitroof_status br_check_replaces_own(const char *path, const br_device_file *device,
                                     br_error *error);
bitroof_status br_write_device_file(const char *path, const br_device_file *device,
                                    br_error *error);

/* NULL for `isa` and 0 for `threads` match the best entry. NULL where none matches. */
const br_roofs *br_find_roofs(const br_device_file *device, const char *isa, int threads);

/* Replaces the entry with the same instruction set and thread count, or else adds one. A fit of
 * that entry is restated against the new roofs. */
void br_put_roofs(br_device_file *device, const br_roofs *roofs);

/* `roofs` is one of the file's own entries. NULL where it has no fit. */
const br_fit *br_find_fit(const br_device_file *device, const br_roofs *roofs);
bitroof_status br_put_fit(br_device_file *device, const br_roofs *roofs, const br_fit *fit,
                          br_error *error);

void br_file_of_preset(const br_device *preset, br_device_file *device);

#endif
