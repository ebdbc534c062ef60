/* The command ends with a message when a small allocation fails, so no caller checks for that. The
 * linker sends these functions here, from the libraries that it links statically too. A job's large
 * buffers come from other functions, and their failure is an ordinary error. */
#include "cli/console.h"

#include <stdlib.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses the names. */
#define NEVER_FAILS(type, name, parameters, arguments, failed)                                     \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        type result = __real_##name arguments;                                                     \
        if (failed)                                                                                \
            give_up();                                                                             \
        return result;                                                                             \
    }

static void give_up(void)
{
    br_clear_progress();
    fputs("bitroof: out of memory\n", stderr);
    exit(2);
}

/* clang-format off */
NEVER_FAILS(void *, malloc, (size_t bytes), (bytes), !result)
NEVER_FAILS(void *, calloc, (size_t count, size_t bytes), (count, bytes), !result)
NEVER_FAILS(void *, realloc, (void *old, size_t bytes), (old, bytes), !result && bytes)
NEVER_FAILS(char *, strdup, (const char *text), (text), !result)
NEVER_FAILS(int, vasprintf, (char **text, const char *format, va_list values), (text, format, values), result < 0)
NEVER_FAILS(int, __vasprintf_chk, (char **text, int flag, const char *format, va_list values), (text, flag, format, values), result < 0)
/* NOLINTEND(bugprone-reserved-identifier) */
