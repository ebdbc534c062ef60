/* Text as people save it. */
#ifndef BR_IO_TEXT_H
#define BR_IO_TEXT_H

#include "private.h"

#define BR_MAX_TEXT_BYTES (64 * BR_MIB) /* for anything but a result, which may have any size */

/* Reads a whole file or pipe as UTF-8 without a byte-order mark, from UTF-8, UTF-16, UTF-32 or
 * Windows-1252. The caller frees *text. Messages do not repeat the path. */
bitroof_status br_read_text(const char *path, char **text, br_error *error);

/* The same for a file that does not count as an input, and so may be replaced later. */
bitroof_status br_load_text(const char *path, char **text, br_error *error);

#endif
