/* Streams of random numbers, each named by a key. */
#ifndef BR_EMBEDDINGS_DICE_H
#define BR_EMBEDDINGS_DICE_H

#include "private.h"

#include <math.h>

typedef struct br_dice {
    uint64_t key, counter;
} br_dice;

/* One of the seed's independent streams. */
static inline br_dice br_dice_for(uint64_t seed, uint64_t stream)
{
    return (br_dice){br_random_bits(~seed, stream), 0};
}

static inline uint64_t br_roll_bits(br_dice *dice)
{
    return br_random_bits(dice->key, dice->counter++);
}

/* Strictly between 0 and 1. */
static inline double br_roll_unit(br_dice *dice)
{
    return ((double)(int64_t)(br_roll_bits(dice) >> 12) + 0.5) * 0x1p-52;
}

/* From 0 to count - 1. */
static inline int64_t br_roll_below(br_dice *dice, int64_t count)
{
    return (int64_t)((unsigned __int128)br_roll_bits(dice) * (uint64_t)count >> 64);
}

static inline double br_roll_normal(br_dice *dice)
{
    const double radius = sqrt(-2 * log(br_roll_unit(dice)));
    return radius * cos(2 * M_PI * br_roll_unit(dice));
}

/* Asked of `left` items in turn, it picks `*wanted` of them, and any such set is as likely. */
static inline bool br_roll_pick(br_dice *dice, int64_t left, int64_t *wanted)
{
    const bool picked = br_roll_below(dice, left) < *wanted;
    *wanted -= picked;
    return picked;
}

#endif
