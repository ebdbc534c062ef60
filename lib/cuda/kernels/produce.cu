/* Producers. A block of threads takes a stretch of one row, or all of it where a norm or a scale
 * spans the row. Aligned bf16 goes in packs, and anything else one element at a time. */
#include "cuda/kernels/packs.cuh"
#include "cuda/kernels/produce.h"

namespace
{

static_assert(BLOCK_THREADS == BR_PARTIAL_SUMS, "each thread keeps one partial sum");

constexpr int BLOCK_SHIFT = 8, PACK_SHIFT = 3, SWEEP = BLOCK_THREADS * PACK, STRETCH = 2 * SWEEP;

/* Of a row with one scale, which waits for it in shared memory. */
constexpr int MAX_HELD_COLS = 16384;

constexpr Kind BF16 = BITROOF_BF16;
using RowCodeKinds = Kinds<BITROOF_E4M3FN, BITROOF_INT8>;
using BlockCodeKinds = Kinds<BITROOF_E4M3FN, BITROOF_E2M1>;

struct Produce {
    bitroof_operation operation;
    float epsilon;
    Matrix in, other, weight, bias, gradient, out, other_out;
    int64_t length, per_row;

    Produce(const br_production &job, bool whole_rows)
        : operation(job.operation), epsilon(job.epsilon), in(job.in), other(job.other),
          weight(job.weight), bias(job.bias), gradient(job.gradient), out(job.out),
          other_out(job.other_out), length(whole_rows || br_is_norm(operation) ? in.cols : STRETCH),
          per_row(br_ceil_div(in.cols, length))
    {
    }

    int64_t blocks() const
    {
        return in.rows * per_row;
    }
};

struct Stretch {
    int64_t row, first, end;

    __device__ explicit Stretch(const Produce &job)
        : row(divide(blockIdx.x, job.per_row)),
          first((blockIdx.x - row * job.per_row) * job.length),
          end(br_min(first + job.length, job.in.cols))
    {
    }

