/* Printing, and Jansson, have no sure way to report that memory ran out. They note it here. The
 * command then replaces no file with what may be incomplete, and fails at its end. */
#ifndef BR_RESULTS_SHORTAGE_H
#define BR_RESULTS_SHORTAGE_H

#include <stdbool.h>

void br_note_shortage(void);
bool br_had_shortage(void);

#endif
