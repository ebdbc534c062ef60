/* Deals out a matrix so that each team has one stretch of one row, and each of its threads a few
 * packs of that, a team's width apart. */
#ifndef BR_CUDA_KERNELS_ROWS_CUH
#define BR_CUDA_KERNELS_ROWS_CUH

#include "cuda/kernels/packs.cuh"

/* A thread's packs of the stretch that starts at (row, col). Their places count from there. */
struct Share {
    int64_t row, col;
    int length, first, step;

    __device__ Place<> place(int pack) const
    {
        return {0, first + pack * step, length - first - pack * step};
    }
};

struct Stretches {
    int team_shift, pack_length, length;
    int64_t cols, per_row, count;

    Stretches(const br_view &view, int pack_length, int packs_per_thread)
        : pack_length(pack_length), cols(view.cols)
    {
        team_shift = team_shift_for(br_ceil_div(cols, pack_length), packs_per_thread, WARP);
        length = pack_length * packs_per_thread << team_shift;
        per_row = br_ceil_div(cols, length);
        count = per_row * view.rows;
    }

    int64_t blocks() const
    {
        return br_ceil_div(count << team_shift, BLOCK_THREADS);
    }

    /* No pack exists in a stretch past the last. */
    __device__ Share share(int64_t stretch, const Team &team) const
    {
        const int64_t row = divide(stretch, per_row), first = (stretch - row * per_row) * length;
        const int elements = stretch < count ? (int)br_min(cols - first, length) : 0;
        return {row, first, elements, team.member * pack_length, pack_length << team_shift};
    }
};

#endif
