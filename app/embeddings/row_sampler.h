/* Independent draws of a row: heavy hitters, then a tail in which row k weighs (k + q)^-s. It is
 * exact for any q, s and number of rows, and its size depends on none of them. */
#ifndef BR_EMBEDDINGS_ROW_SAMPLER_H
#define BR_EMBEDDINGS_ROW_SAMPLER_H

#include "embeddings/config.h"
#include "embeddings/dice.h"

typedef struct br_row_sampler {
    const br_tbe_indices_params *params;
    double hitter_share;
    int64_t band_count;
    struct br_row_band *bands;     /* that divide the tail */
    struct br_alias_slot *choices; /* of a hitter, and then of a band */
} br_row_sampler;

/* Free the sampler even after a failure. */
bitroof_status br_build_row_sampler(br_row_sampler *sampler, const br_tbe_indices_params *params,
                                    int64_t rows, br_error *error);
void br_free_row_sampler(br_row_sampler *sampler);

void br_sample_rows(const br_row_sampler *sampler, br_dice *dice, uint64_t *rows, int64_t count);

#endif
