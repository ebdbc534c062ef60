/* Building a message in a buffer of a fixed size. */
#ifndef BR_CORE_TEXT_H
#define BR_CORE_TEXT_H

#include <stddef.h>

/* Adds to a string, after the separator unless the string is empty. What does not fit is cut. */
__attribute__((format(printf, 4, 5))) void
br_append_text(char *text, size_t size, const char *separator, const char *format, ...);

#endif
