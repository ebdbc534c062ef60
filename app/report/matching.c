#include "report/matching.h"

#include "core/array.h"
#include "private.h"
#include "report/row_order.h"
#include "report/standout.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *const br_outcome_names[BR_OUTCOME_COUNT] = {"slower",  "faster",   "same",
                                                        "unclear", "only_old", "only_new"};

/* Where a row has its time, by preference. Only a measurement has an interval. */
static const struct time_keys {
    const char *time, *low, *high;
} time_keys[] = {{"time_s", "time_lo_s", "time_hi_s"},
                 {"b_fp8_e2e_s", "b_fp8_e2e_lo_s", "b_fp8_e2e_hi_s"},
                 {"expected_low_s", NULL, NULL}};

/* The runs of one workload on one device and instruction set. */
typedef struct series {
    br_row_name name;
    br_runs runs;
    bool is_modelled;
    int64_t first_seen;
    struct series *partner;
} series;

typedef struct side {
    br_table timings; /* a row for each run of each workload */
    double *times_s;
    series *all; /* in the order of their names */
    int64_t count;
} side;

static void add_timing(br_table *timings, const br_table *results, int64_t row)
{
    const struct time_keys *keys = time_keys, *end = time_keys + BR_COUNT(time_keys);
    while (keys < end && !(br_get_real(results, row, keys->time) > 0))
        keys++;
    const br_row_name name = br_name_of_row(results, row);
    if (keys == end || !*name.workload)
        return;
    br_add_row(timings);
    br_put_constant(timings, "workload", name.workload);
    br_put_constant(timings, "device", name.device);
    br_put_constant(timings, "isa", name.isa);
    br_put_real(timings, "time_s", br_get_real(results, row, keys->time));
    if (!keys->low)
        return;
    const double width =
        log(br_get_real(results, row, keys->high) / br_get_real(results, row, keys->low));
    br_put_real(timings, "variance", isfinite(width) ? pow(width / (2 * 1.96), 2) : 0);
}

/* A shape that a list names twice was measured once, and is no second run. */
static bool repeats_in_file(const br_table *timings, int64_t row, int64_t previous)
{
    static const char *const keys[] = {"file", "time_s", NULL};
    return br_rows_agree(timings, row, timings, previous, keys);
}

static void form_series(side *of, const int64_t *by_name)
{
    const br_table *timings = &of->timings;
    series *last = NULL;
    for (int64_t i = 0; i < timings->row_count; i++) {
        const int64_t row = by_name[i];
        const br_row_name name = br_name_of_row(timings, row);
        const double variance = br_get_real(timings, row, "variance");
        if (!last || br_compare_row_names(last->name, name) != 0) {
            last = &of->all[of->count++];
            *last = (series){name, {.times_s = of->times_s + i}, isnan(variance), row, NULL};
        } else if (repeats_in_file(timings, row, by_name[i - 1])) {
            continue;
        }
        br_runs *runs = &last->runs;
        runs->times_s[runs->count++] = br_get_real(timings, row, "time_s");
        runs->own_variance += (fmax(variance, 0) - runs->own_variance) / (double)runs->count;
    }
}

static bool read_side(const br_saved_reports *files, side *of)
{
    for (int64_t file = 0; file < files->count; file++) {
        const br_table *results = &files->items[file].report.results;
        for (int64_t row = 0; row < results->row_count; row++) {
            const int64_t before = of->timings.row_count;
            add_timing(&of->timings, results, row);
            if (of->timings.row_count > before)
                br_put_integer(&of->timings, "file", file);
        }
    }
    int64_t *by_name = br_order_by_name(&of->timings);
    of->times_s = calloc((size_t)of->timings.row_count + 1, sizeof *of->times_s);
    of->all = calloc((size_t)of->timings.row_count + 1, sizeof *of->all);
    const bool ready = by_name && of->times_s && of->all && !of->timings.out_of_memory;
    if (ready)
        form_series(of, by_name);
    free(by_name);
    return ready;
}

typedef struct span {
    series *first, *end;
} span;

static void join(series *a, series *b)
{
    if (a && b && a->is_modelled == b->is_modelled) {
        a->partner = b;
        b->partner = a;
    }
}

/* NULL unless there is exactly one. */
static series *last_single(span all)
{
    series *found = NULL;
    for (series *each = all.first; each < all.end; each++) {
        if (!each->partner && found)
            return NULL;
        found = each->partner ? found : each;
    }
    return found;
}

/* Of one workload. Like pairs with like, and then the last two, if only two are left. */
static void pair_workload(span olds, span news)
{
    for (series *a = olds.first; a < olds.end; a++)
        for (series *b = news.first; b < news.end; b++)
            if (br_compare_row_names(a->name, b->name) == 0)
                join(a, b);
    join(last_single(olds), last_single(news));
}

/* Moves *next past the series of this workload, and past those before them. */
static span take_workload(series **next, const side *of, const char *workload)
{
    const series *end = of->all + of->count;
    while (*next < end && strcmp((*next)->name.workload, workload) < 0)
        ++*next;
    series *first = *next;
    while (*next < end && strcmp((*next)->name.workload, workload) == 0)
        ++*next;
    return (span){first, *next};
}

static void pair_sides(side sides[BR_SIDES])
{
    series *next_old = sides[BR_OLD].all, *next_new = sides[BR_NEW].all;
    while (next_old < sides[BR_OLD].all + sides[BR_OLD].count) {
        const char *workload = next_old->name.workload;
        const span olds = take_workload(&next_old, &sides[BR_OLD], workload);
        pair_workload(olds, take_workload(&next_new, &sides[BR_NEW], workload));
    }
}

