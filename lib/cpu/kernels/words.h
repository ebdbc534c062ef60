/* The words that this build's GEMM multiplies. Each kind defines:
 *
 *   VALUES_PER_WORD, WORD_INSTRUCTION
 *   vsum                   a vector of sums, and SUMS_ARE_INTEGERS
 *   word_holds             whether a format can be decoded to these words
 *   multiply_add_words     sum + w * x, over all values of each word
 *   W_FLIP                 see add_excess
 *   load_words             one step of a format, by the fastest way
 */
#ifndef BR_CPU_KERNELS_WORDS_H
#define BR_CPU_KERNELS_WORDS_H

#include "cpu/kernels/decode.h"

#if defined(BR_WORDS_INT8) || defined(BR_WORDS_INT16)
#define BR_INTEGER_WORDS
#include "cpu/kernels/words_integer.h"
#else
#include "cpu/kernels/words_float.h"
#endif

enum { STEP_VECTORS = 4 / VALUES_PER_WORD, STEP_WORDS = STEP / VALUES_PER_WORD };

#define SUM_WORDS (SUMS_ARE_INTEGERS ? SUM_U32 : SUM_F32)

/* Three quarters of the registers hold sums. */
enum { TILE_SUMS = REGISTERS * 3 / 4 };

/* Where an instruction takes unsigned weights, load_words adds 128 to each by flipping W_FLIP.
 * Words of x are flipped back, and each sum starts from minus the excess that this returns for
 * them. */
BR_INLINE vsum add_excess(vu32 x, vsum excess)
{
    return W_FLIP ? multiply_add_words(splat_u32(W_FLIP), x, excess) : excess;
}

/* The end of a row, followed by zeros, so that it can be read as a whole step. */
typedef struct padded_step {
    vu8 vectors[4];
} padded_step;

BR_INLINE const uint8_t *pad_step(element kind, const uint8_t *from, int64_t count,
                                  padded_step *padded)
{
    const int64_t bytes = bytes_of(kind, count);
    BR_UNROLL
    for (int64_t i = 0; i < br_ceil_div(bytes_of(kind, STEP), VECTOR_BYTES); i++) {
        const int64_t left = br_min(bytes - i * VECTOR_BYTES, VECTOR_BYTES);
        padded->vectors[i] = left == VECTOR_BYTES ? load_vector(from + i * VECTOR_BYTES)
                             : left > 0           ? load_bytes(from + i * VECTOR_BYTES, left)
                                                  : (vu8){0};
    }
    return (const uint8_t *)padded->vectors;
}

#endif
