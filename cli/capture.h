/* A command's text as a string, for a page. */
#ifndef BR_CLI_CAPTURE_H
#define BR_CLI_CAPTURE_H

#include "cli/command.h"

/* What `print` would write to stdout, which the caller frees. NULL if either is lacking: the
 * function, or the memory. */
char *br_capture_text(void (*print)(const br_run *), const br_run *run);

#endif
