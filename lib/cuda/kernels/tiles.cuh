/* Deals out a matrix in tiles of 128 x 128, of which each thread holds a patch of 8 x 8. It can
 * store that either way without shared memory: a warp has 4 x 8 patches, so even its transposed
 * stores fill whole 32-byte sectors. */
#ifndef BR_CUDA_KERNELS_TILES_CUH
#define BR_CUDA_KERNELS_TILES_CUH

#include "cuda/kernels/packs.cuh"

constexpr int TILE_SHIFT = 7, TILE = 1 << TILE_SHIFT;

inline int64_t tile_count(const br_view &view)
{
    return br_ceil_div(view.rows, TILE) * br_ceil_div(view.cols, TILE);
}

__device__ inline int32_t largest_in_block(int32_t value)
{
    return Team(__ffs(BLOCK_THREADS) - 1).largest(value);
}

/* Floats that are not negative, and BR_NO_AMAX, are ordered as their bits are. */
__device__ inline void raise_step_amax(float *step_amax, int32_t largest)
{
    atomicMax((int32_t *)step_amax, __float_as_int(br_reported_amax(__int_as_float(largest))));
}

/* Before 8.9 the conversion is software, and a patch's 64 copies of it take long to compile. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 890
#define CODEC_LINKAGE static __noinline__
#else
#define CODEC_LINKAGE inline
#endif

__device__ CODEC_LINKAGE Words<PACK> encode_fp8(bitroof_format format, const Values<> values)
{
    if (format == BITROOF_E4M3FN)
        return encode_pack<BITROOF_E4M3FN>(values);
    return encode_pack<BITROOF_E5M2>(values);
}

__device__ inline void store_fp8(const Matrix &out, int64_t row, int64_t col,
                                 const Values<> &values)
{
    *(Words<PACK> *)address_of<BITROOF_E4M3FN>(out, row, col) = encode_fp8(out.format.id, values);
}

/* What lies outside the matrix is held as zeros. */
template <Kind from> struct Patch {
    int down, across; /* from the tile's corner */
    int64_t row, col;
    int rows;
    Raw<from> raw[PACK];

    __device__ explicit Patch(const Matrix &in)
    {
        const unsigned tiles_across = (unsigned)br_block_count(in.cols, TILE_SHIFT);
        const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
        down = (warp / 2 * 4 + lane / 8) * PACK;
        across = (warp % 2 * 8 + lane % 8) * PACK;
        row = (int64_t)(blockIdx.x / tiles_across) * TILE + down;
        col = (int64_t)(blockIdx.x % tiles_across) * TILE + across;
        rows = col < in.cols ? (int)br_min(br_max(in.rows - row, 0), PACK) : 0;
#pragma unroll
        for (int i = 0; i < PACK; i++)
            raw[i] =
                i < rows ? load_pack<from>(in, Place<int64_t>{row + i, col, PACK}) : Raw<from>{};
    }

    __device__ float at(int i, int j) const
    {
        return decode_top<from>(raw[i].code_on_top(j));
    }

    /* The largest magnitude of each column. */
    __device__ Raw<from> column_maxima() const
    {
        Raw<from> maxima = {};
#pragma unroll
        for (int i = 0; i < PACK; i++)
#pragma unroll
            for (int j = 0; j < maxima.COUNT; j++)
                maxima.words[j] = larger_magnitudes<from>(maxima.words[j], raw[i].words[j]);
        return maxima;
    }

    /* Stores each element (i, j) times factor(i, j). With `turned`, out has the transpose's shape.
     */
    template <bool turned, class Factor>
    __device__ void store(const Matrix &out, Factor factor) const
    {
#pragma unroll
        for (int line = 0; line < PACK; line++) {
            Values<> values;
#pragma unroll
            for (int k = 0; k < PACK; k++)
                values.at[k] =
                    turned ? at(k, line) * factor(k, line) : at(line, k) * factor(line, k);
            if (line < rows)
                store_fp8(out, (turned ? col : row) + line, turned ? row : col, values);
        }
    }
};

#endif
