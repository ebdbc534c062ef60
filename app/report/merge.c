#include "report/merge.h"

#include "report/import.h"
#include "report/rows/measured.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_SHARDS = 1000000, MOST_RANGES_NAMED = 40 };

typedef enum shard_state { MISSING, UNFINISHED, WHOLE } shard_state;

/* 0 for a file that is no shard. */
static int64_t shard_count(const br_report *report)
{
    const double index = br_get_real(&report->sweep, 0, BR_KEY(shard));
    const int64_t count = br_get(&report->sweep, 0, shards);
    return count > 1 && count <= MOST_SHARDS && index >= 0 && index < (double)count ? count : 0;
}

static bool same_sweep(const br_report *a, const br_report *b)
{
    static const char *const keys[] = {BR_KEY(id), BR_KEY(shards), NULL};
    return shard_count(a) && shard_count(b) && br_rows_agree(&a->sweep, 0, &b->sweep, 0, keys);
}

/* The first file of each part. */
static GPtrArray *find_parts(const br_saved_reports *files)
{
    GPtrArray *parts = g_ptr_array_new();
    for (br_saved_report *file = files->first; file; file = file->next) {
        bool is_new = true;
        for (guint i = 0; is_new && i < parts->len && shard_count(&file->report); i++)
            is_new = !same_sweep(&((br_saved_report *)parts->pdata[i])->report, &file->report);
        if (is_new)
            g_ptr_array_add(parts, file);
    }
    return parts;
}

static void append_rows(br_table *table, const br_table *from, const char *origin)
{
    for (int64_t row = 0; row < from->row_count; row++) {
        br_append_row(table, from, row);
        if (origin && !*br_get(from, row, origin))
            br_put(table, origin, origin);
    }
}

/* With several parts, each caveat says whose it is. */
static void append_caveats(br_report *report, const br_report *from, const char *origin)
{
    for (int64_t i = 0; i < from->caveats.row_count; i++) {
        g_autofree char *text =
            g_strconcat(origin ? origin : "", origin ? ": " : "", br_caveat_at(from, i), NULL);
        br_add_caveat(report, text);
    }
}

/* Shards on like machines repeat their ceilings and their totals. */
static void append_new_rows(br_table *table, const br_table *from)
{
    static const char *const keys[] = {
        BR_KEY(device), BR_KEY(isa), BR_KEY(threads), BR_KEY(cache), BR_KEY(recipe),
        BR_KEY(tokens), NULL};
    const int64_t known = table->row_count;
    for (int64_t row = 0; row < from->row_count; row++) {
        if (row < known && br_rows_agree(table, row, from, row, keys))
            continue;
        int64_t other = 0;
        while (other < known && !br_rows_agree(table, other, from, row, keys))
            other++;
        if (other == known)
            br_append_row(table, from, row);
    }
}

/* "shards 1,4-6 of 8 are missing", in the notation of Slurm's --array. */
static void name_shards(GString *gaps, const shard_state *states, int64_t count, shard_state wanted)
{
    int64_t found = 0, ranges = 0;
    for (int64_t i = 0; i < count; i++)
        found += states[i] == wanted;
    if (found == 0)
        return;
    g_string_append_printf(gaps, "%sshard%s ", gaps->len ? "; " : "", found > 1 ? "s" : "");
    for (int64_t first = 0, last; first < count && ranges < MOST_RANGES_NAMED; first = last + 1) {
        for (last = first; last + 1 < count && states[last + 1] == states[first];)
            last++;
        if (states[first] != wanted)
            continue;
        g_string_append_printf(gaps, "%s%" PRId64, ranges++ ? "," : "", first);
        if (last > first)
            g_string_append_printf(gaps, "-%" PRId64, last);
    }
    g_string_append_printf(gaps, "%s of %" PRId64 " %s %s",
                           ranges == MOST_RANGES_NAMED ? ",.." : "", count,
                           found > 1 ? "are" : "is", wanted == MISSING ? "missing" : "unfinished");
}

static void set_gaps(br_report *report, int64_t source, const char *gaps)
{
    report->incomplete = true;
    br_set_cell(&report->sources, source, BR_KEY(gaps), (br_cell){BR_TEXT, .text = strdup(gaps)});
}

/* Ties keep their order, and a row without a position comes last. */
static int compare_positions(const void *first, const void *second, void *table)
{
    const int64_t a = *(const int64_t *)first, b = *(const int64_t *)second;
    const double at_a = fmin(br_get_real(table, a, BR_KEY(position)), INFINITY),
                 at_b = fmin(br_get_real(table, b, BR_KEY(position)), INFINITY);
    return at_a != at_b ? (at_a > at_b) - (at_a < at_b) : (a > b) - (a < b);
}

