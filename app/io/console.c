#include "io/console.h"

static br_console in_use;

void br_use_console(const br_console *console)
{
    in_use = *console;
}

static void say(void (*listener)(const char *), const char *format, va_list arguments)
{
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    if (listener)
        listener(line);
}

void br_tell(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(in_use.tell, format, arguments);
    va_end(arguments);
}

void br_caveat(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(in_use.caveat, format, arguments);
    va_end(arguments);
}

void br_show_progress(double left_s, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *step = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (in_use.show_progress)
        in_use.show_progress(left_s, step);
}

void br_end_progress(void)
{
    if (in_use.end_progress)
        in_use.end_progress();
}

void br_catch_interrupts(void)
{
    if (in_use.catch_interrupts)
        in_use.catch_interrupts();
}

bool br_keep_going(void)
{
    return !in_use.keep_going || in_use.keep_going();
}

bitroof_status br_blame(br_error *error, const char *subject, bitroof_status status)
{
    if (status != BITROOF_OK)
        br_error_prefix(error, "%s", subject);
    return status;
}
