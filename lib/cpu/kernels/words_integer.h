/* Words of four int8 values where the CPU has a dot product for them, and otherwise of two, widened
 * to 16 bits. x86's older product of bytes is no option, because it saturates. words.h lists what
 * this defines. */
#ifndef BR_CPU_KERNELS_WORDS_INTEGER_H
#define BR_CPU_KERNELS_WORDS_INTEGER_H

#include "cpu/kernels/decode.h"

/* Of the type that the instructions have, or GCC keeps each sum in two registers. It may wrap
 * around on its way to a result that fits, so add it as unsigned. */
typedef vi32 vsum;
enum { SUMS_ARE_INTEGERS = 1 };

#ifdef BR_WORDS_INT8

#define WORD_INSTRUCTION "int8 dot product"
#define W_FLIP (DOT_BYTES_IS_UNSIGNED ? 0x80808080u : 0u)
enum { VALUES_PER_WORD = 4 };

BR_INLINE vsum multiply_add_words(vu32 w, vu32 x, vsum sum)
{
    return dot_bytes(w, x, sum);
}

BR_INLINE void load_words(element kind, const br_minifloat *format, const uint8_t *from,
                          vu32 *words)
{
    (void)kind, (void)format;
    words[0] = (vu32)load_vector(from) ^ W_FLIP;
}

#else

#define WORD_INSTRUCTION "int16 multiply-add"
#define W_FLIP 0u
enum { VALUES_PER_WORD = 2 };

BR_INLINE vsum multiply_add_words(vu32 w, vu32 x, vsum sum)
{
    return (vsum)((vu32)sum + (vu32)multiply_add_halves((vi16)w, (vi16)x));
}

BR_INLINE void load_words(element kind, const br_minifloat *format, const uint8_t *from,
                          vu32 *words)
{
    (void)kind, (void)format;
    words[0] = (vu32)widen_i8_to_i16(load_bytes(from, VECTOR_BYTES / 2));
    words[1] = (vu32)widen_i8_to_i16(load_bytes(from + VECTOR_BYTES / 2, VECTOR_BYTES / 2));
}

#endif

BR_INLINE bool word_holds(element kind)
{
    return kind == INT8;
}

#endif
