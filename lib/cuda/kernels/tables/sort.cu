/* A stable radix sort of uses by row, lowest digit first. For each digit, blocks count their
 * tiles, the counts become each tile's first places, and the blocks move their uses there. */
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/tables/launchers.h"

namespace
{

/* A block has a thread for each value of a digit. Two passes sort 2^18 rows. */
constexpr int MAX_DIGIT_BITS = 9, THREADS = 1 << MAX_DIGIT_BITS, WARPS = THREADS / WARP;
constexpr int EACH = 8, TILE = THREADS * EACH;

struct Pass {
    const br_use *from;
    br_use *to;
    int64_t count, tiles;
    int shift;
    unsigned digits;
    uint32_t *totals, *counts; /* of each digit, and of each digit in each tile */

    /* Uses past the last have the digit `digits`. Each warp has a stretch of the tile. */
    __device__ unsigned load(int turn, br_use &use) const
    {
        const int64_t at = (int64_t)blockIdx.x * TILE + (threadIdx.x / WARP * EACH + turn) * WARP +
                           threadIdx.x % WARP;
        use = at < count ? from[at] : br_use{};
        return at < count ? use.row >> shift & (digits - 1) : digits;
    }

    __device__ bool warp_has_uses() const
    {
        return (int64_t)blockIdx.x * TILE + threadIdx.x / WARP * EACH * WARP < count;
    }
};

/* Gives the sum of the earlier lanes' values, and replaces each value with the warp's sum. */
__device__ uint32_t sum_of_earlier_lanes(uint32_t &value)
{
    uint32_t earlier = 0;
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) {
        const uint32_t other = __shfl_xor_sync(~0u, value, distance);
        earlier += threadIdx.x & distance ? other : 0;
        value += other;
    }
    return earlier;
}

__global__ void __launch_bounds__(THREADS) count_kernel(const Pass pass)
{
    __shared__ uint32_t counts[THREADS];
    counts[threadIdx.x] = 0;
    unsigned digits[EACH];
    br_use use;
#pragma unroll
    for (int turn = 0; turn < EACH; turn++)
        digits[turn] = pass.load(turn, use);
    __syncthreads();
#pragma unroll
    for (const unsigned digit : digits)
        if (digit < pass.digits)
            atomicAdd(&counts[digit], 1u);
    __syncthreads();
    if (threadIdx.x < pass.digits)
        pass.counts[threadIdx.x * pass.tiles + blockIdx.x] = counts[threadIdx.x];
}

/* A warp replaces one digit's counts with those of the earlier tiles together. */
__global__ void __launch_bounds__(BLOCK_THREADS) scan_kernel(const Pass pass)
{
    const Team warp(WARP_SHIFT);
    if (warp.index >= pass.digits)
        return;
    uint32_t *counts = pass.counts + warp.index * pass.tiles, total = 0;
    for (int64_t first = 0; first < pass.tiles; first += WARP) {
        const int64_t tile = first + warp.member;
        uint32_t count = tile < pass.tiles ? counts[tile] : 0;
        const uint32_t earlier = total + sum_of_earlier_lanes(count);
        if (tile < pass.tiles)
            counts[tile] = earlier;
        total += count;
    }
    if (warp.member == 0)
        pass.totals[warp.index] = total;
}

/* The uses with the same digit that the warp has had so far. All its lanes must call this. */
__device__ uint32_t take_rank(uint32_t *counts, unsigned digit, bool exists)
{
    const unsigned peers = __match_any_sync(~0u, digit),
                   earlier = __popc(peers & ((1u << threadIdx.x % WARP) - 1));
    const uint32_t before = exists ? counts[digit] : 0;
    __syncwarp();
    if (exists && earlier == 0)
        counts[digit] = before + __popc(peers);
    __syncwarp();
    return before + earlier;
}

/* Replaces each warp's count of the thread's digit with its first place. */
__device__ void place_warps(const Pass &pass, uint32_t (&counts)[WARPS][THREADS])
{
    __shared__ uint32_t of_warp[WARPS];
    const unsigned digit = threadIdx.x;
    uint32_t total = digit < pass.digits ? pass.totals[digit] : 0;
    uint32_t place = digit < pass.digits ? pass.counts[digit * pass.tiles + blockIdx.x] : 0;
    if (digit / WARP * WARP < pass.digits)
        place += sum_of_earlier_lanes(total);
    if (digit % WARP == 0)
        of_warp[digit / WARP] = total;
    __syncthreads();
    for (unsigned warp = 0; warp < digit / WARP; warp++)
        place += of_warp[warp];
    for (int warp = 0; warp < WARPS && digit < pass.digits; warp++) {
        const uint32_t count = counts[warp][digit];
        counts[warp][digit] = place;
        place += count;
    }
    __syncthreads();
}

__global__ void __launch_bounds__(THREADS) move_kernel(const Pass pass)
{
    __shared__ uint32_t counts[WARPS][THREADS];
    uint32_t *own_counts = counts[threadIdx.x / WARP];
    for (unsigned digit = threadIdx.x % WARP; digit < pass.digits; digit += WARP)
        own_counts[digit] = 0;
    br_use uses[EACH];
    uint32_t digits[EACH], ranks[EACH] = {};
#pragma unroll
    for (int turn = 0; turn < EACH; turn++)
        digits[turn] = pass.load(turn, uses[turn]);
    if (pass.warp_has_uses()) {
        __syncwarp();
#pragma unroll
        for (int turn = 0; turn < EACH; turn++)
            ranks[turn] = take_rank(own_counts, digits[turn], digits[turn] < pass.digits);
    }
    place_warps(pass, counts);
#pragma unroll
    for (int turn = 0; turn < EACH; turn++)
        if (digits[turn] < pass.digits)
            pass.to[own_counts[digits[turn]] + ranks[turn]] = uses[turn];
}

cudaError_t launch_pass(br_launch_site site, const Pass &pass)
{
    cudaError_t result = launch(count_kernel, pass.tiles, THREADS, site, pass);
    if (result == cudaSuccess)
        result =
            launch(scan_kernel, blocks_for(pass.digits, WARP_SHIFT), BLOCK_THREADS, site, pass);
    return result ? result : launch(move_kernel, pass.tiles, THREADS, site, pass);
}

} // namespace

int64_t br_sort_count_bytes(int64_t lookups)
{
    return (1 + br_ceil_div(lookups, TILE)) * THREADS * (int64_t)sizeof(uint32_t);
}

cudaError_t br_launch_sort(br_launch_site site, br_training *job)
{
    const int64_t count = job->lookup.lookups;
    const int row_bits = ceil_log2((int64_t)job->no_row + 1);
    const int bits = (int)br_ceil_div(row_bits, br_ceil_div(row_bits, MAX_DIGIT_BITS));
    cudaError_t result = cudaSuccess;
    for (int shift = 0; shift < row_bits && result == cudaSuccess; shift += bits) {
        br_use *from = job->uses, *to = job->spare_uses;
        result = launch_pass(site, {from, to, count, br_ceil_div(count, TILE), shift, 1u << bits,
                                    job->sort_counts, job->sort_counts + THREADS});
        job->uses = to;
        job->spare_uses = from;
    }
    return result;
}
