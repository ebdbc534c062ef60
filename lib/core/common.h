/* Small integer helpers, for C and CUDA alike. */
#ifndef BR_CORE_COMMON_H
#define BR_CORE_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define BR_SHARED static inline __host__ __device__
#else
#define BR_SHARED static inline
#endif

#define BR_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define BR_KIB INT64_C(1024)
#define BR_MIB (1024 * BR_KIB)
#define BR_GIB (1024 * BR_MIB)

enum { BR_CACHE_LINE_BYTES = 64 };

BR_SHARED int64_t br_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

BR_SHARED int64_t br_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* For a >= 0 and b > 0. Cannot overflow. */
BR_SHARED int64_t br_ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

BR_SHARED int64_t br_round_up(int64_t a, int64_t multiple)
{
    return br_ceil_div(a, multiple) * multiple;
}

/* Sizes saturate at INT64_MAX, which every later comparison with a limit then refuses. */
static inline int64_t br_size_product(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

static inline int64_t br_size_sum(int64_t a, int64_t b)
{
    return a > INT64_MAX - b ? INT64_MAX : a + b;
}

#endif
