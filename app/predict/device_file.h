/* A device file is a list of devices as JSON, in the format of docs/files.md. Its entries differ
 * only in their instruction set and threads, and in the roofs and the fit that go with those. */
#ifndef BR_PREDICT_DEVICE_FILE_H
#define BR_PREDICT_DEVICE_FILE_H

#include "catalog/device.h"
#include "predict/constants.h"

enum { BR_MAX_FITS = 16 };

/* Gives the list an empty `file`, in place of any that it had. */
br_devices *br_new_file(br_devices *devices);

bitroof_status br_read_device_file(const char *path, br_devices *file, br_error *error);
bitroof_status br_write_device_file(const char *path, const br_devices *file, br_error *error);

/* The same, but it fails where it would replace something else: a file of another kind or another
 * device, or roofs or a fitted recipe that `file` has no newer version of. */
bitroof_status br_save_device_file(const char *path, const br_devices *file, br_error *error);

/* NULL for `isa` and 0 for `threads` match the best entry. NULL where none matches. */
br_device *br_find_device(const br_devices *file, const char *isa, int threads);

/* Replaces the roofs of the entry with the same instruction set and threads, or else adds one. A
 * fit of that entry keeps its times. The file takes the name of the device that was measured, and
 * today's date. */
void br_put_roofs(br_devices *file, const br_device_info *measured, const br_roofs *roofs);

/* Puts a copy of the device's fit into its entry. */
bitroof_status br_put_fit(br_devices *file, const br_device *device, br_error *error);

/* Adds an entry with the preset's figures, so that a fit for it can be saved. */
void br_put_preset(br_devices *file, const br_device *preset);

#endif
