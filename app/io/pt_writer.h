/* Writes integer tensors as torch.save does. */
#ifndef BR_IO_PT_WRITER_H
#define BR_IO_PT_WRITER_H

#include "io/pt_tensor.h"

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
