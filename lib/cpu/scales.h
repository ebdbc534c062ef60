/* Moves a rectangle of a grid of scales to or from a dense fp32 array. */
#ifndef BR_CPU_SCALES_H
#define BR_CPU_SCALES_H

#include "cpu/kernels.h"

typedef struct br_scale_part {
    const br_view *grid;
    bool swizzled;
    int64_t row, col, rows, cols;
} br_scale_part;

/* Multiplies each by the factor. */
void br_load_scales(const br_kernels *kernels, const br_scale_part *part, float factor,
                    float *dense);

void br_store_scales(const br_kernels *kernels, const br_scale_part *part, float *dense);

#endif
