/* What a conversion may replace: nothing, its input, or its own output from the same input. */
#ifndef BR_CHECKPOINT_DESTINATION_H
#define BR_CHECKPOINT_DESTINATION_H

#include "checkpoint/stream.h"
#include "io/folder.h"

/* Fails if OUT holds anything else and the plan is not forced. Adds to `dropped` the relative path
 * of each item in an old folder that must not outlast it. */
bitroof_status br_check_destination(br_stream *stream, GHashTable *dropped);

/* Fails if a report at `path` would lie among the files of IN or OUT. */
bitroof_status br_check_report_place(const char *path, const char *operand, const char *role,
                                     br_error *error);

/* Whether an item of the input that is not its checkpoint belongs in the output too. */
bool br_is_companion(const br_folder_item *item);

#endif
