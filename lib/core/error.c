#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>

void br_error_set(br_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void br_error_prefix(br_error *error, const char *format, ...)
{
    const br_error cause = *error;
    char prefix[sizeof error->message / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(prefix, sizeof prefix, format, arguments);
    va_end(arguments);
    br_error_set(error, "%s: %s", prefix, cause.message);
}