    /* This thread's pack in the sweep that starts at `start`. */
    __device__ Place<int64_t> place(int64_t start) const
    {
        const int64_t col = start + threadIdx.x * PACK;
        return {row, col, end - col};
    }
};

template <Kind kind> __device__ float element(const Matrix &matrix, int64_t row, int64_t col)
{
    if constexpr (kind == ANY)
        return matrix.get(row, col);
    else
        return decode_top<kind>((uint32_t) * (const uint16_t *)address_of<kind>(matrix, row, col)
                                << 16);
}

/* br_fold_sums of the threads' sums. Each warp does it all, which saves a second barrier. */
__device__ float fold(float *sums, float own)
{
    sums[threadIdx.x] = own;
    __syncthreads();
    float of_lane[BLOCK_THREADS / WARP];
#pragma unroll
    for (int i = 0; i < BLOCK_THREADS / WARP; i++)
        of_lane[i] = sums[threadIdx.x % WARP + i * WARP];
    float sum = br_fold_sums(of_lane, BLOCK_THREADS / WARP);
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        sum += __shfl_xor_sync(~0u, sum, distance);
    return sum;
}

template <Kind kind, bool backward>
__device__ br_moments moments_of(const Produce &job, int64_t row)
{
    __shared__ float sums[BR_MOMENT_COUNT][BLOCK_THREADS];
    br_moments moments = {};
#pragma unroll
    for (int moment = 0; moment < BR_MOMENT_COUNT; moment++) {
        if (!br_needs_moment(job.operation, backward, moment))
            continue;
        float sum = 0;
#pragma unroll(kind == ANY ? 1 : 8)
        for (int64_t col = threadIdx.x; col < job.in.cols; col += BLOCK_THREADS) {
            br_produced_from from = {element<kind>(job.in, row, col), 0, BR_ABSENT_WEIGHT, 0, 0};
            if (backward && job.weight.data)
                from.weight = element<kind>(job.weight, 0, col);
            if (backward)
                from.gradient = element<kind>(job.gradient, row, col);
            sum += br_summand(moment, &moments, from);
        }
        moments.of[moment] =
            br_moment_of_sum(moment, fold(sums[moment], sum), job.in.cols, job.epsilon);
    }
    return moments;
}

__device__ Values<> load_or(const Matrix &matrix, Place<int64_t> at, float absent)
{
    static_assert(PACK == 8, "the list below");
    return matrix.data ? decode_pack(load_pack<BF16>(matrix, at))
                       : Values<>{{absent, absent, absent, absent, absent, absent, absent, absent}};
}

struct Results {
    Values<> first, other;
};

/* The operation is a constant, so that it is chosen once for a pack and loads only its inputs. */
template <bool backward, bitroof_operation operation>
__device__ Results compute_as(const Produce &job, const br_moments &moments, Place<int64_t> at)
{
    const Place<int64_t> top = {0, at.col, at.count};
    const Values<> in = decode_pack(load_pack<BF16>(job.in, at));
    const Values<> other = br_takes_other(operation) ? load_or(job.other, at, 0) : in,
                   weight = br_is_norm(operation) ? load_or(job.weight, top, BR_ABSENT_WEIGHT) : in,
                   bias = br_is_norm(operation) ? load_or(job.bias, top, BR_ABSENT_BIAS) : in,
                   gradient = backward ? load_or(job.gradient, at, 0) : in;
    Results results = {};
#pragma unroll
    for (int i = 0; i < PACK; i++) {
        const br_produced_from from = {in.at[i], other.at[i], weight.at[i], bias.at[i],
                                       gradient.at[i]};
        if constexpr (backward) {
            const br_gradients both = br_gradients_of(operation, &moments, from);
            results.first.at[i] = both.in;
            results.other.at[i] = both.other;
        } else {
            results.first.at[i] = br_produced(operation, &moments, from);
        }
    }
    return results;
}

/* The norms differ only in their moments. */
template <bool backward>
__device__ Results compute(const Produce &job, const br_moments &moments, Place<int64_t> at)
{
    switch (job.operation) {
    case BITROOF_OP_RELU: return compute_as<backward, BITROOF_OP_RELU>(job, moments, at);
    case BITROOF_OP_GELU_TANH: return compute_as<backward, BITROOF_OP_GELU_TANH>(job, moments, at);
    case BITROOF_OP_SIGMOID: return compute_as<backward, BITROOF_OP_SIGMOID>(job, moments, at);
    case BITROOF_OP_SILU_MUL: return compute_as<backward, BITROOF_OP_SILU_MUL>(job, moments, at);
    case BITROOF_OP_ADD: return compute_as<backward, BITROOF_OP_ADD>(job, moments, at);
    default: return compute_as<backward, BITROOF_OP_LAYERNORM>(job, moments, at);
    }
}

/* Magnitudes are ordered as their bits are. Every thread of the block must call this. */
__device__ void raise_amax(float *amax, int32_t of_thread)
{
    if (!amax)
        return;
    const int32_t largest = Team(BLOCK_SHIFT).largest(of_thread);
    if (threadIdx.x == 0)
        atomicMax((int32_t *)amax, largest);
}

template <bool backward>
__global__ void __launch_bounds__(BLOCK_THREADS) produce_kernel(const Produce job, float *amax)
{
    const Stretch stretch(job);
    const br_moments moments = moments_of<BF16, backward>(job, stretch.row);
    int32_t largest = 0;
    for (int64_t start = stretch.first; stretch.place(start).exists(); start += SWEEP) {
        const Place<int64_t> at = stretch.place(start);
        const Results results = compute<backward>(job, moments, at);
        store_pack<BF16>(job.out, at, results.first, false);
        if (backward && job.other_out.data)
            store_pack<BF16>(job.other_out, at, results.other, false);
        largest = max(largest, largest_magnitude(encode_pack<BF16>(results.first)));
    }
    raise_amax(amax, largest);
}

__device__ float element_or(const Matrix &matrix, int64_t row, int64_t col, float absent)
{
    return matrix.data ? matrix.get(row, col) : absent;
}

template <bool backward>
__global__ void __launch_bounds__(BLOCK_THREADS) produce_any_kernel(const Produce job, float *amax)
{
    const Stretch stretch(job);
    const int64_t row = stretch.row;
    const br_moments moments = moments_of<ANY, backward>(job, row);
    int32_t largest = 0;
#pragma unroll 1
    for (int64_t col = stretch.first + threadIdx.x; col < stretch.end; col += BLOCK_THREADS) {
        const br_produced_from from = {job.in.get(row, col), element_or(job.other, row, col, 0),
                                       element_or(job.weight, 0, col, BR_ABSENT_WEIGHT),
                                       element_or(job.bias, 0, col, BR_ABSENT_BIAS),
                                       backward ? job.gradient.get(row, col) : 0};
        if constexpr (backward) {
            const br_gradients both = br_gradients_of(job.operation, &moments, from);
            job.out.set(row, col, both.in, false);
            if (job.other_out.data)
                job.other_out.set(row, col, both.other, false);
        } else {
            job.out.set(row, col, br_produced(job.operation, &moments, from), false);
        }
        if (amax)
            largest = max(largest, __float_as_int(job.out.get(row, col)) & INT32_MAX);
    }
    raise_amax(amax, largest);
}

struct Scaling {
    Scales scales;
    br_scale_rule rule;
    int col_shift;

