#include "cpu/bags.h"

/* A thread is worth waking for this many lookups. Several tasks each even out their speeds. */
enum { LOOKUPS_PER_THREAD = 1024, TASKS_PER_THREAD = 8 };

static void note_fault(br_faults *tally, int feature, int64_t position, int64_t value)
{
    if (tally->bad_indices == 0 && tally->bad_offsets == 0)
        *tally = (br_faults){.position = position, .value = value, .feature = feature};
    tally->bad_offsets += feature < 0;
    tally->bad_indices += feature >= 0;
}

static bool offsets_are_sound(const br_lookup *lookup)
{
    int64_t before = 0;
    bool falls = false;
    for (int64_t bag = 0; bag <= lookup->bags; bag++) {
        const int64_t offset = br_index_at(lookup->offsets, bag);
        falls |= offset < before;
        before = offset;
    }
    return !falls && before == lookup->lookups;
}

bitroof_status br_repair_offsets(bitroof_context *context, br_lookup *lookup, br_faults *tally)
{
    if (lookup->offsets_are_sound || offsets_are_sound(lookup))
        return BITROOF_OK;
    BR_TRY(br_grow_reserve(context, &context->workspace,
                           (lookup->bags + 1) * (int64_t)sizeof(int64_t)));
    int64_t *repaired = context->workspace.memory;
    for (int64_t bag = 0; bag <= lookup->bags; bag++) {
        const int64_t offset = br_index_at(lookup->offsets, bag);
        repaired[bag] =
            bag == lookup->bags
                ? lookup->lookups
                : br_repaired_offset(offset, bag ? repaired[bag - 1] : 0, lookup->lookups);
        if (tally && repaired[bag] != offset)
            note_fault(tally, -1, bag, offset);
    }
    lookup->offsets = (br_index_array){repaired, true};
    return BITROOF_OK;
}

br_bag_job br_bags_between(const br_lookup *lookup, const br_segment *segment, int64_t first,
                           int64_t end)
{
    const br_embedding *table = &lookup->host.tables[lookup->host.features[segment->feature].table];
    br_bag_job job = {
        .table = table,
        .indices = lookup->indices,
        .offsets = lookup->offsets,
        .weights = lookup->weights,
        .first_bag = first,
        .values = {NULL, lookup->values.format, end - first, table->cols, segment->stride, 1},
        .takes_mean = lookup->pooling == BITROOF_POOLING_MEAN};
    int64_t first_value = segment->first_value + (first - segment->first_bag) * segment->stride;
    if (lookup->pooling == BITROOF_POOLING_NONE) {
        job.offsets.data = NULL;
        job.first_bag = br_index_at(lookup->offsets, first);
        job.values.rows = br_index_at(lookup->offsets, end) - job.first_bag;
        first_value = job.first_bag * segment->stride;
    }
    if (lookup->values.data)
        job.values.data = br_view_address(&lookup->values, 0, first_value);
    return job;
}

typedef struct tour {
    const br_lookup *lookup;
    br_bag_visitor *visit;
    void *user;
    int64_t task_work;
} tour;

/* The first bag with this much work before it, where a bag costs one lookup more than it has. */
static int64_t bag_after(const br_lookup *lookup, int64_t work)
{
    int64_t low = 0, high = lookup->bags;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (br_index_at(lookup->offsets, middle) + middle < work)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void visit_share(const void *argument, int64_t task, int worker)
{
    (void)worker;
    const tour *job = argument;
    const br_lookup *lookup = job->lookup;
    const int64_t end = bag_after(lookup, (task + 1) * job->task_work);
    for (int64_t bag = bag_after(lookup, task * job->task_work); bag < end;) {
        const br_segment segment =
            br_segment_at(lookup, &lookup->host, br_segment_holding(lookup, &lookup->host, bag));
        const int64_t next = br_min(end, segment.first_bag + segment.bags);
        const br_bag_job bags = br_bags_between(lookup, &segment, bag, next);
        job->visit(&bags, segment.feature, job->user);
        bag = next;
    }
}

bitroof_status br_visit_bags(bitroof_context *context, const br_lookup *lookup,
                             br_bag_visitor *visit, void *user)
{
    br_cpu *cpu = context->state;
    const int64_t work = lookup->lookups + lookup->bags;
    const int64_t threads = br_cpu_threads_for(cpu, work, LOOKUPS_PER_THREAD);
    const int64_t tasks =
        threads < cpu->pool.threads || threads == 1 ? threads : threads * TASKS_PER_THREAD;
    const tour job = {lookup, visit, user, br_ceil_div(work, tasks)};
    return br_pool_run(&cpu->pool, visit_share, &job, tasks, &context->error);
}

static void tally_run(const br_bag_job *bags, int feature, void *tally)
{
    const int64_t end = br_bag_start(bags, bags->values.rows);
    for (int64_t position = br_bag_start(bags, 0); position < end; position++) {
        const int64_t index = br_index_at(bags->indices, position);
        if (br_is_bad_index(index, bags->table->rows))
            note_fault(tally, feature, position, index);
    }
}

void br_tally_bad_indices(const br_lookup *lookup, br_faults *tally)
{
    visit_share(&(tour){lookup, tally_run, tally, lookup->lookups + lookup->bags}, 0, 0);
}
