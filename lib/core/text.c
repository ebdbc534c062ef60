#include "core/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void br_append_text(char *text, size_t size, const char *separator, const char *format, ...)
{
    if (*text)
        snprintf(text + strlen(text), size - strlen(text), "%s", separator);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + strlen(text), size - strlen(text), format, arguments);
    va_end(arguments);
}
