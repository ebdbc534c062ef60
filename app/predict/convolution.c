#include "predict/convolution.h"

#include <inttypes.h>

const char *const br_spatial_axis_names[BR_SPATIAL_AXES] = {"D", "H", "W"};

/* As for a size that is typed. */
#define MAX_GEMM_SIZE (INT64_C(1) << 40)

br_shape br_implicit_gemm(const br_convolution *convolution, br_shape sizes)
{
    for (int axis = BR_SPATIAL_AXES - convolution->axes; axis < BR_SPATIAL_AXES; axis++) {
        const int64_t travel =
            convolution->extent[axis] + 2 * convolution->padding - convolution->kernel_size;
        sizes.m = br_size_product(sizes.m, travel / convolution->stride + 1);
        sizes.k = br_size_product(sizes.k, convolution->kernel_size);
    }
    return sizes;
}

int64_t br_convolution_elements(const br_convolution *convolution, br_shape sizes)
{
    for (int axis = BR_SPATIAL_AXES - convolution->axes; axis < BR_SPATIAL_AXES; axis++)
        sizes.m = br_size_product(sizes.m, convolution->extent[axis]);
    return br_size_product(sizes.m, sizes.k);
}

bitroof_status br_check_convolution(const br_convolution *convolution, br_shape sizes,
                                    br_error *error)
{
    for (int axis = BR_SPATIAL_AXES - convolution->axes; axis < BR_SPATIAL_AXES; axis++) {
        const int64_t padded = convolution->extent[axis] + 2 * convolution->padding;
        if (convolution->kernel_size > padded)
            return br_invalid(
                error, "--kernel-size is %" PRId64 ", but --%s with its padding is only %" PRId64,
                convolution->kernel_size, br_spatial_axis_names[axis], padded);
    }
    const br_shape gemm = br_implicit_gemm(convolution, sizes);
    if (br_max(br_max(gemm.m, gemm.k), br_convolution_elements(convolution, sizes)) > MAX_GEMM_SIZE)
        return br_invalid(error,
                          "the convolution's input, or a size of its implicit GEMM, is above 2^40");
    return BITROOF_OK;
}
