/* How the application speaks while it works. Whoever runs it says where that goes, and until then
 * it goes nowhere. */
#ifndef BR_IO_CONSOLE_H
#define BR_IO_CONSOLE_H

#include "private.h"

#include <glib.h>

typedef struct br_console {
    void (*tell)(const char *line);
    void (*caveat)(const char *line);
    void (*show_progress)(double left_s, const char *step);
    void (*end_progress)(void);
    void (*catch_interrupts)(void);
    bool (*keep_going)(void);
} br_console;

void br_use_console(const br_console *console);

/* One line for the user. */
G_GNUC_PRINTF(1, 2) void br_tell(const char *format, ...);

/* The same for what a reader of the results must know, which every form of the report then has. */
G_GNUC_PRINTF(1, 2) void br_caveat(const char *format, ...);

/* Starts a step, and `left_s` is the estimate for it and all later ones, or NaN. */
G_GNUC_PRINTF(2, 3) void br_show_progress(double left_s, const char *format, ...);

/* Takes the progress off the screen, before anything is written past the console. */
void br_end_progress(void);

/* From now on the first Ctrl-C or SIGTERM only makes br_keep_going false. */
void br_catch_interrupts(void);
bool br_keep_going(void);

/* On the host's monotonic clock, to a microsecond. */
static inline double br_wall_clock_s(void)
{
    return (double)g_get_monotonic_time() / G_USEC_PER_SEC;
}

/* Puts "<subject>: " before the message of a failure. The subject is a file, or a setting by its
 * flag's name. */
bitroof_status br_blame(br_error *error, const char *subject, bitroof_status status);

#endif
