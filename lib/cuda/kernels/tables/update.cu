/* Runs the optimizer. A team takes one row at a time: it sums the contributions, turns the sums
 * into new values, and stores those. Meanwhile each thread keeps its quads in shared memory, or in
 * scratch if rows are too wide. Teams that share a warp meet at each reduction, with or without a
 * row. */
#include "cuda/kernels/tables/rows.cuh"

namespace
{

constexpr int SHARED_QUADS = 4, IN_FLIGHT = 4, BLOCKS_PER_PROCESSOR = 12;
constexpr int64_t WIDE_SUMS_BYTES = 16 * BR_MIB; /* unless one block needs more */

using Quad = Raw<BITROOF_FP32, QUAD>;
using TrainedKinds = Kinds<BITROOF_FP32, BITROOF_FP16, BITROOF_BF16, BITROOF_FUSED8>;

__device__ void prefetch([[maybe_unused]] const void *address)
{
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.L2 [%0];" ::"l"(address));
#endif
}

struct Row {
    const Team &team;
    const br_embedding &table;
    br_run run;
    int cols; /* 0 if the team has no row */
    Quad *quads;

    /* Calls visit(col, count, quad) for each of the thread's. */
    template <class Visit> __device__ void for_each_quad(Visit visit) const
    {
#pragma unroll 1
        for (int quad = team.member; quad * QUAD < cols; quad += team.size)
            visit(quad * QUAD, cols - quad * QUAD, quads[quad]);
    }

    __device__ float *state(float *all, int col) const
    {
        return all + (int64_t)run.row * cols + col;
    }

    __device__ Values<QUAD> values(int col) const
    {
        return row_quad<TrainedKinds>(table, run.row, col);
    }

    __device__ bool leads() const
    {
        return team.member == 0 && cols > 0;
    }
};

template <Kind kind>
__device__ Quad sum_quad(const Pooled &gradient, const br_contribution *run, int terms, int col,
                         int count)
{
    Values<QUAD> sums = {};
    for (int first = 0; first < terms; first += IN_FLIGHT) {
        const int left = terms - first;
        br_contribution own[IN_FLIGHT] = {};
        Raw<kind, QUAD> raw[IN_FLIGHT] = {};
#pragma unroll
        for (int i = 0; i < IN_FLIGHT && i < left; i++)
            own[i] = run[first + i];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT && i < left; i++)
            raw[i] = gradient.load<kind>(own[i].first_value + col, count);
#pragma unroll
        for (int i = 0; i < IN_FLIGHT && i < left; i++) {
            const Values<QUAD> values = decode_pack(raw[i]);
#pragma unroll
            for (int j = 0; j < QUAD; j++)
                sums.at[j] = fmaf(own[i].weight, values.at[j], sums.at[j]);
        }
    }
    return encode_pack<BITROOF_FP32>(sums);
}

/* The row's own loads depend on nothing here, so they start now. */
__device__ void sum_contributions(const br_training &job, const Pooled &gradient, const Row &row)
{
    const br_embedding &table = row.table;
    const bool is_rowwise = job.backward.step.optimizer == BITROOF_OPTIMIZER_ROWWISE_ADAGRAD;
    row.for_each_quad([&](int col, int count, Quad &sums) {
        if (!table.gradient)
            prefetch(br_row_address(&table, row.run.row) + br_format_bytes(&table.format, col));
        if (table.squares)
            prefetch(is_rowwise ? table.squares + row.run.row : row.state(table.squares, col));
        if (row.run.count)
            branch(WideKinds{}, gradient.kind, [&](auto as) {
                sums = sum_quad<decltype(as)::KIND>(gradient, job.by_row + row.run.first,
                                                    (int)row.run.count, col, count);
            });
    });
}

__device__ br_row_move choose_move(const br_step &step, const Row &row)
{
    if (step.optimizer != BITROOF_OPTIMIZER_ROWWISE_ADAGRAD)
        return {1, step.learning_rate};
    float squares = row.cols ? row.table.squares[row.run.row] : 0, sum = 0;
    row.for_each_quad([&](int col, int count, const Quad &quad) {
        const Values<QUAD> sums = decode_pack(quad),
                           values = step.decays_by_l2 ? row.values(col) : sums;
#pragma unroll
        for (int i = 0; i < QUAD && i < count; i++) {
            const float gradient = br_decayed_gradient(&step, values.at[i], sums.at[i]);
            sum = fmaf(gradient, gradient, sum);
        }
    });
    __syncwarp(); /* all have read the state */
    const br_row_move move =
        br_rowwise_adagrad(&step, row.team.sum(sum) / (float)max(row.cols, 1), &squares);
    if (row.leads())
        row.table.squares[row.run.row] = squares;
    return move;
}

struct Range {
    int32_t least = INT32_MAX, most = INT32_MIN;
};

/* br_optimize gets a table whose state is one quad in registers, so that it moves 16 bytes at once.
 */
