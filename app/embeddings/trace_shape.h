/* How a trace's bags divide into features: as its file states, or else as the user does. */
#ifndef BR_EMBEDDINGS_TRACE_SHAPE_H
#define BR_EMBEDDINGS_TRACE_SHAPE_H

#include "embeddings/trace.h"
#include "embeddings/trace_parts.h"

/* Where nobody states the shape, all bags are taken as one feature's. */
bool br_knows_trace_shape(const br_trace_parts *parts, const br_trace_source *source);

/* Sets the features, ranks and batch sizes of a request that has its offsets. */
bitroof_status br_read_trace_shape(br_trace_parts *parts, const br_trace_source *source,
                                   br_tbe_request *request, br_error *error);

#endif
