/* Random bits that can be computed in any order. */
#ifndef BR_CORE_RANDOM_BITS_H
#define BR_CORE_RANDOM_BITS_H

#include "core/common.h"

/* The finalizer of Steele, Lea and Flood's SplitMix64, applied to a counter. */
BR_SHARED uint64_t br_random_bits(uint64_t key, uint64_t counter)
{
    uint64_t bits = key + (counter + 1) * UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    return bits ^ bits >> 31;
}

#endif
