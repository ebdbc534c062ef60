/* Writing a safetensors file: the header first, then the data in any order. */
#ifndef BR_IO_SAFETENSORS_WRITER_H
#define BR_IO_SAFETENSORS_WRITER_H

#include "io/safetensors.h"
#include "private.h"

typedef struct br_safetensors_writer {
    br_output_file file; /* for the caller to commit or discard, after a failure too */
    int64_t data_start;
} br_safetensors_writer;

/* Sets each tensor's offset, and reserves the file's space where the file system can. */
bitroof_status br_begin_safetensors(br_safetensors_writer *writer, const char *path,
                                    br_tensor *tensors, int64_t count, const json_t *metadata,
                                    br_error *error);

/* Writes `bytes` from `offset` bytes into the tensor. */
bitroof_status br_write_tensor(const br_safetensors_writer *writer, const br_tensor *tensor,
                               int64_t offset, int64_t bytes, const void *from, br_error *error);

#endif