static void put_notes(br_table *table, const series *old, const series *new, const br_ratio *ratio)
{
    const bool changed = ratio->change == BR_SLOWER || ratio->change == BR_FASTER;
    br_notes notes = {""};
    if (strcmp(old->name.device, new->name.device) != 0)
        br_add_note(&notes, "device was %.100s, and is %.100s", old->name.device, new->name.device);
    if (strcmp(old->name.isa, new->name.isa) != 0)
        br_add_note(&notes, "ISA was %.40s, and is %.40s", *old->name.isa ? old->name.isa : "none",
                    *new->name.isa ? new->name.isa : "none");
    if (new->is_modelled)
        br_add_note(&notes, "expected times, which are modelled");
    if (ratio->set_aside)
        br_add_note(&notes, "a disturbed run was set aside");
    if (changed && ratio->low <= 1 && ratio->high >= 1)
        br_add_note(&notes, "the runs scatter, but this row stands out from their others");
    br_put_text(table, "notes", notes.text);
}

/* One of the two may be NULL, and then `ratio` is of the other with itself. */
static void add_row(br_table *table, const series *old, const series *new, const br_ratio *ratio)
{
    const br_row_name name = (new ? new : old)->name;
    const int outcome = !new ? BR_ONLY_OLD : !old ? BR_ONLY_NEW : (int)ratio->change;
    const double known = old && new ? 1 : NAN;
    br_add_row(table);
    br_put_text(table, "workload", name.workload);
    br_put_text(table, "device", *name.device ? name.device : NULL);
    br_put_text(table, "isa", *name.isa ? name.isa : NULL);
    br_put_real(table, "old_s", old ? ratio->old_s : NAN);
    br_put_real(table, "new_s", new ? ratio->new_s : NAN);
    br_put_real(table, "ratio", known * ratio->new_s / ratio->old_s);
    br_put_real(table, "ratio_lo", known * ratio->low);
    br_put_real(table, "ratio_hi", known * ratio->high);
    br_put_constant(table, "change", br_outcome_names[outcome]);
    br_put_integer(table, "old_runs", old ? old->runs.count : 0);
    br_put_integer(table, "new_runs", new ? new->runs.count : 0);
    br_put_boolean(table, "modelled", (new ? new : old)->is_modelled);
    if (old && new)
        put_notes(table, old, new, ratio);
    else
        br_put_text(table, "notes", "");
}

static br_ratio ratio_of(const series *old, const series *new)
{
    return new->is_modelled ? br_exact_ratio(old->runs.times_s[0], new->runs.times_s[0])
                            : br_estimate_ratio(old->runs, new->runs);
}

static int compare_by_appearance(const void *first, const void *second)
{
    return br_order_of((*(series *const *)first)->first_seen,
                       (*(series *const *)second)->first_seen);
}

/* Gives how many of the side's series have a partner, or lack one, and lists them. */
static int64_t list_series(const side *of, bool paired, series **list)
{
    int64_t count = 0;
    for (series *each = of->all; each < of->all + of->count; each++)
        if (paired == (each->partner != NULL))
            list[count++] = each;
    qsort(list, (size_t)count, sizeof(series *), compare_by_appearance);
    return count;
}

static bool judge_pairs(series *const *news, int64_t count, double threshold, br_ratio *ratios)
{
    br_run_pair *measured = calloc((size_t)count + 1, sizeof *measured);
    if (!measured)
        return false;
    for (int64_t i = 0; i < count; i++) {
        ratios[i] = ratio_of(news[i]->partner, news[i]);
        if (!news[i]->is_modelled)
            measured[i] = (br_run_pair){news[i]->partner->runs, news[i]->runs};
    }
    const bool done =
        br_find_standouts(measured, ratios, count) && br_judge_ratios(ratios, count, threshold);
    free(measured);
    return done;
}

static bool add_rows(const side sides[BR_SIDES], double threshold, series **list, br_ratio *ratios,
                     br_table *results)
{
    const int64_t pairs = list_series(&sides[BR_NEW], true, list);
    if (!judge_pairs(list, pairs, threshold, ratios))
        return false;
    for (int64_t i = 0; i < pairs; i++)
        add_row(results, list[i]->partner, list[i], &ratios[i]);
    for (int which = BR_OLD; which < BR_SIDES; which++) {
        const int64_t singles = list_series(&sides[which], false, list);
        for (int64_t i = 0; i < singles; i++) {
            const br_ratio alone = ratio_of(list[i], list[i]);
            add_row(results, which == BR_OLD ? list[i] : NULL, which == BR_NEW ? list[i] : NULL,
                    &alone);
        }
    }
    return true;
}

bitroof_status br_match_runs(const br_saved_reports files[BR_SIDES], double threshold,
                             br_table *results, br_error *error)
{
    side sides[BR_SIDES] = {0};
    bool done =
        read_side(&files[BR_OLD], &sides[BR_OLD]) && read_side(&files[BR_NEW], &sides[BR_NEW]);
    const size_t most = (size_t)br_max(sides[BR_OLD].count, sides[BR_NEW].count) + 1;
    series **list = calloc(most, sizeof(series *));
    br_ratio *ratios = calloc(most, sizeof *ratios);
    done = done && list && ratios;
    if (done) {
        pair_sides(sides);
        done = add_rows(sides, threshold, list, ratios, results);
    }
    free(list);
    free(ratios);
    for (int which = BR_OLD; which < BR_SIDES; which++) {
        br_free_table(&sides[which].timings);
        free(sides[which].times_s);
        free(sides[which].all);
    }
    return done ? BITROOF_OK : br_no_memory(error);
}
