#include "report/merge.h"

#include "io/memory_stream.h"
#include "report/row_order.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SHARDS = 1000000, MOST_RANGES_NAMED = 40 };

typedef enum shard_state { MISSING, UNFINISHED, WHOLE } shard_state;

/* 0 for a file that is no shard. */
static int64_t shard_count(const br_report *report)
{
    const double count = br_get_real(&report->sweep, 0, "shards"),
                 index = br_get_real(&report->sweep, 0, "shard");
    return count > 1 && count <= MOST_SHARDS && index >= 0 && index + 1 <= count ? (int64_t)count
                                                                                 : 0;
}

static bool same_sweep(const br_report *a, const br_report *b)
{
    return shard_count(a) && shard_count(b) &&
           br_rows_agree(&a->sweep, 0, &b->sweep, 0, (const char *const[]){"id", "shards", NULL});
}

static bool starts_part(const br_saved_reports *files, int64_t file)
{
    for (int64_t i = file - 1; i >= 0 && shard_count(&files->items[file].report); i--)
        if (same_sweep(&files->items[i].report, &files->items[file].report))
            return false;
    return true;
}

static void append_rows(br_table *table, const br_table *from, const char *origin)
{
    for (int64_t row = 0; row < from->row_count; row++) {
        br_append_row(table, from, row);
        if (origin && !*br_get_text(from, row, "origin"))
            br_put_text(table, "origin", origin);
    }
}

/* With several parts, each caveat says whose it is. */
static void append_caveats(br_report *report, const br_table *caveats, const char *origin)
{
    for (int64_t row = 0; row < caveats->row_count; row++) {
        char text[1024];
        snprintf(text, sizeof text, "%s%s%s", origin ? origin : "", origin ? ": " : "",
                 br_get_text(caveats, row, "text"));
        br_add_caveat(report, text);
    }
}

