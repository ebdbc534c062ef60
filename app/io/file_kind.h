/* Files that people mistake for safetensors or for traces, told by their first bytes. */
#ifndef BR_IO_FILE_KIND_H
#define BR_IO_FILE_KIND_H

#include <stddef.h>

enum { BR_SIGNATURE_BYTES = 32 };

/* What the file is and what to do about it, to follow "is ". NULL for an unknown kind. */
const char *br_describe_foreign_file(const void *start, size_t size);
const char *br_describe_foreign_trace(const void *start, size_t size);

#endif
