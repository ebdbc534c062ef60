/* What the processor can do, found at run time. */
#ifndef BR_CPU_DETECT_H
#define BR_CPU_DETECT_H

#include <stddef.h>

typedef enum br_cpu_feature {
    BR_CPU_AVX2 = 1 << 0,   /* with FMA and F16C */
    BR_CPU_AVX512 = 1 << 1, /* F, BW, DQ and VL */
    BR_CPU_AVX512_BF16 = 1 << 2,
    BR_CPU_AVX512_VBMI = 1 << 3,
    BR_CPU_AVX512_VNNI = 1 << 4,
    BR_CPU_NEON = 1 << 5,
    BR_CPU_NEON_DOT = 1 << 6,
    BR_CPU_FAST_SUBNORMALS = 1 << 7, /* a subnormal operand costs a multiplication nothing extra */
    BR_CPU_DEEP_L1_QUEUE = 1 << 8,   /* L1 can wait for as many lines at once as L2 */
    BR_CPU_HABITS =
        BR_CPU_FAST_SUBNORMALS | BR_CPU_DEEP_L1_QUEUE /* no instructions, so no cap hides them */
} br_cpu_feature;

/* A mask of br_cpu_feature. */
unsigned br_cpu_features(void);

void br_cpu_name(char *name, size_t size);

#endif
