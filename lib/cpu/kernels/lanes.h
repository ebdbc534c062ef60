/* Moving data across lanes. Everything here is rounds of unzip, which sends the even lanes of two
 * vectors to one vector and the odd lanes to another. */
#ifndef BR_CPU_KERNELS_LANES_H
#define BR_CPU_KERNELS_LANES_H

#include "cpu/simd/simd.h"

BR_INLINE void transpose(vu32 vectors[LANES])
{
    BR_UNROLL
    for (int round = 0; round < LANE_BITS; round++) {
        vu32 next[LANES];
        BR_UNROLL
        for (int64_t i = 0; i < LANES / 2; i++)
            unzip(vectors[2 * i], vectors[2 * i + 1], round, &next[i], &next[LANES / 2 + i]);
        BR_UNROLL
        for (int i = 0; i < LANES; i++)
            vectors[i] = next[i];
    }
}

/* `mask` is the result of a comparison, whose set lanes are NaNs as floats. */
BR_INLINE bool any_set(vi32 mask)
{
    return any_nan((const vf32[4]){(vf32)mask, (vf32)mask, (vf32)mask, (vf32)mask});
}

BR_INLINE float sum_of_lanes(vf32 values)
{
    BR_UNROLL
    for (uint32_t distance = LANES / 2; distance > 0; distance /= 2)
        values += (vf32)permute((vu32)values, lane_numbers() ^ distance);
    return values[0];
}

typedef enum reduction {
    SUM_F32,
    SUM_U32,
    MAX_I32,
    MAX_U32,
    MIN_U32,
    MAX_I16,
    MAX_U16,
    MIN_U16
} reduction;

BR_INLINE vu32 combine(reduction how, vu32 a, vu32 b)
{
    switch (how) {
    case SUM_F32: return (vu32)((vf32)a + (vf32)b);
    case SUM_U32: return a + b;
    case MAX_I32: return (vu32)max_i32((vi32)a, (vi32)b);
    case MAX_U32: return max_u32(a, b);
    case MAX_U16: return (vu32)max_u16((vu16)a, (vu16)b);
    case MAX_I16: return (vu32)max_i16((vi16)a, (vi16)b);
    case MIN_U16: return (vu32)min_u16((vu16)a, (vu16)b);
    default: return min_u32(a, b);
    }
}

/* Lane i of the result is the reduction of vectors[i]. Reducing LANES vectors together takes two
 * shuffles for each, where one alone takes LANE_BITS. Overwrites the vectors. */
BR_INLINE vu32 reduce_each(reduction how, vu32 vectors[LANES])
{
    BR_UNROLL
    for (int round = 0; round < LANE_BITS; round++) {
        BR_UNROLL
        for (int64_t i = 0; i < LANES / 2; i++) {
            vu32 even, odd;
            if (i < LANES >> (round + 1)) {
                unzip(vectors[2 * i], vectors[2 * i + 1], round, &even, &odd);
                vectors[i] = combine(how, even, odd);
            }
        }
    }
    return vectors[0];
}

#endif
