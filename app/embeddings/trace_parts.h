/* Which tensor of a trace's files is which. Messages start with the file's path. */
#ifndef BR_EMBEDDINGS_TRACE_PARTS_H
#define BR_EMBEDDINGS_TRACE_PARTS_H

#include "io/pt_file.h"

/* In the order of a saved tuple. */
typedef enum br_trace_part {
    BR_TRACE_INDICES,
    BR_TRACE_OFFSETS,
    BR_TRACE_LENGTHS,     /* [T, B] */
    BR_TRACE_BATCH_SIZES, /* [T, ranks] */
    BR_TRACE_PART_COUNT
} br_trace_part;

typedef struct br_trace_parts {
    br_pt_file files[2];
    struct br_saved_part {
        br_pt_file *file; /* NULL for a part that is absent */
        const char *path;
        br_pt_tensor tensor;
        bool was_read;
    } items[BR_TRACE_PART_COUNT];
} br_trace_parts;

/* `offsets_path` may be NULL. Close the parts even after a failure. */
bitroof_status br_open_trace_parts(const char *path, const char *offsets_path, int64_t max_bytes,
                                   br_trace_parts *parts, br_error *error);
void br_close_trace_parts(br_trace_parts *parts);

/* NULL for a part that is absent. */
const br_pt_tensor *br_part_tensor(const br_trace_parts *parts, br_trace_part part);

/* Whether the indices' file also has a vector with a float for each of them. */
bool br_has_lookup_weights(const br_trace_parts *parts);

/* Gets a run of a part's values, of which the first is at `position`. */
typedef bitroof_status br_take_values(void *user, int64_t position, int64_t count,
                                      const int64_t *values);

/* Each part can be read once, since its memory is given back on the way. */
bitroof_status br_read_part(br_trace_parts *parts, br_trace_part part, br_take_values *take,
                            void *user, br_error *error);

/* Puts the part's file and name before the message of a failure. */
bitroof_status br_blame_part(const br_trace_parts *parts, br_trace_part part, bitroof_status status,
                             br_error *error);

#endif
