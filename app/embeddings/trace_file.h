/* How a request lies in the files of a trace: which tensor is which, and how its bags divide into
 * features. Messages start with a file's path. */
#ifndef BR_EMBEDDINGS_TRACE_FILE_H
#define BR_EMBEDDINGS_TRACE_FILE_H

#include "embeddings/request.h"
#include "io/pt_file.h"

/* In the order of a saved tuple. */
typedef enum br_trace_part {
    BR_TRACE_INDICES,
    BR_TRACE_OFFSETS,
    BR_TRACE_LENGTHS,     /* [T, B] */
    BR_TRACE_BATCH_SIZES, /* [T, ranks] */
    BR_TRACE_PART_COUNT
} br_trace_part;

typedef struct br_trace_file {
    br_pt_file files[2];
    struct br_saved_part {
        br_pt_file *file; /* NULL for a part that is absent */
        const char *path;
        br_pt_tensor tensor;
        bool was_read;
    } parts[BR_TRACE_PART_COUNT];
    br_error *error;
} br_trace_file;

/* `offsets_path` may be NULL. Close the file even after a failure. */
bitroof_status br_open_trace_file(const char *path, const char *offsets_path, int64_t max_bytes,
                                  br_trace_file *file, br_error *error);
void br_close_trace_file(br_trace_file *file);

/* NULL for a part that is absent. */
const br_pt_tensor *br_part_tensor(const br_trace_file *file, br_trace_part part);

/* Whether the indices' file also has a vector with a float for each of them. */
bool br_has_lookup_weights(const br_trace_file *file);

/* Gets a run of a part's values, which starts at position `first`. */
typedef bitroof_status br_take_values(void *user, int64_t first, int64_t count,
                                      const int64_t *values, br_error *error);

/* Each part can be read once, since its memory is given back on the way. */
bitroof_status br_read_part(br_trace_file *file, br_trace_part part, br_take_values *take,
                            void *user);

/* Puts the part's file and name before the message of a failure. */
bitroof_status br_blame_part(const br_trace_file *file, br_trace_part part, bitroof_status status);

/* What the user says about a trace. Each is 0 where it is not given. */
typedef struct br_trace_shape {
    int64_t T, B, kept_tables;
} br_trace_shape;

/* Shapes a request that has its offsets: as the file states, or else as the user does. Where
 * neither does, all bags are one feature's. */
bitroof_status br_read_trace_shape(br_trace_file *file, br_trace_shape given,
                                   br_tbe_request *request);

/* Writes a file that br_load_trace and torch.load read, with gzip if its name ends in .gz. A
 * request without offsets becomes one tensor of indices. */
bitroof_status br_save_trace(const char *path, const br_tbe_request *request, br_error *error);

#endif
