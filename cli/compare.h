/* The forms of `bitroof compare` for people. Its summary has the conclusion and the warnings. */
#ifndef BR_CLI_COMPARE_H
#define BR_CLI_COMPARE_H

#include "cli/command.h"

/* As text, or under --markdown for a pull request. */
void br_print_comparison(const br_run *run);
void br_conclude_comparison(const br_run *run);

#endif
