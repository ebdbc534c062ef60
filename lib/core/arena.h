/* Hands out one block of memory in pieces. With NULL memory it only adds up their bytes. */
#ifndef BR_CORE_ARENA_H
#define BR_CORE_ARENA_H

#include "core/common.h"

enum { BR_PIECE_ALIGNMENT = 256 }; /* as cuBLASLt likes its arrays */

typedef struct br_arena {
    uint8_t *memory;
    int64_t bytes;
} br_arena;

static inline void *br_take(br_arena *arena, int64_t bytes)
{
    void *start = arena->memory ? arena->memory + arena->bytes : NULL;
    arena->bytes = br_size_sum(
        arena->bytes, br_size_product(br_ceil_div(bytes, BR_PIECE_ALIGNMENT), BR_PIECE_ALIGNMENT));
    return start;
}

static inline void *br_take_unless_empty(br_arena *arena, int64_t bytes)
{
    return bytes ? br_take(arena, bytes) : NULL;
}

#endif
