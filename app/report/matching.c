#include "report/matching.h"

#include "report/rows/comparison.h"

#include <math.h>

/* Where a row has its time, by preference. Only a measurement has an interval. */
static const struct time_keys {
    const char *time, *low, *high;
} time_keys[] = {{BR_KEY(time_s), BR_KEY(time_lo_s), BR_KEY(time_hi_s)},
                 {BR_KEY(b_fp8_e2e_s), BR_KEY(b_fp8_e2e_lo_s), BR_KEY(b_fp8_e2e_hi_s)},
                 {BR_KEY(expected_low_s), NULL, NULL}};

/* The runs of one workload on one device and instruction set. */
typedef struct series {
    const char *workload, *device, *isa;
    br_runs runs;
    bool is_modelled;
    const br_table *last_file;
    struct series *next;    /* of the same workload */
    struct series *partner; /* on the other side */
} series;

typedef struct side {
    GPtrArray *all; /* in the order of their appearance */
    GHashTable *by_workload;
} side;

static void free_series(void *each)
{
    g_free(((series *)each)->runs.times_s);
    g_free(each);
}

static series *find_series(const side *of, const series *like)
{
    series *each = g_hash_table_lookup(of->by_workload, like->workload);
    while (each && (strcmp(each->device, like->device) != 0 || strcmp(each->isa, like->isa) != 0))
        each = each->next;
    return each;
}

static series *add_series(side *of, series first)
{
    series *added = g_new(series, 1);
    *added = first;
    added->next = g_hash_table_lookup(of->by_workload, first.workload);
    g_hash_table_insert(of->by_workload, (char *)first.workload, added);
    g_ptr_array_add(of->all, added);
    return added;
}

/* Of the logarithm of a row's time, from its 95% interval. */
static double variance_of(const br_table *file, int64_t row, const struct time_keys *keys)
{
    const double width =
        keys->low ? log(br_get_real(file, row, keys->high) / br_get_real(file, row, keys->low)) : 0;
    return isfinite(width) ? pow(width / (2 * 1.96), 2) : 0;
}

static void add_run(side *of, const br_table *file, int64_t row)
{
    const struct time_keys *keys = time_keys, *end = time_keys + BR_COUNT(time_keys);
    while (keys < end && !(br_get_real(file, row, keys->time) > 0))
        keys++;
    if (keys == end || !*br_get(file, row, workload))
        return;
    const series named = {br_get(file, row, workload), br_get(file, row, device),
                          br_get(file, row, isa), .is_modelled = !keys->low};
    series *found = find_series(of, &named), *its = found ? found : add_series(of, named);
    br_runs *runs = &its->runs;
    const double time_s = br_get_real(file, row, keys->time);
    /* A shape that a list names twice was measured once, and is no second run. */
    if (its->last_file == file && runs->times_s[runs->count - 1] == time_s)
        return;
    its->last_file = file;
    runs->times_s = g_renew(double, runs->times_s, runs->count + 1);
    runs->times_s[runs->count++] = time_s;
    runs->own_variance += (variance_of(file, row, keys) - runs->own_variance) / (double)runs->count;
}

static side read_side(const br_saved_reports *files)
{
    side of = {g_ptr_array_new_with_free_func(free_series),
               g_hash_table_new(g_str_hash, g_str_equal)};
    for (const br_saved_report *file = files->first; file; file = file->next)
        for (int64_t row = 0; row < file->report.results.row_count; row++)
            add_run(&of, &file->report.results, row);
    return of;
}

static void join(series *a, series *b)
{
    if (a && b && a->is_modelled == b->is_modelled) {
        a->partner = b;
        b->partner = a;
    }
}

/* Among a workload's series. NULL unless exactly one has no partner. */
static series *last_single(series *each)
{
    series *found = NULL;
    for (; each; each = each->next) {
        if (!each->partner && found)
            return NULL;
        found = each->partner ? found : each;
    }
    return found;
}

/* Within a workload like pairs with like, and then the last two, if only two are left. */
static void pair_sides(const side *old, const side *new)
{
    GHashTableIter workloads;
    void *workload, *first;
    g_hash_table_iter_init(&workloads, old->by_workload);
    while (g_hash_table_iter_next(&workloads, &workload, &first)) {
        for (series *each = first; each; each = each->next)
            join(each, find_series(new, each));
        join(last_single(first), last_single(g_hash_table_lookup(new->by_workload, workload)));
    }
}

