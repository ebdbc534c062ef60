/* The tensors in a file that torch.save wrote, with or without gzip around it. Messages do not
 * repeat the path. */
#ifndef BR_IO_PT_FILE_H
#define BR_IO_PT_FILE_H

#include "io/file_image.h"
#include "io/pt_tensor.h"

typedef struct br_pt_file {
    br_file_image archive;
    br_pickle pickle;
} br_pt_file;

/* The file takes its unpacked size in memory, which must not exceed `max_bytes`. Close it even
 * after a failure. Closing a zeroed one does nothing. */
bitroof_status br_open_pt(const char *path, int64_t max_bytes, br_pt_file *file, br_error *error);
void br_close_pt(br_pt_file *file);

/* Reads a tensor's elements in row-major order. */
typedef struct br_pt_reader {
    const br_pt_tensor *tensor;
    const uint8_t *storage;
    const uint8_t *kept; /* the storage before this was given back; NULL to keep all of it */
    int64_t next;        /* of the tensor's elements */
} br_pt_reader;

/* With `is_last_use` of the storage, the file gives back its memory as the reader advances. */
bitroof_status br_start_reading(br_pt_file *file, const br_pt_tensor *tensor, bool is_last_use,
                                br_pt_reader *reader, br_error *error);

/* The next `count` elements. Fails at one that is not a whole number. */
bitroof_status br_read_integers(br_pt_reader *reader, int64_t count, int64_t *values,
                                br_error *error);

/* Contiguous, and a vector where `rows` is 0. */
typedef struct br_pt_array {
    const void *data;
    br_pt_type type;
    int64_t count, rows;
} br_pt_array;

/* One array becomes a tensor, and several a tuple. The file is made in memory and written whole or
 * not at all, with gzip if its name ends in .gz. */
bitroof_status br_write_pt(const char *path, const br_pt_array *arrays, int count, br_error *error);

#endif
