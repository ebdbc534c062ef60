/* Vector types of LANES 32-bit lanes. The compiler gives them C's operators; a comparison yields
 * all ones in each lane where it holds, and a cast keeps the bits. */
#ifndef BR_CPU_SIMD_TYPES_H
#define BR_CPU_SIMD_TYPES_H

#include "core/common.h"

#include <string.h>

/* Kernels are templates: callers pass constants, and inlining and unrolling fold them. */
#ifndef BR_INLINE
#define BR_INLINE static inline __attribute__((always_inline))
#define BR_UNROLL _Pragma("GCC unroll 24")
#endif

enum { VECTOR_BYTES = 4 * LANES };

typedef float vf32 __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vi32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vu32 __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t vi16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vu16 __attribute__((vector_size(VECTOR_BYTES)));
typedef int8_t vi8 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t vu8 __attribute__((vector_size(VECTOR_BYTES)));

BR_INLINE vu8 load_vector(const void *from)
{
    vu8 vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

BR_INLINE void store_vector(void *to, vu8 vector)
{
    memcpy(to, &vector, sizeof vector);
}

/* The first count % 8 bytes. */
BR_INLINE void store_word_in_pieces(uint8_t *to, uint64_t word, int64_t count)
{
    BR_UNROLL
    for (int piece = 4; piece > 0; piece /= 2) {
        if (count & piece) {
            memcpy(to, &word, (size_t)piece);
            to += piece;
            word >>= 8 * piece;
        }
    }
}

BR_INLINE vu32 lane_numbers(void)
{
    static const uint32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (vu32)load_vector(numbers);
}

BR_INLINE vu32 splat_u32(uint32_t value)
{
    return (vu32){0} + value;
}

BR_INLINE vu8 splat_u8(uint32_t value)
{
    return (vu8){0} + (uint8_t)value;
}

/* Subtracting zero, unlike adding it, changes no value, so the compiler drops it. */
BR_INLINE vf32 splat_f32(float value)
{
    return value - (vf32){0};
}

BR_INLINE vi32 is_nan(vf32 values)
{
    return values != values; /* NOLINT(misc-redundant-expression) */
}

/* `mask` is the result of a comparison. */
BR_INLINE vu32 select_u32(vi32 mask, vu32 if_true, vu32 if_false)
{
    return ((vu32)mask & if_true) | (~(vu32)mask & if_false);
}

#endif
