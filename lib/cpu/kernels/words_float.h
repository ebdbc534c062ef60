/* Words of one fp32 value, or of two bf16 values. words.h lists what this defines. */
#ifndef BR_CPU_KERNELS_WORDS_FLOAT_H
#define BR_CPU_KERNELS_WORDS_FLOAT_H

#include "cpu/kernels/decode.h"

typedef vf32 vsum;
enum { SUMS_ARE_INTEGERS = 0 };
#define W_FLIP 0u

#ifdef BR_SIMD_BF16

#define WORD_INSTRUCTION "bf16 dot product"
enum { VALUES_PER_WORD = 2 };

BR_INLINE vsum multiply_add_words(vu32 w, vu32 x, vsum sum)
{
    return dot_bf16(x, w, sum);
}

BR_INLINE void words_of_values(const vf32 values[4], vu32 words[2])
{
    words[0] = high_halves(values[0], values[1]);
    words[1] = high_halves(values[2], values[3]);
}

#else

#define WORD_INSTRUCTION "fp32 FMA"
enum { VALUES_PER_WORD = 1 };

BR_INLINE vsum multiply_add_words(vu32 w, vu32 x, vsum sum)
{
    return multiply_add((vf32)w, (vf32)x, sum);
}

BR_INLINE void words_of_values(const vf32 values[4], vu32 words[4])
{
    BR_UNROLL
    for (int i = 0; i < 4; i++)
        words[i] = (vu32)values[i];
}

#endif

BR_INLINE bool word_holds(element kind)
{
    return VALUES_PER_WORD == 1 || (kind != FP32 && kind != FP16);
}

BR_INLINE void load_words(element kind, const br_minifloat *format, const uint8_t *from,
                          vu32 *words)
{
#ifdef BR_SIMD_BF16
    if (kind == BF16) {
        words[0] = (vu32)load_vector(from);
        words[1] = (vu32)load_vector(from + VECTOR_BYTES);
        return;
    }
    if (kind == E4M3FN) {
        widen_e4m3_to_bf16(load_vector(from), words);
        return;
    }
#endif
    vf32 values[4];
    load_step(kind, format, from, values);
    words_of_values(values, words);
}

#endif
