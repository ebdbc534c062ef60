/* What follows a GEMM's sum: y = (sum * x's late scale) * w's + bias. */
#ifndef BR_CUDA_KERNELS_EPILOGUE_CUH
#define BR_CUDA_KERNELS_EPILOGUE_CUH

#include "cuda/kernels/matrix.cuh"

struct LateScales {
    const float *data;
    int step; /* 1 for a scale per row, 0 for one in all */

    LateScales(const br_operand &operand)
        : data(operand.values.cols ? br_late_scales(&operand) : nullptr),
          step(br_has_row_scales(&operand))
    {
    }

    __device__ float of(int64_t row) const
    {
        return data ? data[row * step] : 1.0f;
    }
};

struct Epilogue {
    LateScales x, w;
    Matrix bias, y;

    Epilogue(const br_product &product)
        : x(product.x), w(product.w), bias(product.bias), y(product.y)
    {
    }

    __device__ float result(int64_t row, int64_t col, float sum) const
    {
        const float scaled = sum * x.of(row) * w.of(col);
        return bias.data ? scaled + bias.get(0, col) : scaled;
    }
};

#endif
