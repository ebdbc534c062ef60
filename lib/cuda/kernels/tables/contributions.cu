/* The backward pass of embedding tables, lookup by lookup: what each contributes to its row, the
 * gradient of its weight, and after the sort, the runs that share a row. */
#include "cuda/kernels/tables/rows.cuh"

namespace
{

__device__ void list(const br_training &job, int64_t position)
{
    const br_lookup &lookup = job.lookup;
    const uint8_t *needs = job.backward.needs_weight_gradients;
    uint32_t row = PRUNED;
    float divisor = 0;
    if (is_in_a_bag(lookup, position)) {
        const Bag bag = Bag::holding(lookup, position);
        const float weight = lookup.weights ? lookup.weights[position] : 1;
        row = (uint32_t)br_row_for(br_index_at(lookup.indices, position),
                                   table_of(lookup, bag.feature).rows);
        divisor = row != PRUNED && (!needs || needs[bag.feature]) ? bag.divisor(lookup) : 0;
        job.by_position[position] = {bag.first_value, weight / bag.divisor(lookup),
                                     lookup.device.features[bag.feature].table};
    }
    job.uses[position] = {min(row, job.no_row), (uint32_t)position};
    if (job.backward.weight_gradients)
        job.divisors[position] = divisor;
}

__global__ void __launch_bounds__(BLOCK_THREADS)
    list_kernel(const __grid_constant__ br_training job)
{
    const int64_t position = Team(0).index;
    if (position == 0)
        *job.progress = {br_begin_step(job.backward.step, job.backward.last_step), 0, 0};
    if (position < job.lookup.lookups)
        list(job, position);
}

__device__ float share_of_dot(const br_training &job, const Pooled &gradient, const Team &team)
{
    const br_contribution lookup = job.by_position[team.index];
    const br_embedding &table = job.lookup.device.tables[lookup.table];
    const uint32_t row = job.uses[team.index].row;
    const int cols = (int)table.cols;
    float sum = 0;
    for (int col = team.member * QUAD; col < cols; col += team.size * QUAD) {
        Values<QUAD> upstream = {};
        branch(WideKinds{}, gradient.kind, [&](auto as) {
            upstream = decode_pack(
                gradient.load<decltype(as)::KIND>(lookup.first_value + col, cols - col));
        });
        const Values<QUAD> values = row_quad<RowKinds>(table, row, col);
#pragma unroll
        for (int i = 0; i < QUAD; i++)
            sum = col + i < cols ? fmaf(upstream.at[i], values.at[i], sum) : sum;
    }
    return sum;
}

__global__ void __launch_bounds__(BLOCK_THREADS)
    weigh_kernel(const __grid_constant__ br_training job, const Pooled gradient, int team_shift)
{
    const Team team(team_shift);
    const bool exists = team.index < job.lookup.lookups;
    const float divisor = exists ? job.divisors[team.index] : 0;
    const float dot = team.sum(divisor != 0 ? share_of_dot(job, gradient, team) : 0);
    if (exists && team.member == 0)
        job.backward.weight_gradients[team.index] = divisor != 0 ? dot / divisor : 0;
}

/* Runs are listed in any order, which changes no result. */
__global__ void __launch_bounds__(BLOCK_THREADS)
    group_kernel(const __grid_constant__ br_training job)
{
    const int64_t first = Team(0).index, count = job.lookup.lookups;
    if (first >= count || job.uses[first].row == job.no_row)
        return;
    const br_use use = job.uses[first];
    const int table = (job.by_row[first] = job.by_position[use.position]).table;
    const auto shares_row = [&](int64_t at) {
        return at < count && job.uses[at].row == use.row &&
               job.by_position[job.uses[at].position].table == table;
    };
    if (first > 0 && shares_row(first - 1))
        return;
    int64_t reach = 1;
    while (shares_row(first + reach))
        reach *= 2;
    const int64_t last = last_passing(first + reach / 2, first + reach - 1, shares_row);
    br_run run = {use.row, table, (uint32_t)first, (uint32_t)(last + 1 - first)};
    if (run.count >= job.hot_length) {
        const unsigned hot = atomicAdd(&job.progress->hot_runs, 1u);
        job.hot_runs[hot] = run;
        run = {use.row, table, hot, 0};
    }
    job.runs[atomicAdd(&job.progress->runs, 1u)] = run;
}

} // namespace

cudaError_t br_launch_listing(br_launch_site site, const br_training *job)
{
    return launch(list_kernel, blocks_for(br_max(job->lookup.lookups, 1), 0), BLOCK_THREADS, site,
                  *job);
}

cudaError_t br_launch_weighing(br_launch_site site, const br_training *job)
{
    const int shift = row_team_shift(*job);
    return launch(weigh_kernel, blocks_for(job->lookup.lookups, shift), BLOCK_THREADS, site, *job,
                  Pooled(job->lookup.values), shift);
}

cudaError_t br_launch_grouping(br_launch_site site, const br_training *job)
{
    return launch(group_kernel, blocks_for(job->lookup.lookups, 0), BLOCK_THREADS, site, *job);
}
