/* Quantizes a tile both ways from one read. A way's lines are the tile's rows or its columns, and
 * its blocks run along them. */
#include "cuda/kernels/tiles.cuh"

namespace
{

constexpr int CELLS = TILE * TILE / 32; /* one for each block of a tile */

struct Way {
    Matrix out; /* with contiguous rows */
    Scales scales;
    br_block block;
    bool by_column;
    int64_t lines, length;
    int32_t *amaxes;

    Way(const br_way_out &way)
        : out(way.codes.values.col_stride == 1 ? way.codes.values
                                               : br_view_transposed(&way.codes.values)),
          scales(way.codes), block(way.codes.block), by_column(way.by_column),
          lines(way.codes.values.rows), length(way.codes.values.cols), amaxes(way.amaxes)
    {
    }

    template <Kind from> __device__ int cell(const Patch<from> &patch, int line) const
    {
        const int along = by_column ? patch.down : patch.across,
                  first = by_column ? patch.across : patch.down;
        return (along >> min(block.col_shift, TILE_SHIFT)) * TILE +
               (block.row_shift ? 0 : first + line);
    }

    /* Calls visit(cell, row, col, starts_here) for the thread's share of the tile's blocks. */
    template <class Visit>
    __device__ void for_each_block(int64_t tile_row, int64_t tile_col, Visit visit) const
    {
        const int along_shift = min(block.col_shift, TILE_SHIFT);
#pragma unroll 1
        for (int cell = threadIdx.x; cell < TILE << (TILE_SHIFT - along_shift);
             cell += BLOCK_THREADS) {
            const int64_t line = (by_column ? tile_col : tile_row) + cell % TILE,
                          along = (by_column ? tile_row : tile_col) + (cell / TILE << along_shift);
            const int64_t row = line >> block.row_shift, col = along >> block.col_shift;
            if (line < lines && along < length && (block.row_shift == 0 || cell == 0))
                visit(cell, row, col,
                      row << block.row_shift == line && col << block.col_shift == along);
        }
    }
};

struct TwoWays {
    Matrix in;
    Way ways[2];
    br_scale_rule rule;
    float *step_amax;
};

template <Kind from>
__device__ void raise_cells(const Way &way, const Patch<from> &patch, int32_t *cells)
{
    const Raw<from> maxima = patch.column_maxima();
    if (way.block.row_shift) {
        atomicMax(&cells[way.cell(patch, 0)], largest_magnitude(maxima));
        return;
    }
#pragma unroll
    for (int i = 0; i < PACK; i++)
        atomicMax(&cells[way.cell(patch, i)],
                  way.by_column ? __float_as_int(decode_top<from>(maxima.code_on_top(i)))
                                : largest_magnitude(patch.raw[i]));
}

/* Leaves each block's amax within the tile in its cell, for the ways that have `amaxes` or for
 * those that do not. */
template <Kind from>
__device__ void survey(const TwoWays &job, const Patch<from> &patch, bool long_blocks,
                       int32_t (&cells)[2][CELLS])
{
    for (int i = threadIdx.x; i < CELLS; i += BLOCK_THREADS)
        cells[0][i] = cells[1][i] = 0;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 2; i++)
        if (job.ways[i].out.data && (job.ways[i].amaxes != nullptr) == long_blocks)
            raise_cells(job.ways[i], patch, cells[i]);
    __syncthreads();
}

template <Kind from>
__global__ void __launch_bounds__(BLOCK_THREADS) survey_kernel(const TwoWays job)
{
    __shared__ int32_t cells[2][CELLS];
    const Patch<from> patch(job.in);
    survey(job, patch, true, cells);
#pragma unroll
    for (int i = 0; i < 2; i++)
        if (job.ways[i].amaxes)
            job.ways[i].for_each_block(patch.row - patch.down, patch.col - patch.across,
                                       [&](int cell, int64_t row, int64_t, bool) {
                                           atomicMax(&job.ways[i].amaxes[row], cells[i][cell]);
                                       });
}

/* Replaces each cell's amax with the bits of its factor. */
__device__ void choose_scales(const Way &way, const br_scale_rule &rule, int64_t tile_row,
                              int64_t tile_col, int32_t *cells)
{
    way.for_each_block(tile_row, tile_col, [&](int cell, int64_t row, int64_t col, bool starts) {
        const float amax = __int_as_float(way.amaxes ? way.amaxes[row] : cells[cell]);
        const br_block_scale chosen = way.scales.format == BITROOF_FP32
                                          ? br_choose_fp32_scale(&rule, amax)
                                          : br_choose_mx_scale(&rule, amax);
        cells[cell] = __float_as_int(chosen.factor);
        if (starts)
            way.scales.set(row, col, chosen.scale);
    });
}

template <bool turned, Kind from>
__device__ void store_way(const Way &way, const Patch<from> &patch, const int32_t *cells)
{
    if (!way.out.data)
        return;
    float factors[PACK];
#pragma unroll
    for (int i = 0; i < PACK; i++)
        factors[i] = __int_as_float(cells[way.cell(patch, i)]);
    patch.template store<turned>(way.out, [&](int i, int j) {
        const float of_row = factors[i], of_column = factors[j];
        return way.by_column ? of_column : of_row;
    });
}

template <Kind from>
__global__ void __launch_bounds__(BLOCK_THREADS) two_ways_kernel(const TwoWays job)
{
    __shared__ int32_t cells[2][CELLS];
    const Patch<from> patch(job.in);
    survey(job, patch, false, cells);
#pragma unroll
    for (int i = 0; i < 2; i++)
        if (job.ways[i].out.data)
            choose_scales(job.ways[i], job.rule, patch.row - patch.down, patch.col - patch.across,
                          cells[i]);
    const int32_t largest = largest_in_block(largest_magnitude(patch.column_maxima()));
    if (threadIdx.x == 0 && job.step_amax)
        raise_step_amax(job.step_amax, largest);
    /* That reduction's barrier also published the factors. */
    store_way<false>(job.ways[0], patch, cells[0]);
    store_way<true>(job.ways[1], patch, cells[1]);
}

} // namespace

bool br_suits_tiles(const br_view *in, const br_view *straight, const br_view *across)
{
    using Fp8Kinds = Kinds<BITROOF_E4M3FN, BITROOF_E5M2>;
    return WideKinds::have(kind_of(*in)) &&
           (!straight->data || Fp8Kinds::have(kind_of(*straight))) &&
           (!across->data || Fp8Kinds::have(kind_of(br_view_transposed(across))));
}

cudaError_t br_launch_tiled_cast(br_launch_site site, const br_tiled_cast *cast)
{
    const TwoWays job = {cast->in, {cast->ways[0], cast->ways[1]}, cast->rule, cast->step_amax};
    const int64_t tiles = tile_count(cast->in);
    return WideKinds::with(cast->in.format->id, [&](auto from) {
        const cudaError_t result =
            job.ways[0].amaxes || job.ways[1].amaxes
                ? launch(survey_kernel<from()>, tiles, BLOCK_THREADS, site, job)
                : cudaSuccess;
        return result ? result : launch(two_ways_kernel<from()>, tiles, BLOCK_THREADS, site, job);
    });
}
