/* A recorded batch of lookups, from files that torch.save wrote. docs/traces.md has the layouts. */
#ifndef BR_EMBEDDINGS_TRACE_H
#define BR_EMBEDDINGS_TRACE_H

#include "embeddings/config.h"
#include "embeddings/options.h"
#include "embeddings/request.h"

typedef struct br_trace {
    br_tbe_request request; /* its offsets are valid, and each index is -1 or below its E */
    int64_t *Es;            /* each feature's largest index plus 1, and at least 1 */
    int64_t *tables;        /* each feature's number in the file */
    int64_t row_limit;      /* from --max-rows, or from the width of the indices */
    bool lacks_offsets, has_weights;
} br_trace;

/* Indices without offsets are one bag, if `may_lack_offsets` allows them. The options' T and B
 * must agree with a file that states them. Free the trace even after a failure. */
bitroof_status br_load_trace(const br_tbe_options *options, bool may_lack_offsets, br_trace *trace,
                             br_error *error);
void br_free_trace(br_trace *trace);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(br_trace, br_free_trace)

/* The default config with the trace's shape, weights and integer widths. E, B and L are means. */
br_tbe_config br_describe_trace(const br_trace *trace);

#endif
