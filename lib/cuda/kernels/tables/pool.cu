/* The forward pass of embedding tables, and its roof. A team has one bag, and each of its threads
 * sums a pack of columns in the order of the positions. Threads exchange nothing, so bags of any
 * lengths share a warp. */
#include "cuda/kernels/tables/rows.cuh"

namespace
{

constexpr int ROWS_IN_FLIGHT = 4, SECTOR_BYTES = 32;

template <Kind kind> constexpr int LENGTH = STORED_PACK<kind>;

__host__ __device__ int pack_length(const br_embedding &table)
{
    return table.format.id == BITROOF_FP32 ? LENGTH<BITROOF_FP32> : PACK;
}

struct Pool {
    br_lookup lookup;
    Pooled out;
    int team_shift;
};

/* The rows of `count` positions, and after those PRUNED. */
template <int most> struct Rows {
    uint32_t at[most];

    __device__ Rows(br_index_array indices, int64_t first, int count, int64_t table_rows)
    {
        if (indices.has_64_bits)
            load((const int64_t *)indices.data + first, count, table_rows);
        else
            load((const int32_t *)indices.data + first, count, table_rows);
    }

    /* br_integer would make each load wait for the one before. */
    template <class Index> __device__ void load(const Index *from, int count, int64_t table_rows)
    {
        Index indices[most];
#pragma unroll
        for (int i = 0; i < most; i++)
            indices[i] = i < count ? from[i] : (Index)BR_PRUNED;
#pragma unroll
        for (int i = 0; i < most; i++)
            at[i] = (uint32_t)br_row_for(indices[i], table_rows);
    }
};

template <Kind kind, class Piece>
__device__ void add_rows(const br_lookup &lookup, const Bag &bag, int64_t table_rows,
                         const Columns<kind, LENGTH<kind>> &columns, Piece piece, Values<> &sums)
{
    /* A pack in more than two pieces has enough loads of its own. */
    constexpr int IN_FLIGHT =
        sizeof(Raw<kind, LENGTH<kind>>) > 2 * sizeof piece ? 1 : ROWS_IN_FLIGHT;
#pragma unroll 1
    for (int64_t first = bag.start; first < bag.end; first += IN_FLIGHT) {
        const int count = (int)br_min(bag.end - first, IN_FLIGHT);
        float weights[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            weights[i] = i < count && lookup.weights ? lookup.weights[first + i] : 1;
        const Rows<IN_FLIGHT> rows(lookup.indices, first, count, table_rows);
        decltype(columns.load(0, piece)) packs[IN_FLIGHT] = {};
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (rows.at[i] != PRUNED)
                packs[i] = columns.load(rows.at[i], piece);
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (rows.at[i] != PRUNED)
                columns.add(packs[i], weights[i], sums);
    }
}

__global__ void __launch_bounds__(BLOCK_THREADS) pool_kernel(const __grid_constant__ Pool job)
{
    const br_lookup &lookup = job.lookup;
    const Team team(job.team_shift);
    const bool pools = lookup.pooling != BITROOF_POOLING_NONE;
    if (pools ? team.index >= lookup.bags : !is_in_a_bag(lookup, team.index))
        return;
    const Bag bag =
        pools ? Bag::numbered(
                    lookup,
                    segment_at(lookup, br_segment_holding(&lookup, &lookup.device, team.index)),
                    team.index)
              : Bag::holding(lookup, team.index);
    const bool keeps_signed_zeros = !pools && br_index_at(lookup.indices, bag.start) != BR_PRUNED;
    const br_embedding &table = table_of(lookup, bag.feature);
    const int cols = (int)table.cols, length = pack_length(table);
    const float divisor = bag.divisor(lookup);
    for (int col = team.member * length; col < cols; col += team.size * length) {
        Values<> sums = all_equal_to<PACK>(keeps_signed_zeros ? -0.0f : 0.0f);
        branch(RowKinds{}, row_kind(table), [&](auto as) {
            constexpr Kind KIND = decltype(as)::KIND;
            const Columns<KIND, LENGTH<KIND>> columns(table, col);
            columns.choose_piece(
                [&](auto piece) { add_rows<KIND>(lookup, bag, table.rows, columns, piece, sums); });
        });
        if (divisor != 1) {
#pragma unroll
            for (float &sum : sums.at)
                sum /= divisor;
        }
        job.out.store(bag.first_value + col, min(cols - col, length), sums);
    }
}

/* A team is as large as the mean of what the features' tables ask for. */
template <class Threads> int mean_team_shift(const br_lookup &lookup, Threads threads_for)
{
    int64_t threads = 0;
    for (int i = 0; i < lookup.table_count; i++)
        threads += threads_for(lookup.host.tables[i]) * lookup.host.tables[i].feature_count;
    return ceil_log2(br_min(br_ceil_div(threads, lookup.feature_count), BLOCK_THREADS));
}

/* Memory moves in sectors, so one byte of each costs it as much as the whole row. */
template <int in_flight>
__device__ unsigned touch_rows(const br_lookup &lookup, const br_embedding &table, const Team &team,
                               int64_t first, int count)
{
    const int last = (int)br_row_bytes(&table.format, table.cols) - 1;
    const Rows<in_flight> rows(lookup.indices, first, count, table.rows);
    unsigned digest = 0;
    for (int at = team.member * SECTOR_BYTES; at <= last; at += team.size * SECTOR_BYTES) {
        const int spill = at + SECTOR_BYTES > last ? last : at; /* where a row starts mid-sector */
#pragma unroll
        for (int i = 0; i < in_flight; i++) {
            const uint8_t *row = br_row_address(&table, rows.at[i] == PRUNED ? 0 : rows.at[i]);
            digest += row[at] + row[spill];
        }
    }
    return digest;
}

template <int in_flight>
__global__ void __launch_bounds__(BLOCK_THREADS)
    gather_kernel(const __grid_constant__ br_lookup lookup, int team_shift, unsigned *sink)
{
    const Team team(team_shift);
    const int64_t end = br_min((team.index + 1) * in_flight, lookup.lookups);
    unsigned digest = 0;
    for (int64_t first = br_max(team.index * in_flight, start_of(lookup, 0)); first < end;) {
        const br_segment segment = segment_of_position(lookup, first);
        const int64_t next =
            br_min(end, br_max(start_of(lookup, segment.first_bag + segment.bags), first + 1));
        digest += touch_rows<in_flight>(lookup, table_of(lookup, segment.feature), team, first,
                                        (int)(next - first));
        first = next;
    }
    if (digest == UNLIKELY_DIGEST)
        *sink = digest;
}

} // namespace

cudaError_t br_launch_pool(br_launch_site site, const br_lookup *lookup)
{
    const int shift = mean_team_shift(*lookup, [](const br_embedding &table) {
        return br_ceil_div(table.cols, pack_length(table));
    });
    const int64_t bags = lookup->pooling == BITROOF_POOLING_NONE ? lookup->lookups : lookup->bags;
    return launch(pool_kernel, blocks_for(br_max(bags, 1), shift), BLOCK_THREADS, site,
                  Pool{*lookup, lookup->values, shift});
}

cudaError_t br_launch_gather(br_launch_site site, const br_lookup *lookup, int variant,
                             unsigned *sink)
{
    decltype(gather_kernel<1>) *const kernels[BR_GPU_PROBE_VARIANTS] = {
        gather_kernel<1>, gather_kernel<2>, gather_kernel<4>, gather_kernel<8>};
    const int shift = mean_team_shift(*lookup, [](const br_embedding &table) {
        return br_ceil_div(br_row_bytes(&table.format, table.cols), SECTOR_BYTES);
    });
    return launch(kernels[variant], blocks_for(br_ceil_div(lookup->lookups, 1 << variant), shift),
                  BLOCK_THREADS, site, *lookup, shift, sink);
}
