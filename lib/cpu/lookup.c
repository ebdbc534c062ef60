/* The passes that only read a set of tables. Kernels just tell whether an index was bad, so the
 * faults are counted afterward, and only then. */
#include "cpu/bags.h"

#include <stdatomic.h>

typedef struct pass {
    const br_table_kernels *kernels;
    int variant;
    bool outgrows_cache;
    atomic_uint findings;
} pass;

static void scan_run(const br_bag_job *bags, int feature, void *user)
{
    (void)feature;
    const br_index_array indices = bags->indices;
    const int64_t rows = bags->table->rows, end = br_bag_start(bags, bags->values.rows);
    for (int64_t position = br_bag_start(bags, 0); position < end; position++)
        if (br_is_bad_index(br_index_at(indices, position), rows))
            atomic_store_explicit(&((pass *)user)->findings, 1, memory_order_relaxed);
}

static bool is_whole_lines(const br_view *values)
{
    const int64_t sizes =
        br_view_stride_bytes(values) | br_format_bytes(values->format, values->cols);
    return ((uintptr_t)values->data | (uintptr_t)sizes) % BR_CACHE_LINE_BYTES == 0;
}

static void pool_run(const br_bag_job *bags, int feature, void *user)
{
    (void)feature;
    pass *job = user;
    br_bag_job run = *bags;
    run.bypass_cache = job->outgrows_cache && is_whole_lines(&bags->values);
    run.fetches_to_l1 = job->kernels->fetches_to_l1;
    if (job->kernels->pool(&run))
        atomic_store(&job->findings, 1);
}

static void gather_run(const br_bag_job *bags, int feature, void *user)
{
    (void)feature;
    pass *job = user;
    atomic_fetch_xor(&job->findings, job->kernels->gather(bags, job->variant));
}

static bitroof_status run_pass(bitroof_context *context, br_lookup lookup, br_bag_visitor *visit,
                               pass *job, br_faults *tally)
{
    job->kernels = &((const br_cpu *)context->state)->kernels.tables;
    BR_TRY(br_repair_offsets(context, &lookup, tally));
    BR_TRY(br_visit_bags(context, &lookup, visit, job));
    if (tally && job->findings)
        br_tally_bad_indices(&lookup, tally);
    return BITROOF_OK;
}

bitroof_status br_cpu_count_faults(bitroof_context *context, const br_lookup *lookup,
                                   br_faults *tally)
{
    return run_pass(context, *lookup, scan_run, &(pass){0}, tally);
}

/* The first table's rows stand for all. */
bitroof_status br_cpu_look_up(bitroof_context *context, const br_lookup *lookup)
{
    const br_view *out = &lookup->values;
    const int64_t bytes =
        br_size_sum(br_size_product(lookup->lookups, lookup->host.tables[0].stride_bytes),
                    br_format_bytes(out->format, out->rows * out->cols));
    pass job = {.outgrows_cache = bytes > br_last_cache_bytes(&context->device)};
    return run_pass(context, *lookup, pool_run, &job, lookup->faults);
}

bitroof_status br_cpu_probe_gather(bitroof_context *context, const br_lookup *lookup, int variant)
{
    return run_pass(context, *lookup, gather_run, &(pass){.variant = variant}, NULL);
}
