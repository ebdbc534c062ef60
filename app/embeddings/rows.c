/* Rows are first drawn independently: a heavy hitter, or else row k of a tail, which weighs
 * (k + q)^-s. The tail is cut into bands, within which the weight barely falls. A draw picks a band
 * by Walker's alias method and a row in it evenly, and is rejected by as much as that row weighs
 * less than the band's first. This is exact for any q, s and number of rows.
 *
 * The draws are then ordered so that repeats cluster. For that, a draw is one word: its row in the
 * low bits, and above them the key that orders the stream. */
#include "embeddings/rows.h"

#include "embeddings/dice.h"

#define BAND_FALL 0.04      /* of the logarithm of the weight */
#define FRESH_KEY_SHARE 0.4 /* of a row's repeats; the others follow an earlier draw */
#define CLOSENESS 5.0       /* how much nearer they follow it than an even spread would put them */
#define KEY_LIMIT 4.0       /* a key passes it with a probability under 1e-12 */

enum { DIGIT_BITS = 11, DIGIT_VALUES = 1 << DIGIT_BITS, SORTED_KEY_BITS = 3 * DIGIT_BITS };

/* After this many bands, a row weighs under 2^-110 of the tail's first. One band takes the rest. */
enum { MAX_BANDS = 2048 };

typedef struct row_band {
    int64_t first, rows;
    double kept; /* the last row's weight over the first's */
} row_band;

typedef struct alias_slot {
    double share; /* of the slot that stays with its own item */
    int64_t other;
} alias_slot;

typedef struct zipf_tail {
    const br_tbe_indices_params *params;
    int64_t band_count;
    row_band bands[MAX_BANDS];
    alias_slot band_slots[MAX_BANDS];
} zipf_tail;

static double relative_weight(const br_tbe_indices_params *params, int64_t row, int64_t base)
{
    return exp(-params->zipf_s * log1p((double)(row - base) / ((double)base + params->zipf_q)));
}

static int64_t next_slot(const alias_slot *slots, int64_t count, int64_t from, bool is_full)
{
    while (from < count && (slots[from].share >= 1) != is_full)
        from++;
    return from;
}

/* Each slot's share starts as its item's weight. Returns their sum. */
static double balance_slots(alias_slot *slots, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += slots[i].share;
    for (int64_t i = 0; i < count; i++)
        slots[i] = (alias_slot){sum > 0 ? slots[i].share / sum * (double)count : 1, i};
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

static int64_t choose(const alias_slot *slots, int64_t count, br_dice *dice)
{
    const int64_t slot = br_roll_below(dice, count), other = slots[slot].other;
    return br_roll_unit(dice) < slots[slot].share ? slot : other;
}

static void cut_bands(zipf_tail *tail, const br_tbe_indices_params *params, int64_t rows)
{
    tail->params = params;
    const int64_t hitters = params->heavy_hitters.count;
    const double growth = expm1(BAND_FALL / params->zipf_s);
    for (int64_t first = hitters; first < rows; tail->band_count++) {
        const double reach = ((double)first + params->zipf_q) * growth;
        const bool is_last = tail->band_count == MAX_BANDS - 1 || reach >= (double)(rows - first);
        const int64_t width = is_last ? rows - first : 1 + (int64_t)reach;
        tail->bands[tail->band_count] =
            (row_band){first, width, relative_weight(params, first + width - 1, first)};
        tail->band_slots[tail->band_count].share =
            (double)width * relative_weight(params, first, hitters);
        first += width;
    }
    balance_slots(tail->band_slots, tail->band_count);
}

static int64_t sample_tail(const zipf_tail *tail, br_dice *dice)
{
    for (;;) {
        const row_band *band = &tail->bands[choose(tail->band_slots, tail->band_count, dice)];
        const int64_t row = band->first + br_roll_below(dice, band->rows);
        const double luck = br_roll_unit(dice);
        if (luck < band->kept || luck < relative_weight(tail->params, row, band->first))
            return row;
    }
}

static void sample_rows(const br_tbe_indices_params *params, int64_t rows, br_dice *dice,
                        uint64_t *draws, int64_t count)
{
    const int64_t hitters = params->heavy_hitters.count;
    g_autofree alias_slot *slots = g_new0(alias_slot, (size_t)hitters);
    for (int64_t i = 0; i < hitters; i++)
        slots[i].share = params->heavy_hitters.items[i];
    const double hitter_share = balance_slots(slots, hitters);
    g_autofree zipf_tail *tail = g_new0(zipf_tail, 1);
    cut_bands(tail, params, rows);
    br_dice local = *dice; /* which the stores cannot alias */
    for (int64_t i = 0; i < count; i++) {
        const bool is_hitter = hitters && br_roll_unit(&local) < hitter_share;
        draws[i] =
            (uint64_t)(is_hitter ? choose(slots, hitters, &local) : sample_tail(tail, &local));
    }
    *dice = local;
}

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

void br_draw_rows(const br_tbe_indices_params *params, int64_t rows, uint64_t key,
                  const br_ids *out)
{
    const br_ids ids = *out;
    if (ids.count == 0)
        return;
    g_autofree uint64_t *scratch = g_malloc_n((size_t)ids.count, BR_SCRATCH_BYTES_PER_DRAW);
    stream self = {scratch, scratch + ids.count, ids.count,
                   .row_bits = 64 - __builtin_clzll((uint64_t)(rows - 1) | 1)};
    br_dice dice = {key, 0};
    sample_rows(params, rows, &dice, self.draws, ids.count);
    cluster_repeats(&self, &dice);
    for (int64_t i = 0; i < ids.count; i++)
        br_set_id(&ids, i, (int64_t)(self.draws[i] & ((UINT64_C(1) << self.row_bits) - 1)));
}
