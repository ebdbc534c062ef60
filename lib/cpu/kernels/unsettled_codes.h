/* The codes of fused rows, for a loop that only sums them. Masking a code where it lies is cheaper
 * than moving it, but leaves it a power of two too large, and perhaps in another lane. Settling a
 * sum of such vectors puts both right. */
#ifndef BR_CPU_KERNELS_UNSETTLED_CODES_H
#define BR_CPU_KERNELS_UNSETTLED_CODES_H

#include "cpu/kernels/fused.h"
#include "cpu/kernels/lanes.h"

typedef uint64_t vu64 __attribute__((vector_size(VECTOR_BYTES)));

/* With eight lanes, the last nibble would hold the sign bit, and AVX2 converts only signed lanes.
 */
BR_INLINE bool masks_in_place(int bits)
{
    return bits == 2 || (bits == 4 && LANES != 8);
}

/* The codes of one vector fill one or two words, which are repeated across the lanes. */
BR_INLINE uint32_t code_words(int bits)
{
    return bits * LANES > 32 ? 2 : 1;
}

BR_INLINE vu32 code_shifts(int bits)
{
    return lane_numbers() / code_words(bits) * (uint32_t)bits;
}

BR_INLINE vf32 load_unsettled_codes(int bits, const uint8_t *from)
{
    if (!masks_in_place(bits))
        return load_codes(bits, from, LANES * bits / 8);
    uint64_t words = 0;
    memcpy(&words, from, (size_t)(LANES * bits / 8));
    const vu32 all = code_words(bits) == 2 ? (vu32)((vu64){0} + words) : splat_u32((uint32_t)words);
    const vu32 codes = all & splat_u32((1u << bits) - 1) << code_shifts(bits);
    return bits * LANES < 32 ? __builtin_convertvector((vi32)codes, vf32)
                             : __builtin_convertvector(codes, vf32);
}

BR_INLINE vf32 settle_codes(int bits, vf32 sums)
{
    if (!masks_in_place(bits))
        return sums;
    const uint32_t per_word = LANES / code_words(bits);
    const vf32 shifted_back = sums * (vf32)((127 - code_shifts(bits)) << 23);
    return (vf32)permute((vu32)shifted_back,
                         lane_numbers() % per_word * code_words(bits) + lane_numbers() / per_word);
}

/* Eight lanes can still mask nibbles in place, given a whole vector of them. Plane i is nibble i of
 * each lane, and only the last plane has to be moved. */
BR_INLINE bool sums_in_planes(int bits)
{
    return bits == 4 && LANES == 8;
}

/* Hides the masks from GCC, which would build each anew for every row. */
BR_INLINE void make_plane_masks(vu32 masks[7])
{
    for (int i = 0; i < 7; i++)
        masks[i] = splat_u32(0xFu << 4 * i);
    __asm__("" : "+m"(*(vu32(*)[7])masks));
}

BR_INLINE void add_planes(vu8 codes, const vu32 masks[7], vf32 factor, vf32 sums[8])
{
    BR_UNROLL
    for (int i = 0; i < 8; i++) {
        const vu32 plane = i < 7 ? (vu32)codes & masks[i] : (vu32)codes >> 28;
        sums[i] = multiply_add(factor, __builtin_convertvector((vi32)plane, vf32), sums[i]);
    }
}

BR_INLINE void settle_planes(vf32 sums[8])
{
    vu32 planes[LANES];
    BR_UNROLL
    for (int i = 0; i < LANES; i++)
        planes[i] = (vu32)(sums[i % 8] * br_power_of_two(i < 7 ? -4 * i : 0));
    transpose(planes);
    BR_UNROLL
    for (int i = 0; i < 8; i++)
        sums[i] = (vf32)planes[i % LANES];
}

#endif
