/* From a checked config to its tables and requests. The same seed gives the same ones. */
#ifndef BR_EMBEDDINGS_GENERATE_H
#define BR_EMBEDDINGS_GENERATE_H

#include "embeddings/config.h"
#include "embeddings/request.h"

typedef struct br_tbe_table {
    int64_t rows, dim;
} br_tbe_table;

/* The physical tables, and which of them each feature reads. */
typedef struct br_tbe_layout {
    int64_t table_count, feature_count;
    br_tbe_table *tables;
    int64_t *feature_tables;
} br_tbe_layout;

/* Free the layout even after a failure. */
bitroof_status br_lay_out_tbe(const br_tbe_config *config, uint64_t seed, br_tbe_layout *layout,
                              br_error *error);
void br_free_tbe_layout(br_tbe_layout *layout);

/* An estimate of the memory that generating `requests` requests takes, to refuse them first. */
int64_t br_tbe_generation_bytes(const br_tbe_config *config, int64_t requests);

/* Draws what all requests share: the batch sizes and the offsets. The indices get their count and
 * width, but no memory. Free the request even after a failure. */
bitroof_status br_draw_tbe_bags(const br_tbe_config *config, uint64_t seed, br_tbe_request *request,
                                br_error *error);

/* Fills the request's indices, which have memory, with those of request `number`. */
bitroof_status br_draw_tbe_indices(const br_tbe_config *config, uint64_t seed, int64_t number,
                                   const br_tbe_request *request, br_error *error);

/* Both steps, for request 0. */
bitroof_status br_generate_tbe_request(const br_tbe_config *config, uint64_t seed,
                                       br_tbe_request *request, br_error *error);

#endif
