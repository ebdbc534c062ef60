#include "embeddings/tally.h"

#include <inttypes.h>

enum { FIRST_CAPACITY = 64, LOOKAHEAD = 16 };

/* Each capacity has a hash of its own. With one hash, pouring would add values in the order of
 * their slots, and pile them up. */
static int64_t first_slot(const br_tally *tally, int64_t value)
{
    const uint64_t mask = (uint64_t)tally->capacity - 1;
    return (int64_t)(br_random_bits(mask << 32, (uint64_t)value) & mask);
}

/* Slots are scattered through memory, so the long loops prefetch them. */
static const br_count *likely_slot(const br_tally *tally, int64_t value)
{
    return tally->slots ? &tally->slots[first_slot(tally, value)] : NULL;
}

static br_count *find_slot(const br_tally *tally, int64_t value)
{
    int64_t slot = first_slot(tally, value);
    while (tally->slots[slot].count && tally->slots[slot].value != value)
        slot = (slot + 1) & (tally->capacity - 1);
    return &tally->slots[slot];
}

static bitroof_status grow(br_tally *tally, br_error *error)
{
    br_tally grown = *tally;
    grown.capacity = br_max(2 * tally->capacity, FIRST_CAPACITY);
    const int64_t bytes = grown.capacity * (int64_t)sizeof *grown.slots;
    if (bytes >= 64 * BR_MIB && bytes > br_host_available_bytes())
        return br_fail(error, BITROOF_OUT_OF_MEMORY,
                       "there is not enough memory to count over %" PRId64
                       " distinct rows; use --tables or --max-rows",
                       tally->distinct);
    grown.slots = g_new0(br_count, (size_t)grown.capacity);
    for (int64_t i = 0; i < tally->capacity; i++)
        if (tally->slots[i].count)
            *find_slot(&grown, tally->slots[i].value) = tally->slots[i];
    g_free(tally->slots);
    *tally = grown;
    return BITROOF_OK;
}

bitroof_status br_add_to_tally(br_tally *tally, int64_t value, int64_t count, br_error *error)
{
    if (4 * tally->distinct >= 3 * tally->capacity)
        BR_TRY(grow(tally, error));
    br_count *slot = find_slot(tally, value);
    tally->distinct += slot->count == 0;
    tally->total += count;
    *slot = (br_count){value, slot->count + count};
    return BITROOF_OK;
}

bitroof_status br_tally_rows(br_tally *tally, const br_ids *indices, br_error *error)
{
    for (int64_t i = 0; i < indices->count; i++) {
        if (i + LOOKAHEAD < indices->count)
            __builtin_prefetch(likely_slot(tally, br_id_at(indices, i + LOOKAHEAD)));
        if (br_id_at(indices, i) >= 0)
            BR_TRY(br_add_to_tally(tally, br_id_at(indices, i), 1, error));
    }
    return BITROOF_OK;
}

bitroof_status br_pour_tally(br_tally *from, br_tally *to, br_error *error)
{
    if (from->distinct > to->distinct) {
        const br_tally smaller = *to;
        *to = *from;
        *from = smaller;
    }
    for (int64_t i = 0; i < from->capacity; i++) {
        if (i + LOOKAHEAD < from->capacity)
            __builtin_prefetch(likely_slot(to, from->slots[i + LOOKAHEAD].value));
        if (from->slots[i].count)
            BR_TRY(br_add_to_tally(to, from->slots[i].value, from->slots[i].count, error));
    }
    return BITROOF_OK;
}

void br_free_tally(br_tally *tally)
{
    g_free(tally->slots);
    *tally = (br_tally){0};
}
