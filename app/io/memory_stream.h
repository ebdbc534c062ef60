#ifndef BR_IO_MEMORY_STREAM_H
#define BR_IO_MEMORY_STREAM_H

#include <stdio.h>

/* As open_memstream, which in glibc drops bytes without a sign when memory runs out. Here fclose
 * then fails, and leaves *text NULL. */
FILE *br_open_memory_stream(char **text, size_t *size);

#endif
