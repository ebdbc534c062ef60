/* A recorded batch of lookups, from files that torch.save wrote. docs/traces.md has the layouts. */
#ifndef BR_EMBEDDINGS_TRACE_H
#define BR_EMBEDDINGS_TRACE_H

#include "embeddings/config.h"
#include "embeddings/request.h"

typedef struct br_trace_source {
    const char *path;         /* the whole trace, or its indices */
    const char *offsets_path; /* NULL for a whole trace */
    bool may_lack_offsets;    /* indices alone are then one bag */
    int64_t T, B;             /* 0 where unknown. They must agree with a file that states them */
    br_integers tables;       /* the features to keep, in this order; all if empty. Borrowed */
    int64_t max_rows;         /* indices are taken modulo this, unless it is 0 */
} br_trace_source;

typedef struct br_trace {
    br_tbe_request request; /* its offsets are valid, and each index is -1 or below its E */
    br_integers Es;         /* each feature's largest index plus 1, and at least 1 */
    br_integers tables;     /* each feature's number in the file */
    int64_t folded_tables;  /* those that max_rows changed */
    int64_t row_limit;      /* from max_rows, or from the width of the indices */
    bool lacks_offsets, has_weights;
    bool lacks_shape; /* neither the file nor the caller gave T or B, so it has one table */
} br_trace;

/* Messages start with a file's path. Free the trace even after a failure. */
bitroof_status br_load_trace(const br_trace_source *source, br_trace *trace, br_error *error);
void br_free_trace(br_trace *trace);

/* Whether it needs the variable-batch layout. */
bool br_batch_size_varies(const br_tbe_request *request);

/* Replaces the config's T, E, Es, weighted, batch_params, pooling_params and integer widths with
 * the trace's. E, B and L are means. The rest stays, so check the config afterwards. */
bitroof_status br_describe_trace(const br_trace *trace, br_tbe_config *config, br_error *error);

/* Writes a file that br_load_trace and torch.load read, with gzip if its name ends in .gz. A
 * request without offsets becomes one tensor of indices. */
bitroof_status br_save_trace(const char *path, const br_tbe_request *request, br_error *error);

#endif
