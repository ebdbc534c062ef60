/* A draw is one word: its row in the low bits, and above them the key that orders the stream. */
#include "embeddings/rows.h"

#include "embeddings/row_sampler.h"

#include <stdlib.h>

#define FRESH_KEY_SHARE 0.4 /* of a row's repeats; the others follow an earlier draw */
#define CLOSENESS 5.0       /* how much nearer they follow it than an even spread would put them */
#define KEY_LIMIT 4.0       /* a key passes it with a probability under 1e-12 */

enum { DIGIT_BITS = 11, DIGIT_VALUES = 1 << DIGIT_BITS, SORTED_KEY_BITS = 3 * DIGIT_BITS };

typedef struct stream {
    uint64_t *draws, *spare;
    int64_t count;
    int row_bits;
} stream;

static void sort_by_digit(stream *self, int shift)
{
    const uint64_t *from = self->draws;
    uint64_t *to = self->spare;
    const int64_t count = self->count;
    int64_t places[DIGIT_VALUES] = {0};
    for (int64_t i = 0; i < count; i++)
        places[from[i] >> shift & (DIGIT_VALUES - 1)]++;
    for (int64_t digit = 0, place = 0; digit < DIGIT_VALUES; digit++) {
        const int64_t size = places[digit];
        places[digit] = place;
        place += size;
    }
    for (int64_t i = 0; i < count; i++)
        to[places[from[i] >> shift & (DIGIT_VALUES - 1)]++] = from[i];
    self->spare = self->draws;
    self->draws = to;
}

static void sort_by_bits(stream *self, int first, int end)
{
    for (int shift = first; shift < end; shift += DIGIT_BITS)
        sort_by_digit(self, shift);
}

static uint64_t key_bits(double key, int row_bits)
{
    return (uint64_t)(int64_t)(key * (0x1p64 / KEY_LIMIT)) >> row_bits << row_bits;
}

/* For all the draws of one row. */
static void give_keys(uint64_t *draws, int64_t count, int row_bits, br_dice *dice)
{
    const double mean_gap = 1 / (CLOSENESS * (double)count);
    for (int64_t i = 0; i < count; i++) {
        if (i == 0 || br_roll_unit(dice) < FRESH_KEY_SHARE) {
            draws[i] |= key_bits(br_roll_unit(dice), row_bits);
            continue;
        }
        const uint64_t earlier = draws[br_roll_below(dice, i)];
        const double gap = -mean_gap * log(br_roll_unit(dice));
        draws[i] = earlier + key_bits(gap < 1 ? gap : 1, row_bits);
    }
}

/* Draws are independent, so sorting them by row first loses nothing. */
static void cluster_repeats(stream *self, br_dice *dice)
{
    sort_by_bits(self, 0, self->row_bits);
    for (int64_t first = 0, end = 0; first < self->count; first = end) {
        while (end < self->count && self->draws[end] == self->draws[first])
            end++;
        give_keys(self->draws + first, end - first, self->row_bits, dice);
    }
    sort_by_bits(self, (int)br_max(64 - SORTED_KEY_BITS, self->row_bits), 64);
}

static bitroof_status draw_stream(stream self, const br_row_sampler *sampler, uint64_t key,
                                  const br_ids *out, br_error *error)
{
    if (!self.draws)
        return br_no_memory(error);
    br_dice dice = {key, 0};
    self.spare = self.draws + self.count;
    br_sample_rows(sampler, &dice, self.draws, self.count);
    cluster_repeats(&self, &dice);
    const br_ids ids = *out;
    for (int64_t i = 0; i < self.count; i++)
        br_set_id(&ids, i, (int64_t)(self.draws[i] & ((UINT64_C(1) << self.row_bits) - 1)));
    return BITROOF_OK;
}

bitroof_status br_draw_rows(const br_tbe_indices_params *params, int64_t rows, uint64_t key,
                            const br_ids *out, br_error *error)
{
    if (out->count == 0)
        return BITROOF_OK;
    const stream self = {.draws =
                             malloc((size_t)br_size_product(out->count, BR_SCRATCH_BYTES_PER_DRAW)),
                         .count = out->count,
                         .row_bits = 64 - __builtin_clzll((uint64_t)(rows - 1) | 1)};
    br_row_sampler sampler;
    bitroof_status status = br_build_row_sampler(&sampler, params, rows, error);
    if (status == BITROOF_OK)
        status = draw_stream(self, &sampler, key, out, error);
    br_free_row_sampler(&sampler);
    free(self.draws);
    return status;
}
