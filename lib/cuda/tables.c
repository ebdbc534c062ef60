/* The passes over embedding tables. Only kernels read the request, so the host sizes everything by
 * its counts. */
#include "core/arena.h"
#include "cuda/gpu.h"
#include "cuda/kernels/tables/launchers.h"

#include <inttypes.h>

/* A team takes some microseconds over so many contributions. Wide rows need more to be hot, so that
 * their sums take at most 8 bytes for each lookup. */
enum { LEAST_HOT_LENGTH = 64, HOT_COLS_PER_LOOKUP = 2 };

/* Makes the offsets sound. Faults are counted unless the tally is NULL. */
static bitroof_status check_bounds(bitroof_context *context, br_lookup *lookup, br_faults *tally)
{
    br_gpu *gpu = context->state;
    if (!lookup->offsets_are_sound) {
        void *repaired;
        BR_TRY(br_grow_scratch(context, &gpu->offsets,
                               (lookup->bags + 1) * (int64_t)sizeof(int64_t), &repaired));
        BR_TRY_CUDA(context,
                    br_launch_offset_repair(gpu->site, lookup, repaired, gpu->reduction, tally),
                    "checking offsets");
        lookup->offsets = (br_index_array){repaired, true};
    }
    if (!tally || lookup->lookups == 0)
        return BITROOF_OK;
    return br_cuda_status(context, br_launch_index_check(gpu->site, lookup, gpu->reduction, tally),
                          "checking indices");
}

bitroof_status br_cuda_count_faults(bitroof_context *context, const br_lookup *given,
                                    br_faults *tally)
{
    BR_ON_GPU(context);
    br_lookup lookup = *given;
    return check_bounds(context, &lookup, tally);
}

bitroof_status br_cuda_look_up(bitroof_context *context, const br_lookup *given)
{
    BR_ON_GPU(context);
    const br_gpu *gpu = context->state;
    br_lookup lookup = *given;
    BR_TRY(check_bounds(context, &lookup, lookup.faults));
    return br_cuda_status(context, br_launch_pool(gpu->site, &lookup), "launching a lookup");
}

bitroof_status br_cuda_probe_gather(bitroof_context *context, const br_lookup *given, int variant)
{
    BR_ON_GPU(context);
    const br_gpu *gpu = context->state;
    br_lookup lookup = *given;
    if (lookup.lookups == 0)
        return BITROOF_OK;
    BR_TRY(check_bounds(context, &lookup, NULL));
    return br_cuda_status(context,
                          br_launch_gather(gpu->site, &lookup, variant, &gpu->reduction->sink),
                          "launching a probe");
}

static void *take_array(br_arena *arena, int64_t count, size_t bytes_each)
{
    return br_take_unless_empty(arena, br_size_product(count, (int64_t)bytes_each));
}

/* Returns the bytes that it takes. `memory` may be NULL. */
static int64_t lay_out_scratch(br_launch_site site, br_training *job, void *memory)
{
    br_arena arena = {memory, 0};
    const int64_t lookups = job->lookup.lookups;
    job->hot_length = br_max(LEAST_HOT_LENGTH, job->widest_cols / HOT_COLS_PER_LOOKUP);
    const int64_t hot_rows = lookups / job->hot_length;
    job->progress = take_array(&arena, 1, sizeof(br_progress));
    job->by_position = take_array(&arena, lookups, sizeof(br_contribution));
    job->by_row = take_array(&arena, lookups, sizeof(br_contribution));
    job->uses = take_array(&arena, lookups, sizeof(br_use));
    job->spare_uses = take_array(&arena, lookups, sizeof(br_use));
    job->divisors = take_array(&arena, lookups, sizeof(float));
    job->sort_counts = take_array(&arena, br_sort_count_bytes(lookups), 1);
    job->runs = take_array(&arena, lookups, sizeof(br_run));
    job->hot_runs = take_array(&arena, hot_rows, sizeof(br_run));
    job->hot_sums = take_array(&arena, hot_rows * job->widest_cols, sizeof(float));
    job->wide_sums = take_array(&arena, br_wide_sums_bytes(site, job), 1);
    return arena.bytes;
}

int64_t br_cuda_training_bytes(const bitroof_context *context, int64_t lookups,
                               int64_t most_in_one_table)
{
    (void)most_in_one_table; /* all tables are sorted at once */
    br_training job = {.lookup.lookups = lookups,
                       .widest_cols = (int64_t)LEAST_HOT_LENGTH * HOT_COLS_PER_LOOKUP};
    return lay_out_scratch(((const br_gpu *)context->state)->site, &job, NULL);
}

static bitroof_status plan_training(bitroof_context *context, br_training *job)
{
    br_gpu *gpu = context->state;
    const br_lookup *lookup = &job->lookup;
    if (lookup->lookups > INT32_MAX)
        return br_fail(&context->error, BITROOF_UNSUPPORTED,
                       "request: has %" PRId64 " lookups, but a GPU trains on at most 2^31 - 1",
                       lookup->lookups);
    for (int i = 0; i < lookup->table_count; i++) {
        const br_embedding *table = &lookup->host.tables[i];
        job->widest_cols = br_max(job->widest_cols, br_round_up(table->cols, 4));
        job->no_row = (uint32_t)br_max(job->no_row, table->rows);
        job->has_fused_rows |= table->format.family == BR_FAMILY_FUSED;
    }
    void *memory;
    BR_TRY(br_grow_scratch(context, &gpu->scratch, lay_out_scratch(gpu->site, job, NULL), &memory));
    lay_out_scratch(gpu->site, job, memory);
    return BITROOF_OK;
}

static bitroof_status update_rows(bitroof_context *context, br_training *job)
{
    const br_launch_site site = ((const br_gpu *)context->state)->site;
    BR_TRY_CUDA(context, br_launch_sort(site, job), "sorting lookups");
    BR_TRY_CUDA(context, br_launch_grouping(site, job), "grouping lookups");
    BR_TRY_CUDA(context, br_launch_hot_sums(site, job), "summing hot rows");
    return br_cuda_status(context, br_launch_update(site, job), "launching the optimizer");
}

bitroof_status br_cuda_train(bitroof_context *context, const br_lookup *lookup,
                             const br_backward *backward)
{
    BR_ON_GPU(context);
    const br_gpu *gpu = context->state;
    const bitroof_optimizer optimizer = backward->step.optimizer;
    br_training job = {.lookup = *lookup, .backward = *backward};
    BR_TRY(plan_training(context, &job));
    if (lookup->lookups)
        BR_TRY(check_bounds(context, &job.lookup, NULL));
    BR_TRY_CUDA(context, br_launch_listing(gpu->site, &job), "listing lookups");
    for (int i = 0; i < lookup->table_count && optimizer == BITROOF_OPTIMIZER_DENSE; i++) {
        const br_embedding *table = &lookup->host.tables[i];
        BR_TRY(br_cuda_fill(context, table->gradient, 0,
                            table->rows * table->cols * (int64_t)sizeof(float)));
    }
    if (lookup->lookups == 0)
        return BITROOF_OK;
    if (backward->weight_gradients)
        BR_TRY_CUDA(context, br_launch_weighing(gpu->site, &job), "launching weights' gradients");
    return optimizer == BITROOF_OPTIMIZER_NONE ? BITROOF_OK : update_rows(context, &job);
}