/* A shard that resumed an unsharded file has the other shards' rows too. */
static void sort_rows(br_table *table)
{
    static const char *const same_row[] = {BR_KEY(position), BR_KEY(workload), BR_KEY(device),
                                           BR_KEY(isa), NULL};
    g_autofree int64_t *order = g_new(int64_t, table->row_count + 1);
    for (int64_t row = 0; row < table->row_count; row++)
        order[row] = row;
    qsort_r(order, (size_t)table->row_count, sizeof *order, compare_positions, table);
    br_table sorted = {0};
    for (int64_t i = 0; i < table->row_count; i++)
        if (i == 0 || !br_rows_agree(table, order[i - 1], table, order[i], same_row))
            br_append_row(&sorted, table, order[i]);
    br_free_table(table);
    *table = sorted;
}

static void add_up_totals(br_report *part)
{
    const br_table *sources = &part->sources;
    if (br_column_varies(sources, BR_KEY(cpu)) || br_column_varies(sources, BR_KEY(device_name)) ||
        br_column_varies(sources, BR_KEY(version)))
        br_add_caveat(part, "the shards come from different machines or versions of bitroof, so "
                            "their times are not added up");
    else
        br_total_measurements(&part->summary, &part->results);
}

static bitroof_status merge_shards(const br_saved_report *first, br_report *part, br_error *error)
{
    const int64_t count = shard_count(&first->report);
    g_autofree shard_state *states = g_new0(shard_state, count);
    for (const br_saved_report *file = first; file; file = file->next) {
        const br_report *shard = &file->report;
        if (!same_sweep(&first->report, shard))
            continue;
        const int64_t index = br_get(&shard->sweep, 0, shard);
        if (states[index] != MISSING)
            return br_invalid(error, "%s: another file is shard %" PRId64 " of this sweep too",
                              file->path, index);
        states[index] = br_is_unfinished(file) ? UNFINISHED : WHOLE;
        append_rows(&part->results, &shard->results, NULL);
        append_rows(&part->sources, &shard->sources, NULL);
        append_caveats(part, shard, NULL);
        append_new_rows(&part->summary, &shard->summary);
        append_new_rows(&part->ceilings, &shard->ceilings);
    }
    BR_TRY(br_check_joined_keys(part, error));
    g_autoptr(GString) gaps = g_string_new(NULL);
    name_shards(gaps, states, count, MISSING);
    name_shards(gaps, states, count, UNFINISHED);
    if (gaps->len)
        set_gaps(part, 0, gaps->str);
    sort_rows(&part->results);
    add_up_totals(part);
    return BITROOF_OK;
}

static bitroof_status add_part(br_report *merged, const br_saved_report *first, const char *origin,
                               br_error *error)
{
    g_auto(br_report) shards = {0};
    const br_report *part = shard_count(&first->report) ? &shards : &first->report;
    if (part == &shards)
        BR_TRY(merge_shards(first, &shards, error));
    const int64_t source = merged->sources.row_count;
    append_rows(&merged->results, &part->results, origin);
    append_rows(&merged->summary, &part->summary, origin);
    append_rows(&merged->ceilings, &part->ceilings, origin);
    append_rows(&merged->sources, &part->sources, origin);
    append_caveats(merged, part, origin);
    merged->incomplete |= part->incomplete;
    bool explained = false;
    for (int64_t row = 0; row < part->sources.row_count; row++)
        explained |= *br_get(&part->sources, row, gaps) != '\0';
    if (part->incomplete && !explained)
        set_gaps(merged, source, "the run stopped early");
    return br_check_joined_keys(merged, error);
}

static void tell_caveats(const br_report *report, const br_saved_reports *files)
{
    const br_table *sources = &report->sources;
    for (int64_t i = 0; i < report->caveats.row_count; i++)
        br_tell("%s", br_caveat_at(report, i));
    for (int64_t row = 0; row < sources->row_count; row++)
        if (*br_get(sources, row, gaps))
            br_caveat("%s: %s", br_get(sources, row, file), br_get(sources, row, gaps));
    for (const br_saved_report *file = files->first; file; file = file->next)
        br_tell_if_outdated(file);
}

bitroof_status br_merge_files(br_run *run, const char *const *paths)
{
    br_report *merged = &run->report;
    g_auto(br_saved_reports) files = {0};
    for (; *paths; paths++)
        BR_TRY(br_read_reports(*paths, &files, &run->error));
    if (!files.first)
        return br_invalid(&run->error, "needs a FILE that --output wrote, or a folder of them");
    g_autoptr(GPtrArray) parts = find_parts(&files);
    for (guint i = 0; i < parts->len; i++) {
        const br_saved_report *first = parts->pdata[i];
        if (add_part(merged, first, parts->len > 1 ? first->path : NULL, &run->error) !=
            BITROOF_OK) {
            br_free_table(&merged->results); /* so that none of it is delivered */
            return BITROOF_INVALID_ARGUMENT;
        }
    }
    append_rows(&merged->machine, &files.first->report.machine, NULL);
    if (merged->machine.row_count == 0) /* CSV names none, and this one did not measure it */
        br_add_row(&merged->machine);
    tell_caveats(merged, &files);
    if (!*br_get(&merged->sources, 0, origin))
        br_set_title(run, "%s", br_get(&merged->sources, 0, title));
    return BITROOF_OK;
}
