/* A convolution, as the implicit GEMM that torchao's roofline takes it for. */
#ifndef BR_PREDICT_CONVOLUTION_H
#define BR_PREDICT_CONVOLUTION_H

#include "catalog/shape.h"

enum { BR_SPATIAL_AXES = 3 };
extern const char *const br_spatial_axis_names[BR_SPATIAL_AXES];

typedef struct br_convolution {
    int axes;                        /* 2 or 3; 0 for a linear layer */
    int64_t extent[BR_SPATIAL_AXES]; /* of the input: D, H and W. D is 0 with two axes */
    int64_t kernel_size, stride, padding;
} br_convolution;

/* `sizes` are the batch, the input channels and the output channels. */
bitroof_status br_check_convolution(const br_convolution *convolution, br_shape sizes,
                                    br_error *error);
br_shape br_implicit_gemm(const br_convolution *convolution, br_shape sizes);

/* Of the input as it is stored and cast. */
int64_t br_convolution_elements(const br_convolution *convolution, br_shape sizes);

#endif
