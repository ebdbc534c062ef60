/* The man page and shell completion, generated from the commands' tables. */
#ifndef BR_CLI_MANUAL_H
#define BR_CLI_MANUAL_H

#include "cli/command.h"

void br_print_man_page(const br_command *const *commands, int count);

/* `name` is that of a shell. NULL fails like an unknown one. */
bitroof_status br_print_completion(const br_command *const *commands, int count, const char *name,
                                   br_error *error);

#endif
