/* Messages and a line of progress on stderr, and Ctrl-C. They belong to the process, so they keep
 * their state here. */
#ifndef BR_CLI_CONSOLE_H
#define BR_CLI_CONSOLE_H

#include "io/console.h"

/* Caveats also go into the report. */
void br_open_console(br_report *report);

/* 0 until one has come. */
int br_interrupting_signal(void);

void br_clear_progress(void);

#endif
