/* The vector primitives of the instruction set that this file is being compiled for. Each header
 * defines LANES, LANE_BITS (its logarithm), REGISTERS, the types of types.h, and:
 *
 *   load_bytes, store_bytes   the first n bytes of a vector; a load fills the rest with zeros
 *   stream_bytes              a store that bypasses the cache. Address and n are multiples of 16
 *   finish_streaming          orders those stores before later ones
 *   multiply_add              a * b + c, rounded once
 *   square_root               correctly rounded
 *   min_keeping_nan           min(limit, value), or value if that is NaN
 *   max_i32, max_u32, max_i16, max_u16, max_u8, min_u32, min_u16, min_u8
 *   round_to_i32              to nearest even. NaN gives 0 or INT32_MIN; too large is unspecified
 *   widen_i8, widen_u8, widen_u16   the first LANES elements
 *   spread_nibbles            the same for nibbles, the low one first. Other bits are unspecified
 *   decode_e2m1               the value of the low four bits of each lane
 *   widen_fp16, narrow_fp16   between fp32 and fp16 in the first half of a vector
 *   widen_e5m2                a whole vector of codes to four of values
 *   widen_e4m3_over_256       the same for e4m3fn, and each value is 256 times too small
 *   pack_u16                  two vectors of values below 2^16 into one
 *   narrow_to_i16, narrow_to_u8, narrow_to_i8   two vectors into one, saturating, in any order
 *   order_narrowed_bytes      puts right the order of four vectors that were narrowed twice
 *   multiply_add_halves       a * b in signed 16-bit lanes, with each pair summed in 32 bits
 *   multiply_add_bytes        the same from bytes to 16 bits. a is from 0 to 127, and b is signed
 *   dot_bytes                 with BR_WORDS_INT8: sum + four products. DOT_BYTES_IS_UNSIGNED is
 *                             about a
 *   widen_i8_to_i16           the first half of a vector
 *   permute                   lane i of the result is the lane that sources[i] names
 *   look_up_bytes             indices below 16 into a table from repeat_16_bytes
 *   any_nan                   among four vectors
 *   pack_nibbles              bytes below 16 into the first half of a vector, two to a byte
 *   even_bytes_times_16       as signed 16-bit lanes
 *   deinterleave              the even lanes of two vectors, and their odd lanes
 *   unzip                     the same up to an order that LANE_BITS rounds of it put right
 */
#ifndef BR_CPU_SIMD_SIMD_H
#define BR_CPU_SIMD_SIMD_H

#if defined(BR_SIMD_BF16)
#include "cpu/simd/avx512_bf16.h"
#elif defined(BR_SIMD_AVX512)
#include "cpu/simd/avx512.h"
#elif defined(BR_SIMD_AVX2)
#include "cpu/simd/avx2.h"
#elif defined(BR_SIMD_NEON)
#include "cpu/simd/neon.h"
#else
#error "the build must name an instruction set"
#endif

/* Gives a function of the kernel sources a different name in each build: name_avx2 and so on. */
#define BR_PASTE(name, build) name##_##build
#define BR_EXPAND_AND_PASTE(name, build) BR_PASTE(name, build)
#define BR_PER_BUILD(name) BR_EXPAND_AND_PASTE(name, BR_BUILD)

#endif
