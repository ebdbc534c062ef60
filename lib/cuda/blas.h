/* cuBLASLt. It is half a gigabyte, so it is opened at the first GEMM, and nothing else needs it. */
#ifndef BR_CUDA_BLAS_H
#define BR_CUDA_BLAS_H

#include "core/backend.h"

/* The compute capabilities that have each: Hopper alone has scales by row and by 128. */
enum { BR_FP8_CAPABILITY = 89, BR_HOPPER_CAPABILITY = 90, BR_MICROSCALE_CAPABILITY = 100 };

typedef enum br_blas_scaling {
    BR_BLAS_BY_TENSOR,
    BR_BLAS_BY_ROW,     /* both operands, or neither */
    BR_BLAS_BY_1X128,   /* column-major */
    BR_BLAS_BY_128X128, /* row-major, in rows of a multiple of 4. Not both operands */
    BR_BLAS_MX,         /* swizzled, as is the next */
    BR_BLAS_NVFP4
} br_blas_scaling;

/* Its rows do not overlap and are contiguous. In a wide format its columns may be so instead. */
typedef struct br_blas_operand {
    br_view values;
    const void *scales; /* fp8 and fp4 only; NULL means 1 */
    br_blas_scaling scaling;
} br_blas_operand;

/* y = alpha * x * transpose(w) + bias. For int8 operands y is called fp32, but holds int32_t. */
typedef struct br_blas_call {
    br_blas_operand x, w;
    br_view y;
    const void *bias;   /* may be NULL */
    const float *alpha; /* NULL means 1. Otherwise it is on the device, and a zero follows it */
    bool fast_accum;
} br_blas_call;

/* BITROOF_UNSUPPORTED, with nothing queued, if cuBLASLt has no kernel for the call. */
bitroof_status br_blas_multiply(bitroof_context *context, const br_blas_call *call);

struct br_blas;
void br_close_blas(struct br_blas *blas);

#endif
