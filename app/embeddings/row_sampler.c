/* The tail is cut into bands, within which the weight barely falls. A draw picks a band by Walker's
 * alias method and a row in it evenly, and is rejected by as much as that row weighs less than the
 * band's first. Few draws need to compute a weight to know. */
#include "embeddings/row_sampler.h"

#include <stdlib.h>

#define BAND_FALL 0.04 /* of the logarithm of the weight */

/* After this many bands, a row weighs under 2^-110 of the tail's first. One band takes the rest. */
enum { MAX_BANDS = 2048 };

typedef struct br_row_band {
    int64_t first, rows;
    double kept; /* the last row's weight over the first's */
} br_row_band;

typedef struct br_alias_slot {
    double share; /* of the slot that stays with its own item */
    int64_t other;
} br_alias_slot;

static double relative_weight(const br_tbe_indices_params *params, int64_t row, int64_t base)
{
    return exp(-params->zipf_s * log1p((double)(row - base) / ((double)base + params->zipf_q)));
}

static int64_t next_slot(const br_alias_slot *slots, int64_t count, int64_t from, bool is_full)
{
    while (from < count && (slots[from].share >= 1) != is_full)
        from++;
    return from;
}

/* Each slot's share starts as its item's weight. Returns their sum. */
static double balance_slots(br_alias_slot *slots, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += slots[i].share;
    for (int64_t i = 0; i < count; i++)
        slots[i] = (br_alias_slot){sum > 0 ? slots[i].share / sum * (double)count : 1, i};
    int64_t scanned = next_slot(slots, count, 0, false), giver = next_slot(slots, count, 0, true);
    for (int64_t taker = scanned; taker < count && giver < count;) {
        slots[taker].other = giver;
        slots[giver].share -= 1 - slots[taker].share;
        const bool is_drained = slots[giver].share < 1;
        if (is_drained && giver < scanned) /* the scan has passed it */
            taker = giver;
        else
            taker = scanned = next_slot(slots, count, scanned + 1, false);
        if (is_drained)
            giver = next_slot(slots, count, giver + 1, true);
    }
    return sum;
}

static int64_t choose(const br_alias_slot *slots, int64_t count, br_dice *dice)
{
    const int64_t slot = br_roll_below(dice, count), other = slots[slot].other;
    return br_roll_unit(dice) < slots[slot].share ? slot : other;
}

static void cut_bands(br_row_sampler *sampler, int64_t rows)
{
    const br_tbe_indices_params *params = sampler->params;
    const int64_t hitters = params->heavy_hitters.count;
    const double growth = expm1(BAND_FALL / params->zipf_s);
    for (int64_t first = hitters; first < rows; sampler->band_count++) {
        const double reach = ((double)first + params->zipf_q) * growth;
        const bool is_last =
            sampler->band_count == MAX_BANDS - 1 || reach >= (double)(rows - first);
        const int64_t width = is_last ? rows - first : 1 + (int64_t)reach;
        sampler->bands[sampler->band_count] =
            (br_row_band){first, width, relative_weight(params, first + width - 1, first)};
        sampler->choices[hitters + sampler->band_count].share =
            (double)width * relative_weight(params, first, hitters);
        first += width;
    }
}

bitroof_status br_build_row_sampler(br_row_sampler *sampler, const br_tbe_indices_params *params,
                                    int64_t rows, br_error *error)
{
    const br_reals *hitters = &params->heavy_hitters;
    *sampler = (br_row_sampler){
        .params = params,
        .bands = malloc(MAX_BANDS * sizeof(br_row_band)),
        .choices = calloc((size_t)hitters->count + MAX_BANDS, sizeof(br_alias_slot))};
    if (!sampler->bands || !sampler->choices)
        return br_no_memory(error);
    for (int64_t i = 0; i < hitters->count; i++)
        sampler->choices[i].share = hitters->items[i];
    sampler->hitter_share = balance_slots(sampler->choices, hitters->count);
    cut_bands(sampler, rows);
    balance_slots(sampler->choices + hitters->count, sampler->band_count);
    return BITROOF_OK;
}

void br_free_row_sampler(br_row_sampler *sampler)
{
    free(sampler->bands);
    free(sampler->choices);
}

static int64_t sample_tail(const br_row_sampler *sampler, br_dice *dice)
{
    const br_alias_slot *slots = sampler->choices + sampler->params->heavy_hitters.count;
    for (;;) {
        const br_row_band *band = &sampler->bands[choose(slots, sampler->band_count, dice)];
        const int64_t row = band->first + br_roll_below(dice, band->rows);
        const double luck = br_roll_unit(dice);
        if (luck < band->kept || luck < relative_weight(sampler->params, row, band->first))
            return row;
    }
}

void br_sample_rows(const br_row_sampler *sampler, br_dice *dice, uint64_t *rows, int64_t count)
{
    const int64_t hitters = sampler->params->heavy_hitters.count;
    br_dice local = *dice; /* which the stores cannot alias */
    for (int64_t i = 0; i < count; i++) {
        const bool is_hitter = hitters && br_roll_unit(&local) < sampler->hitter_share;
        rows[i] = (uint64_t)(is_hitter ? choose(sampler->choices, hitters, &local)
                                       : sample_tail(sampler, &local));
    }
    *dice = local;
}
