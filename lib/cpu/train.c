/* The backward pass of a set of tables. A task takes one part of one table's rows: it lists their
 * contributions, sorts them and updates the rows. So no two tasks touch one row, and its sum has
 * the same order however the rows are dealt out. */
#include "cpu/bags.h"
#include "cpu/contributions.h"

/* Each part searches all of its table's lookups, so tables are cut only to keep the threads busy,
 * or to keep the lists of a huge request to about half a byte for each lookup. */
enum { LEAST_PART = 2048, PARTS_PER_THREAD = 2, SMALL_PART = 1 << 19, MOST_PARTS_PER_THREAD = 64 };

/* With more, it pays to search a byte for each lookup rather than its index. */
enum { MOST_UNLABELLED_PARTS = 8 };

typedef struct plan {
    int64_t part_lookups, most_parts;
    int64_t list_capacity, list_bytes, label_bytes;
} plan;

typedef struct training {
    const br_table_kernels *kernels;
    const br_lookup *lookup;
    const br_backward *backward;
    br_step step;
    plan plan;
    uint8_t *scratch, *labels;
    int64_t worker_bytes, sums_bytes;
} training;

static plan plan_for(int threads, int64_t lookups, int64_t most_in_one_table)
{
    const int64_t for_threads =
        threads == 1 ? lookups : br_ceil_div(lookups, (int64_t)PARTS_PER_THREAD * threads);
    const int64_t for_memory = br_max(SMALL_PART, lookups / threads / MOST_PARTS_PER_THREAD);
    const int64_t part_lookups = br_max(LEAST_PART, br_min(for_threads, for_memory));
    const int64_t most_parts = br_ceil_div(most_in_one_table, part_lookups);
    const int64_t capacity = br_min(most_in_one_table + 1, for_memory + for_memory / 4);
    return (plan){part_lookups, most_parts, capacity,
                  br_round_up(2 * capacity * (int64_t)sizeof(br_contribution), BR_CACHE_LINE_BYTES),
                  most_parts > MOST_UNLABELLED_PARTS ? lookups : 0};
}

int64_t br_cpu_training_bytes(const bitroof_context *context, int64_t lookups,
                              int64_t most_in_one_table)
{
    const int threads = context->device.threads;
    const plan sizes = plan_for(threads, lookups, most_in_one_table);
    return br_size_sum(br_size_product(sizes.list_bytes, threads), sizes.label_bytes);
}

static int64_t parts_of(const training *job, const br_embedding *table)
{
    return br_ceil_div(br_table_lookups(job->lookup, table), job->plan.part_lookups);
}

static void label_run(const br_bag_job *bags, int feature, void *user)
{
    (void)feature;
    const training *job = user;
    const int64_t parts = parts_of(job, bags->table);
    if (parts > MOST_UNLABELLED_PARTS)
        br_label_parts(bags, parts, job->labels);
}

static void train_part(const void *argument, int64_t task, int worker)
{
    const training *job = argument;
    const int number = (int)(task / job->plan.most_parts);
    const br_embedding *table = &job->lookup->host.tables[number];
    const int64_t parts = parts_of(job, table);
    const br_row_share part = {task % job->plan.most_parts, parts,
                               parts > MOST_UNLABELLED_PARTS ? job->labels : NULL};
    if (part.index >= part.count)
        return;
    uint8_t *scratch = job->scratch + worker * job->worker_bytes;
    const br_list_room room = {(br_contribution *)(scratch + job->sums_bytes),
                               job->plan.list_capacity};
    br_update_part(job->lookup, part, room, job->kernels->update,
                   (br_update_job){.table = table,
                                   .table_number = number,
                                   .step = &job->step,
                                   .gradient_format = job->lookup->values.format,
                                   .sums = (float *)scratch});
}

/* The scratch has one row's sums and a list for each worker, and then the labels. */
static bitroof_status plan_parts(bitroof_context *context, training *job)
{
    const br_lookup *lookup = job->lookup;
    const int threads = context->device.threads;
    int64_t cols = 0, most_in_one_table = 0;
    for (int i = 0; i < lookup->table_count; i++) {
        const br_embedding *table = &lookup->host.tables[i];
        most_in_one_table = br_max(most_in_one_table, br_table_lookups(lookup, table));
        cols = br_max(cols, table->cols);
    }
    job->plan = plan_for(threads, lookup->lookups, most_in_one_table);
    job->sums_bytes = br_round_up(cols * (int64_t)sizeof(float), BR_CACHE_LINE_BYTES);
    job->worker_bytes = job->sums_bytes + job->plan.list_bytes;
    const int64_t bytes = br_size_product(job->worker_bytes, threads);
    BR_TRY(
        br_cpu_scratch(context, br_size_sum(bytes, job->plan.label_bytes), (void **)&job->scratch));
    job->labels = job->scratch + bytes;
    return job->plan.label_bytes ? br_visit_bags(context, lookup, label_run, job) : BITROOF_OK;
}

static void weigh_run(const br_bag_job *bags, int feature, void *user)
{
    const training *job = user;
    const uint8_t *needs = job->backward->needs_weight_gradients;
    if (!needs || needs[feature])
        job->kernels->weigh(bags, job->backward->weight_gradients);
}

static void clear_gradient(const void *lookup, int64_t task, int worker)
{
    (void)worker;
    const br_embedding *table = &((const br_lookup *)lookup)->host.tables[task];
    memset(table->gradient, 0, (size_t)(table->rows * table->cols) * sizeof(float));
}

bitroof_status br_cpu_train(bitroof_context *context, const br_lookup *lookup,
                            const br_backward *backward)
{
    br_cpu *cpu = context->state;
    br_lookup sound = *lookup;
    training job = {.kernels = &cpu->kernels.tables, .lookup = &sound, .backward = backward};
    const bitroof_optimizer optimizer = backward->step.optimizer;
    if (sound.lookups) { /* what can run out of memory comes before anything is changed */
        BR_TRY(br_repair_offsets(context, &sound, NULL));
        if (optimizer != BITROOF_OPTIMIZER_NONE)
            BR_TRY(plan_parts(context, &job));
    }
    job.step = br_begin_step(backward->step, backward->last_step);
    if (optimizer == BITROOF_OPTIMIZER_DENSE)
        BR_TRY(br_pool_run(&cpu->pool, clear_gradient, &sound, sound.table_count, &context->error));
    if (backward->weight_gradients && sound.lookups) {
        memset(backward->weight_gradients, 0, (size_t)sound.lookups * sizeof(float));
        BR_TRY(br_visit_bags(context, &sound, weigh_run, &job));
    }
    return br_pool_run(&cpu->pool, train_part, &job, sound.table_count * job.plan.most_parts,
                       &context->error);
}