static br_notes notes_on(const series *old, const series *new, const br_ratio *ratio)
{
    const bool changed = ratio->change == BR_SLOWER || ratio->change == BR_FASTER;
    br_notes notes = {""};
    if (strcmp(old->device, new->device) != 0)
        br_add_note(&notes, "device was %.100s, and is %.100s", old->device, new->device);
    if (strcmp(old->isa, new->isa) != 0)
        br_add_note(&notes, "ISA was %.40s, and is %.40s", *old->isa ? old->isa : "none",
                    *new->isa ? new->isa : "none");
    if (new->is_modelled)
        br_add_note(&notes, "expected times, which are modelled");
    if (ratio->set_aside)
        br_add_note(&notes, "a disturbed run was set aside");
    if (changed && ratio->low <= 1 && ratio->high >= 1)
        br_add_note(&notes, "the runs scatter, but this row stands out from their others");
    return notes;
}

/* One of the two series may be NULL. */
static void add_row(br_table *table, const series *old, const series *new, const br_ratio *ratio)
{
    const series *named = new ? new : old;
    const br_notes notes = old && new ? notes_on(old, new, ratio) : (br_notes){""};
    br_add_row(table);
    br_put_row(table, br_comparison_row, .workload = named->workload,
               .device = *named->device ? named->device : NULL,
               .isa = *named->isa ? named->isa : NULL, .old_s = ratio->old_s, .new_s = ratio->new_s,
               .ratio = ratio->new_s / ratio->old_s, .ratio_lo = ratio->low,
               .ratio_hi = ratio->high, .change = br_change_names[ratio->change],
               .old_runs = old ? old->runs.count : 0, .new_runs = new ? new->runs.count : 0,
               .modelled = named->is_modelled, .notes = notes.text);
}

static br_ratio ratio_of(const series *old, const series *new)
{
    return new->is_modelled ? br_exact_ratio(old->runs.times_s[0], new->runs.times_s[0])
                            : br_estimate_ratio(old->runs, new->runs);
}

static void add_pairs(br_table *results, const GPtrArray *news, double threshold)
{
    g_autofree const series **paired = g_new(const series *, news->len);
    g_autofree br_run_pair *measured = g_new0(br_run_pair, news->len);
    g_autofree br_ratio *ratios = g_new(br_ratio, news->len);
    int64_t count = 0;
    for (guint i = 0; i < news->len; i++) {
        const series *new = news->pdata[i];
        if (!new->partner)
            continue;
        if (!new->is_modelled)
            measured[count] = (br_run_pair){new->partner->runs, new->runs};
        ratios[count] = ratio_of(new->partner, new);
        paired[count++] = new;
    }
    br_find_standouts(measured, ratios, count);
    br_judge_ratios(ratios, count, threshold);
    for (int64_t i = 0; i < count; i++)
        add_row(results, paired[i]->partner, paired[i], &ratios[i]);
}

static void add_singles(br_table *results, const GPtrArray *all, br_change change)
{
    for (guint i = 0; i < all->len; i++) {
        const series *each = all->pdata[i];
        if (each->partner)
            continue;
        const double time_s = ratio_of(each, each).new_s;
        if (change == BR_ONLY_OLD)
            add_row(results, each, NULL, &(br_ratio){time_s, NAN, NAN, NAN, .change = change});
        else
            add_row(results, NULL, each, &(br_ratio){NAN, time_s, NAN, NAN, .change = change});
    }
}

void br_match_runs(const br_saved_reports files[BR_SIDES], double threshold, br_table *results)
{
    const side sides[BR_SIDES] = {read_side(&files[BR_OLD]), read_side(&files[BR_NEW])};
    pair_sides(&sides[BR_OLD], &sides[BR_NEW]);
    add_pairs(results, sides[BR_NEW].all, threshold);
    add_singles(results, sides[BR_OLD].all, BR_ONLY_OLD);
    add_singles(results, sides[BR_NEW].all, BR_ONLY_NEW);
    for (int i = 0; i < BR_SIDES; i++) {
        g_hash_table_unref(sides[i].by_workload);
        g_ptr_array_unref(sides[i].all);
    }
}
