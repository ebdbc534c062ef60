/* Growing and ordering arrays on the host. */
#ifndef BR_CORE_ARRAY_H
#define BR_CORE_ARRAY_H

#include "core/common.h"

#include <stdlib.h>

/* The items with room for one more, or NULL without memory, which leaves them as they were. */
static inline void *br_with_room(void *items, int64_t count, int64_t *capacity, size_t item_bytes)
{
    if (count < *capacity)
        return items;
    const int64_t doubled = br_max(2 * count, 16);
    void *grown = reallocarray(items, (size_t)doubled, item_bytes);
    if (grown)
        *capacity = doubled;
    return grown;
}

/* As qsort's comparisons answer. */
static inline int br_order_of(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

#endif