__device__ Range optimize(const br_step &step, br_row_move move, const Row &row)
{
    const bool has_momentum = step.optimizer == BITROOF_OPTIMIZER_ADAM,
               has_squares = has_momentum || step.optimizer == BITROOF_OPTIMIZER_ADAGRAD;
    Range range;
    row.for_each_quad([&](int col, int count, Quad &quad) {
        const auto load = [&](float *all) {
            return decode_pack(load_codes<BITROOF_FP32, QUAD>(row.state(all, col), count));
        };
        Values<QUAD> squares = has_squares ? load(row.table.squares) : Values<QUAD>{},
                     momentum = has_momentum ? load(row.table.momentum) : Values<QUAD>{},
                     values = row.values(col);
        const Values<QUAD> sums = decode_pack(quad);
        br_embedding held = {};
        held.squares = squares.at;
        held.momentum = momentum.at;
#pragma unroll
        for (int i = 0; i < QUAD && i < count; i++) {
            values.at[i] = br_optimize(&step, move, &held, i, values.at[i], sums.at[i]);
            const int32_t key = br_order_key(__float_as_uint(values.at[i]));
            range = {min(range.least, key), max(range.most, key)};
        }
        quad = encode_pack<BITROOF_FP32>(values);
        if (has_squares)
            store_codes(row.state(row.table.squares, col), count,
                        encode_pack<BITROOF_FP32>(squares));
        if (has_momentum)
            store_codes(row.state(row.table.momentum, col), count,
                        encode_pack<BITROOF_FP32>(momentum));
    });
    return range;
}

/* br_trained_code, with the hardware's conversions. */
template <Kind kind>
__device__ void store_row(const br_step &step, const Row &row, const br_row_coding &coding)
{
    uint8_t *codes = br_row_address(&row.table, row.run.row);
    const bool at_random = kind != BITROOF_FP32 && step.rounds_at_random;
    const uint32_t key = at_random ? br_row_key(&step, row.run.table, row.run.row) : 0;
    row.for_each_quad([&](int col, int count, const Quad &quad) {
        Values<QUAD> values = decode_pack(quad);
#pragma unroll
        for (int i = 0; i < QUAD; i++) {
            const uint32_t random = br_column_bits(key, col + i);
            if constexpr (kind == BITROOF_FUSED8)
                values.at[i] = br_trained_level(&step, &coding, values.at[i], random);
            else if (at_random)
                values.at[i] = br_round_at_random(kind, values.at[i], random);
        }
        store_codes(element_address<kind>(codes, col), count, encode_pack<kind>(values));
    });
    if (kind == BITROOF_FUSED8 && row.leads())
        br_store_trailer(8, &coding, codes + row.cols);
}

__device__ void update(const br_training &job, const br_step &step, const Row &row)
{
    if (step.optimizer == BITROOF_OPTIMIZER_DENSE) {
        row.for_each_quad([&](int col, int count, const Quad &sums) {
            store_codes(row.state(row.table.gradient, col), count, Quad(sums));
        });
        return;
    }
    const Range range = optimize(step, choose_move(step, row), row);
    br_row_coding coding = {};
    if (job.has_fused_rows) {
        __syncwarp(); /* all have read the old scale and bias */
        coding = br_choose_row_coding(8, ~row.team.largest_in_warp(~range.least),
                                      row.team.largest_in_warp(range.most));
    }
    branch(TrainedKinds{}, row.table.format.id,
           [&](auto as) { store_row<decltype(as)::KIND>(step, row, coding); });
}

__global__ void __launch_bounds__(BLOCK_THREADS, 4)
    update_kernel(const __grid_constant__ br_training job, const Pooled gradient, int team_shift)
{
    __shared__ Quad shared[BLOCK_THREADS * SHARED_QUADS];
    const Team team(team_shift);
    const int64_t row_quads = job.widest_cols / QUAD, runs = job.progress->runs,
                  within_warp = threadIdx.x % WARP >> team_shift;
    Quad *own = job.wide_sums ? (Quad *)job.wide_sums + team.index * row_quads
                              : shared + (threadIdx.x - team.member) * SHARED_QUADS;
    br_step step = job.backward.step; /* what does not change stays out of the registers */
    step.number = job.progress->step.number;
    step.momentum_correction = job.progress->step.momentum_correction;
    step.squares_correction = job.progress->step.squares_correction;
    for (int64_t at = team.index; at - within_warp < runs; at += teams_in_grid(team_shift)) {
        const br_run run = job.runs[br_min(at, runs - 1)];
        const br_embedding &table = job.lookup.device.tables[run.table];
        const Row row = {team, table, run, at < runs ? (int)table.cols : 0,
                         run.count ? own : (Quad *)job.hot_sums + run.first * row_quads};
        sum_contributions(job, gradient, row);
        update(job, step, row);
    }
}

/* What a block needs of scratch. */
int64_t wide_bytes_of_block(const br_training &job)
{
    const bool fits = job.widest_cols <= WARP * SHARED_QUADS * QUAD;
    return fits ? 0 : BLOCK_THREADS / WARP * job.widest_cols * (int64_t)sizeof(float);
}

int64_t block_count(br_launch_site site, const br_training &job)
{
    const int64_t blocks = br_min(blocks_for(job.lookup.lookups, row_team_shift(job)),
                                  site.processors * BLOCKS_PER_PROCESSOR);
    return br_min(blocks, br_ceil_div(WIDE_SUMS_BYTES, br_max(wide_bytes_of_block(job), 1)));
}

} // namespace

int64_t br_wide_sums_bytes(br_launch_site site, const br_training *job)
{
    return block_count(site, *job) * wide_bytes_of_block(*job);
}

cudaError_t br_launch_update(br_launch_site site, const br_training *job)
{
    return launch(update_kernel, block_count(site, *job), BLOCK_THREADS, site, *job,
                  Pooled(job->lookup.values), row_team_shift(*job));
}
