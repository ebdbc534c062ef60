/* Help, the man page and shell completion, all made from the commands' tables. A list of commands
 * ends with NULL. */
#ifndef BR_CLI_MANUAL_H
#define BR_CLI_MANUAL_H

#include "cli/command.h"

void br_print_overview(const br_command *const *commands);
void br_print_help(const br_command *command);
void br_print_man_page(const br_command *const *commands);

/* `name` is that of a shell. NULL fails like an unknown one. */
bitroof_status br_print_completion(const br_command *const *commands, const char *name,
                                   br_error *error);

#endif