    /* Every thread of the block must call this. A team's first stores the scale. */
    __device__ float factor(const Team &team, int32_t largest, Place<int64_t> at) const
    {
        br_scale_rule with_tensor_scale = rule;
        with_tensor_scale.tensor_scale = scales.tensor_scale();
        const br_block_scale chosen =
            br_choose_scale(&with_tensor_scale, __int_as_float(team.largest(largest)));
        if (team.member == 0 && at.exists())
            scales.set(at.row, at.col >> col_shift, chosen.scale);
        return chosen.factor;
    }
};

__device__ Raw<BF16> rounded_pack(const Produce &job, const br_moments &moments, Place<int64_t> at)
{
    return at.exists() ? encode_pack<BF16>(compute<false>(job, moments, at).first) : Raw<BF16>{};
}

/* A scale's block is the packs of a few neighbours in a warp. */
template <Kind to>
__global__ void __launch_bounds__(BLOCK_THREADS)
    block_codes_kernel(const Produce job, const Scaling scaling)
{
    const Stretch stretch(job);
    const Team team(scaling.col_shift - PACK_SHIFT);
    const br_moments moments = moments_of<BF16, false>(job, stretch.row);
    for (int64_t start = stretch.first; start < stretch.end; start += SWEEP) {
        const Place<int64_t> at = stretch.place(start);
        const Raw<BF16> raw = rounded_pack(job, moments, at);
        const float factor = scaling.factor(team, largest_magnitude(raw), at);
        if (at.exists())
            store_pack<to>(job.out, at, decode_pack(raw).times(factor), true);
    }
}

template <Kind to>
__global__ void __launch_bounds__(BLOCK_THREADS)
    row_codes_kernel(const Produce job, const Scaling scaling)
{
    __shared__ Raw<BF16> held[MAX_HELD_COLS / PACK];
    const Stretch row(job);
    const br_moments moments = moments_of<BF16, false>(job, row.row);
    int32_t largest = 0;
    for (int64_t start = 0; row.place(start).exists(); start += SWEEP) {
        const Raw<BF16> raw = rounded_pack(job, moments, row.place(start));
        held[start / PACK + threadIdx.x] = raw;
        largest = max(largest, largest_magnitude(raw));
    }
    const float factor = scaling.factor(Team(BLOCK_SHIFT), largest, row.place(0));
    for (int64_t start = 0; row.place(start).exists(); start += SWEEP)
        store_pack<to>(job.out, row.place(start),
                       decode_pack(held[start / PACK + threadIdx.x]).times(factor), true);
}

bool has_bf16_packs(const br_production &job)
{
    const br_view views[] = {job.in,       job.other, job.weight,   job.bias,
                             job.gradient, job.out,   job.other_out};
    for (const br_view &view : views)
        if (view.data && kind_of(view) != BF16)
            return false;
    return true;
}

} // namespace

cudaError_t br_launch_produce(br_launch_site site, const br_production *production, float *amax)
{
    const Produce job(*production, false);
    const bool backward = job.gradient.data;
    const auto in_packs = backward ? produce_kernel<true> : produce_kernel<false>,
               in_elements = backward ? produce_any_kernel<true> : produce_any_kernel<false>;
    return launch(has_bf16_packs(*production) ? in_packs : in_elements, job.blocks(), BLOCK_THREADS,
                  site, job, amax);
}

bool br_suits_produced_codes(const br_production *job, const br_operand *out)
{
    const int shift = out->block.col_shift;
    const Kind to = kind_of(out->values);
    if (out->block.row_shift != 0 || !has_bf16_packs(*job))
        return false;
    if (shift == BR_WHOLE_AXIS_SHIFT)
        return RowCodeKinds::have(to) && job->in.cols <= MAX_HELD_COLS;
    return BlockCodeKinds::have(to) && shift >= PACK_SHIFT && shift <= ceil_log2(WARP * PACK);
}

cudaError_t br_launch_produced_codes(br_launch_site site, const br_production *production,
                                     const br_operand *out, const br_scale_rule *rule)
{
    const bool whole_rows = out->block.col_shift == BR_WHOLE_AXIS_SHIFT;
    const Produce job(*production, whole_rows);
    const Scaling scaling = {Scales(*out), *rule, out->block.col_shift};
    const auto start = [&](auto kernel) {
        return launch(kernel, job.blocks(), BLOCK_THREADS, site, job, scaling);
    };
    const Kind kind = kind_of(out->values);
    if (whole_rows)
        return RowCodeKinds::with(kind, [&](auto to) { return start(row_codes_kernel<to()>); });
    return BlockCodeKinds::with(kind, [&](auto to) { return start(block_codes_kernel<to()>); });
}
