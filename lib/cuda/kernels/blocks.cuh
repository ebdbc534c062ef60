/* Deals out a matrix so that each team has one block, which it goes over twice: to choose a scale,
 * and to write codes. It keeps the block in registers meanwhile, so memory is read once. What does
 * not fit there is read again, from L2. */
#ifndef BR_CUDA_KERNELS_BLOCKS_CUH
#define BR_CUDA_KERNELS_BLOCKS_CUH

#include "cuda/kernels/packs.cuh"

/* For each thread. The scalar codecs need the registers for themselves. */
template <Kind from> constexpr int HELD_PACKS = from == ANY ? 1 : 4;

/* Only ANY counts a block's elements in 64 bits. */
inline bool is_huge(const br_view &view, br_block shape)
{
    return br_min(view.rows, INT64_C(1) << shape.row_shift) *
               br_min(view.cols, INT64_C(1) << shape.col_shift) >
           INT32_MAX / 4;
}

struct Blocks {
    br_block shape;
    int64_t down, across;
    int row_packs_shift; /* packs are numbered as if a block's rows had a power of two of them */
    int64_t packs;       /* of one block, in that numbering */
    int team_shift;

    Blocks(const br_view &view, br_block shape, int held_packs)
        : shape(shape), down(br_block_count(view.rows, shape.row_shift)),
          across(br_block_count(view.cols, shape.col_shift))
    {
        const int64_t rows = br_min(view.rows, INT64_C(1) << shape.row_shift);
        const int64_t row_packs =
            br_ceil_div(br_min(view.cols, INT64_C(1) << shape.col_shift), PACK);
        row_packs_shift = ceil_log2(row_packs);
        packs = ((rows - 1) << row_packs_shift) + row_packs;
        team_shift = team_shift_for(packs, held_packs, MAX_THREADS);
    }

    template <class Kernel, class Job>
    cudaError_t launch_teams(Kernel kernel, br_launch_site site, const Job &job) const
    {
        const int threads = (int)br_max(1 << team_shift, BLOCK_THREADS);
        return launch(kernel, br_ceil_div(down * across << team_shift, threads), threads, site,
                      job);
    }
};

/* A team's block. One past the last has no packs. Knowing that it has one row saves arithmetic. */
template <Kind from, bool one_row> struct HeldBlock {
    using Index = std::conditional_t<from == ANY, int64_t, int>;

    const Team team;
    const int64_t grid_row, grid_col, row, col;
    const Index rows, cols, packs;
    const int row_packs_shift;
    const Matrix in;
    Raw<from> held[HELD_PACKS<from>];

    __device__ HeldBlock(const Matrix &whole, const Blocks &all)
        : team(all.team_shift),
          grid_row(all.across == 1 ? team.index : divide(team.index, all.across)),
          grid_col(team.index - grid_row * all.across),
          row(one_row ? grid_row : br_min(grid_row, all.down - 1) << all.shape.row_shift),
          col(grid_col << all.shape.col_shift),
          rows(one_row ? 1 : extent(whole.rows - row, all.shape.row_shift)),
          cols(grid_row < all.down ? extent(whole.cols - col, all.shape.col_shift) : 0),
          packs((Index)all.packs), row_packs_shift(all.row_packs_shift),
          in(matrix_from<from>(whole, row, col))
    {
#pragma unroll
        for (int i = 0; i < HELD_PACKS<from>; i++) {
            const Place<Index> at = place(team.member + i * team.size);
            held[i] = at.exists() ? load_pack<from>(in, at) : Raw<from>{};
        }
    }

    __device__ static Index extent(int64_t left, int shift)
    {
        return (Index)br_min(left, INT64_C(1) << shift);
    }

    /* Counted from the block's corner. */
    __device__ Place<Index> place(Index pack) const
    {
        const Index down = one_row ? 0 : pack >> row_packs_shift,
                    across = (pack - (down << row_packs_shift)) * PACK;
        return {down, across, down < rows ? cols - across : 0};
    }

    /* True in one thread for each block. */
    __device__ bool leads() const
    {
        return team.member == 0 && cols > 0;
    }

    /* Calls visit(place, raw) for each of the thread's packs. */
    template <class Visit> __device__ void for_each_pack(Visit visit) const
    {
#pragma unroll
        for (int i = 0; i < HELD_PACKS<from>; i++) {
            const Place<Index> at = place(team.member + i * team.size);
            if (at.exists())
                visit(at, held[i]);
        }
#pragma unroll 1
        for (Index i = team.member + HELD_PACKS<from> * team.size; i < packs; i += team.size) {
            const Place<Index> at = place(i);
            if (at.exists())
                visit(at, load_pack<from>(in, at));
        }
    }
};

#endif
