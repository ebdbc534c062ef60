/* Magnitudes are compared as integers. That orders them as floats, puts NaN above infinity, and
 * lets 16-bit inputs stay narrow until the end. */
#ifndef BR_CPU_KERNELS_MAGNITUDES_H
#define BR_CPU_KERNELS_MAGNITUDES_H

#include "cpu/kernels/decode.h"

BR_INLINE vu32 magnitudes(element kind, vu8 raw)
{
    return (vu32)raw & (kind == FP32 ? BR_FP32_MAGNITUDE : 0x7FFF7FFFu);
}

BR_INLINE vu32 larger(element kind, vu32 a, vu32 b)
{
    return kind == FP32 ? max_u32(a, b) : (vu32)max_u16((vu16)a, (vu16)b);
}

/* The largest in each 32-bit lane, as fp32. */
BR_INLINE vf32 widen_magnitudes(element kind, vu32 narrow)
{
    if (kind == FP32)
        return (vf32)narrow;
    const vu32 largest = max_u32(narrow >> 16, narrow & 0xFFFF);
    return kind == BF16 ? (vf32)(largest << 16) : widen_fp16(pack_u16(largest, largest));
}

#endif
