/* From a checked config to its tables and requests. The same seed gives the same ones. */
#ifndef BR_EMBEDDINGS_DRAW_H
#define BR_EMBEDDINGS_DRAW_H

#include "embeddings/config.h"

/* The sizes of the physical tables, which the caller frees. */
br_tbe_table *br_draw_tbe_tables(const br_tbe_config *config, uint64_t seed);

/* An estimate of the memory that drawing a request takes, to refuse it first. */
int64_t br_tbe_drawing_bytes(const br_tbe_config *config);

/* Draws what all requests share: the batch sizes and the offsets. The indices get their count and
 * width, but no memory. Free the request even after a failure. */
bitroof_status br_draw_tbe_bags(const br_tbe_config *config, uint64_t seed, br_tbe_request *request,
                                br_error *error);

/* Gives those bags the indices of request `number`. */
void br_draw_tbe_indices(const br_tbe_config *config, uint64_t seed, int64_t number,
                         br_tbe_request *request);

#endif
