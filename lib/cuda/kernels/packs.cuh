/* Moving packs. Aligned views of the common formats use wide accesses. ANY takes every other case,
 * one element at a time, through the scalar codecs. */
#ifndef BR_CUDA_KERNELS_PACKS_CUH
#define BR_CUDA_KERNELS_PACKS_CUH

#include "cuda/kernels/codecs.cuh"

/* Where a pack starts, and how many elements its row or block has from there on. */
template <class Index = int> struct Place {
    Index row, col, count;

    __device__ bool exists() const
    {
        return count > 0;
    }
};

template <Kind kind, class Index>
__device__ uint8_t *address_of(const Matrix &matrix, Index row, Index col)
{
    uint8_t *start = matrix.data + row * matrix.row_stride_bytes;
    if constexpr (kind == ANY)
        return matrix.data +
               ((row * matrix.row_stride + col * matrix.col_stride) * matrix.format.bits >> 3);
    else if constexpr (BITS<kind> < 8)
        return start + (std::make_unsigned_t<Index>)col / (8 / BITS<kind>);
    else
        return start + (int64_t)col * (BITS<kind> / 8);
}

/* The matrix from one element on. A thread takes it once, so that its packs need only short
 * offsets. */
template <Kind kind> __device__ Matrix matrix_from(Matrix matrix, int64_t row, int64_t col)
{
    matrix.data = address_of<kind>(matrix, row, col);
    return matrix;
}

/* Only ANY may have fewer elements than a pack. The rest then repeat the first, which leaves the
 * pack's extremes as they are. */
template <Kind kind, int length = PACK, class Index>
__device__ Raw<kind, length> load_pack(const Matrix &matrix, Place<Index> at)
{
    if constexpr (kind == ANY) {
        Raw<kind, length> raw;
#pragma unroll
        for (int i = 0; i < length; i++)
            raw.words[i] = __float_as_uint(matrix.get(at.row, at.col + (i < at.count ? i : 0)));
        return raw;
    } else {
        return *(const Raw<kind, length> *)address_of<kind>(matrix, at.row, at.col);
    }
}

template <Kind kind, int length, class Index>
__device__ void store_pack(const Matrix &matrix, Place<Index> at, const Values<length> &values,
                           bool saturate)
{
    if constexpr (kind == ANY) {
#pragma unroll
        for (int i = 0; i < length; i++)
            if (i < at.count)
                matrix.set(at.row, at.col + i, values.at[i], saturate);
    } else {
        *(Raw<kind, length> *)address_of<kind>(matrix, at.row, at.col) = encode_pack<kind>(values);
    }
}

/* Each store should fill whole 32-byte sectors, so a thread writes 16 adjacent bytes at most. */
template <Kind to> constexpr int STORED_PACK = to == BITROOF_FP32 ? 4 : PACK;

/* The view's format if its rows are whole, aligned packs, and otherwise ANY. */
inline Kind kind_of(const br_view &view, int length = PACK)
{
    const int64_t alignment = br_min(br_format_bytes(view.format, length), 16);
    const bool in_packs = view.col_stride == 1 && view.cols % length == 0 &&
                          ((uintptr_t)view.data | br_view_stride_bytes(&view)) % alignment == 0;
    return in_packs ? view.format->id : ANY;
}

/* A list of the formats that a kernel is compiled for. */
template <Kind... listed> struct Kinds {
    static bool have(Kind kind)
    {
        return ((kind == listed) || ...);
    }

    /* Calls `use` with `kind`, which is in the list, as a constant. */
    template <class Use> static cudaError_t with(Kind kind, Use use)
    {
        cudaError_t result = cudaErrorInvalidValue;
        ((kind == listed ? result = use(std::integral_constant<Kind, listed>{}) : result), ...);
        return result;
    }
};

using WideKinds = Kinds<BITROOF_FP32, BITROOF_FP16, BITROOF_BF16>;
using WideKindsOrAny = Kinds<BITROOF_FP32, BITROOF_FP16, BITROOF_BF16, ANY>;

template <class From, class To, class Use> cudaError_t with_kinds(Kind from, Kind to, Use use)
{
    return From::with(from, [&](auto source) {
        return To::with(to, [&](auto target) { return use(source, target); });
    });
}

#endif
