/* Draws a stream of rows: heavy hitters, then a Zipf tail, in an order that clusters repeats. */
#ifndef BR_EMBEDDINGS_ROWS_H
#define BR_EMBEDDINGS_ROWS_H

#include "embeddings/config.h"

/* What drawing takes beside its output. */
enum { BR_SCRATCH_BYTES_PER_DRAW = 16 };

/* Fills all of `out` with rows below `rows`, which is at most 2^40 and more than the hitters. A key
 * always gives the same stream. */
void br_draw_rows(const br_tbe_indices_params *params, int64_t rows, uint64_t key,
                  const br_ids *out);

#endif