/* Shards on like machines repeat their ceilings and their totals. */
static void append_new_rows(br_table *table, const br_table *from)
{
    static const char *const keys[] = {"device", "isa",    "threads", "cache",
                                       "recipe", "tokens", NULL};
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

/* "shards 1,4-6 of 8 are missing", in the notation of Slurm's --array. False if none is. */
static bool name_shards(FILE *gaps, const char *separator, const shard_state *states, int64_t count,
                        shard_state wanted)
{
    int64_t found = 0, ranges = 0;
    for (int64_t i = 0; i < count; i++)
        found += states[i] == wanted;
    if (found == 0)
        return false;
    fprintf(gaps, "%sshard%s ", separator, found > 1 ? "s" : "");
    for (int64_t first = 0, last; first < count && ranges < MOST_RANGES_NAMED; first = last + 1) {
        for (last = first; last + 1 < count && states[last + 1] == states[first];)
            last++;
        if (states[first] != wanted)
            continue;
        fprintf(gaps, "%s%" PRId64, ranges++ ? "," : "", first);
        if (last > first)
            fprintf(gaps, "-%" PRId64, last);
    }
    fprintf(gaps, "%s of %" PRId64 " %s %s", ranges == MOST_RANGES_NAMED ? ",.." : "", count,
            found > 1 ? "are" : "is", wanted == MISSING ? "missing" : "unfinished");
    return true;
}

static void set_gaps(br_report *part, char *gaps)
{
    part->incomplete = true;
    br_set_cell(&part->sources, 0, "gaps", (br_cell){BR_TEXT, .text = gaps});
}

static void note_gaps(br_report *part, const shard_state *states, int64_t count)
{
    char *text = NULL;
    size_t size;
    FILE *gaps = br_open_memory_stream(&text, &size);
    if (gaps) {
        const bool lacks_some = name_shards(gaps, "", states, count, MISSING);
        name_shards(gaps, lacks_some ? "; " : "", states, count, UNFINISHED);
        fclose(gaps);
    }
    if (text && !*text)
        free(text);
    else
        set_gaps(part, text);
}

/* Leaves the rows in `results`, in no order. */
static bitroof_status gather_shards(const br_saved_reports *files, int64_t first,
                                    shard_state *states, br_table *results, br_report *part,
                                    br_error *error)
{
    for (int64_t i = first; i < files->count; i++) {
        const br_report *shard = &files->items[i].report;
        if (!same_sweep(&files->items[first].report, shard))
            continue;
        const int64_t index = (int64_t)br_get_real(&shard->sweep, 0, "shard");
        if (states[index] != MISSING)
            return br_invalid(error, "%s: another file is shard %" PRId64 " of this sweep too",
                              files->items[i].path, index);
        states[index] = shard->incomplete || files->items[i].unfinished ? UNFINISHED : WHOLE;
        append_rows(results, &shard->results, NULL);
        append_rows(&part->sources, &shard->sources, NULL);
        append_caveats(part, &shard->caveats, NULL);
        append_new_rows(&part->summary, &shard->summary);
        append_new_rows(&part->ceilings, &shard->ceilings);
    }
    return BITROOF_OK;
}

/* A shard that resumed an unsharded file has the other shards' rows too. */
static bool sort_rows(const br_table *rows, br_table *sorted)
{
    static const char *const same_row[] = {"position", "workload", "device", "isa", NULL};
    int64_t *order = br_order_by_number(rows, "position");
    if (!order || rows->out_of_memory) {
        free(order);
        return false;
    }
    for (int64_t i = 0; i < rows->row_count; i++)
        if (i == 0 || !br_rows_agree(rows, order[i - 1], rows, order[i], same_row))
            br_append_row(sorted, rows, order[i]);
    free(order);
    return true;
}

static bool is_from_one_machine(const br_table *sources)
{
    return !br_column_varies(sources, "cpu") && !br_column_varies(sources, "device_name") &&
           !br_column_varies(sources, "version");
}

static bitroof_status merge_shards(const br_saved_reports *files, int64_t first, br_report *part,
                                   br_error *error)
{
    const int64_t count = shard_count(&files->items[first].report);
    shard_state *states = calloc((size_t)count + 1, sizeof *states);
    if (!states)
        return br_no_memory(error);
    br_table results = {0};
    bitroof_status status = gather_shards(files, first, states, &results, part, error);
    if (status == BITROOF_OK) {
        note_gaps(part, states, count);
        if (!sort_rows(&results, &part->results) || br_report_ran_out_of_memory(part))
            status = br_no_memory(error);
        if (is_from_one_machine(&part->sources))
            br_total_measurements(&part->summary, &part->results);
        else
            br_add_caveat(part, "the shards come from different machines or versions of bitroof, "
                                "so their times are not added up");
    }
    br_free_table(&results);
    free(states);
    return status;
}

static void append_part(br_report *merged, const br_report *part, const char *origin)
{
    const int64_t source = merged->sources.row_count;
    append_rows(&merged->results, &part->results, origin);
    append_rows(&merged->summary, &part->summary, origin);
    append_rows(&merged->ceilings, &part->ceilings, origin);
    append_rows(&merged->sources, &part->sources, origin);
    append_caveats(merged, &part->caveats, origin);
    merged->incomplete |= part->incomplete;
    bool explained = false;
    for (int64_t row = 0; row < part->sources.row_count; row++)
        explained |= *br_get_text(&part->sources, row, "gaps") != '\0';
    if (part->incomplete && !explained)
        br_set_cell(&merged->sources, source, "gaps",
                    (br_cell){BR_TEXT, .is_constant = true, .text = "the run stopped early"});
}

bitroof_status br_merge_reports(const br_saved_reports *files, br_report *merged, br_error *error)
{
    int64_t parts = 0;
    for (int64_t i = 0; i < files->count; i++)
        parts += starts_part(files, i);
    for (int64_t i = 0; i < files->count; i++) {
        const br_saved_report *file = &files->items[i];
        if (!starts_part(files, i))
            continue;
        br_report shards = {0};
        const bool is_shard = shard_count(&file->report);
        const bitroof_status status =
            is_shard ? merge_shards(files, i, &shards, error) : BITROOF_OK;
        if (status == BITROOF_OK)
            append_part(merged, is_shard ? &shards : &file->report, parts > 1 ? file->path : NULL);
        br_free_report(&shards);
        BR_TRY(status);
    }
    append_rows(&merged->machine, &files->items[0].report.machine, NULL);
    if (merged->machine.row_count == 0) /* CSV names none, and this one did not measure it */
        br_add_row(&merged->machine);
    if (merged->results.column_count > BR_MAX_KEYS)
        return br_invalid(error, "the files have more than %d different keys", BR_MAX_KEYS);
    return BITROOF_OK;
}
