#include "bench/share.h"

#include "io/claims.h"
#include "report/output.h"
#include "report/rows/bench.h"
#include "report/rows/measured.h"

#include <inttypes.h>

/* Saving after every step would take time with the square of a long sweep. A save that is slower
 * than this is repeated only so often that it takes a tenth of the time. */
enum { SLOW_SAVE_US = 250000 };

static char *identify_sweep(const br_share *share)
{
    uint64_t digest = br_inputs_digest + (uint64_t)share->step_count;
    for (const char *const *word = share->options->request; word && *word; word++)
        digest = br_digest_text(digest, *word);
    return g_strdup_printf("%016" PRIx64, digest);
}

/* The letter keeps a spreadsheet from taking it for a number. */
static char *identify_inputs(const br_share *share)
{
    const br_share_options *options = share->options;
    uint64_t digest = options->seed;
    for (const char *const *key = br_machine_keys; *key; key++)
        digest = br_digest_text(digest, br_get_text(&share->run->report.machine, 0, *key));
    if (!share->rules.files_only_list_rows) {
        digest = br_digest_text(digest + br_inputs_digest, options->preset ? options->preset : "");
        for (int i = 0; i < BR_COUNT(options->unspelled); i++) {
            const char *value = options->unspelled[i];
            digest = br_digest_text(digest + (value != NULL), value ? value : "");
        }
    }
    return g_strdup_printf("x%016" PRIx64, digest);
}

static void describe_sweep(const br_share *share)
{
    br_sweep_row row = {share->id, share->shard.index, share->shard.count, .inputs = share->inputs};
    for (int64_t step = 0; step < share->step_count; step++) {
        row.steps += share->states[step] != BR_FOREIGN;
        row.steps_done += share->states[step] == BR_DONE;
    }
    br_table *sweep = &share->run->report.sweep;
    br_free_table(sweep);
    br_add_row(sweep);
    br_sweep_row_put(sweep, &row);
}

void br_place_newest_row(br_share *share, int64_t position)
{
    br_put(&share->rows, inputs, share->inputs);
    if (position >= share->places->len)
        g_array_set_size(share->places, (guint)position + 1);
    g_array_index(share->places, int64_t, position) = share->rows.row_count;
}

static void keep_row(br_share *share, const br_table *from, int64_t row, int64_t position)
{
    br_append_row(&share->rows, from, row);
    br_place_newest_row(share, position);
}

/* Keeps the earlier rows that neither this sweep nor `newer` has a row for, after the others. */
static void keep_other_rows(br_share *share, const br_table *named, const br_table *newer,
                            const br_table *earlier)
{
    g_autoptr(GHashTable) listed = br_index_rows(named);
    g_autoptr(GHashTable) replaced = br_index_rows(newer);
    for (int64_t row = 0; row < earlier->row_count; row++)
        if (br_find_namesake(listed, earlier, row) < 0 &&
            br_find_namesake(replaced, earlier, row) < 0)
            keep_row(share, earlier, row, share->row_count + newer->row_count + row);
}

/* A step is done if all its rows are there. `missing` starts as the number of each step's rows. */
static void keep_listed_rows(br_share *share, const br_table *named, const br_table *earlier,
                             int64_t *missing)
{
    g_autoptr(GHashTable) index = br_index_rows(earlier);
    for (int64_t position = 0; position < share->row_count; position++) {
        const int64_t row = br_find_namesake(index, named, position),
                      step = share->step_of_row[position];
        if (row < 0 || step == BR_NO_STEP)
            continue;
        keep_row(share, earlier, row, position);
        if (--missing[step] == 0 && share->states[step] == BR_PENDING)
            share->states[step] = BR_DONE;
    }
}

static bitroof_status resume(br_share *share, const br_table *named, int64_t *rows_of_step)
{
    static const br_table none;
    g_auto(br_earlier_rows) earlier = {0};
    BR_TRY(br_read_earlier_rows(share->run, &share->rules, named, &earlier));
    const br_table *latest = &earlier.latest.results;
    keep_other_rows(share, named, &none, latest);
    for (int64_t row = 0; share->rows.row_count && row < earlier.latest.caveats.row_count; row++)
        br_add_caveat(&share->run->report, br_caveat_at(&earlier.latest, row));
    keep_listed_rows(share, named, latest, rows_of_step);
    keep_other_rows(share, named, latest, &earlier.older.results);
    return BITROOF_OK;
}

bitroof_status br_check_resumable(br_run *run)
{
    return run->output.resume && !br_resumable_path(run)
               ? br_invalid(&run->error, "--resume needs --output, with the file to continue")
               : BITROOF_OK;
}

/* Gives the step to the shard with the fewest rows so far, which `loads` counts. The choice must be
 * the same on every machine, so it cannot depend on a step's expected time. Sizes recur in a sweep,
 * so each round starts one shard later, or one would get every largest. */
static int64_t deal_step(int64_t step, int64_t rows, int64_t *loads, int64_t shards)
{
    const int64_t first = (step + step / shards) % shards;
    int64_t lightest = first;
    for (int64_t i = 1; i < shards; i++)
        if (loads[(first + i) % shards] < loads[lightest])
            lightest = (first + i) % shards;
    loads[lightest] += rows;
    return lightest;
}

bitroof_status br_open_share(br_share *share, const br_table *named)
{
    br_run *run = share->run;
    share->shard = share->options->shard.count ? share->options->shard : (br_sweep_shard){0, 1};
    share->id = identify_sweep(share);
    share->inputs = identify_inputs(share);
    share->places = g_array_new(false, true, sizeof(int64_t));
    share->states = g_new0(enum br_step_state, share->step_count);
    g_autofree int64_t *rows_of_step = g_new0(int64_t, share->step_count);
    g_autofree int64_t *loads = g_new0(int64_t, share->shard.count);
    for (int64_t position = 0; position < share->row_count; position++)
        if (share->step_of_row[position] != BR_NO_STEP)
            rows_of_step[share->step_of_row[position]]++;
    for (int64_t step = 0; step < share->step_count; step++)
        if (deal_step(step, rows_of_step[step], loads, share->shard.count) != share->shard.index)
            share->states[step] = BR_FOREIGN;
    describe_sweep(share);
    if (run->output.resume)
        return br_blame(&run->error, "--resume", resume(share, named, rows_of_step));
    return share->shard.count > 1 ? br_blame(&run->error, "--output", br_check_own_output(run))
                                  : BITROOF_OK;
}

void br_close_share(br_share *share)
{
    g_free(share->step_of_row);
    g_free(share->states);
    g_free(share->id);
    g_free(share->inputs);
    br_free_table(&share->rows);
    g_clear_pointer(&share->places, g_array_unref);
}

bool br_is_pending(const br_share *share, int64_t step)
{
    return step == BR_NO_STEP ? share->shard.index == 0 : share->states[step] == BR_PENDING;
}

static void collect_rows(const br_share *share, void (*copy)(br_table *, const br_table *, int64_t))
{
    br_report *report = &share->run->report;
    br_free_table(&report->results);
    for (int64_t position = 0; position < share->places->len; position++) {
        const int64_t place = g_array_index(share->places, int64_t, position);
        if (place == 0)
            continue;
        copy(&report->results, &share->rows, place - 1);
        if (share->shard.count > 1)
            br_put(&report->results, position, position);
    }
    describe_sweep(share);
    br_total_measurements(&report->summary, &report->results);
}

void br_finish_step(br_share *share, int64_t step)
{
    share->states[step] = BR_DONE;
    const int64_t start_us = g_get_monotonic_time();
    if (!share->run->file_count || !share->rows.row_count || start_us < share->next_save_us)
        return;
    collect_rows(share, br_borrow_row);
    br_save_progress(share->run);
    br_free_table(&share->run->report.results);
    const int64_t save_us = g_get_monotonic_time() - start_us;
    share->next_save_us = save_us > SLOW_SAVE_US ? start_us + 10 * save_us : 0;
}

void br_settle_share(br_share *share)
{
    collect_rows(share, br_append_row);
}

/* Each row is a step. A new one costs nothing, so it replaces an earlier one. */
static bitroof_status share_prediction(br_run *run, const br_share_options *options)
{
    const br_table *all = &run->report.results;
    const bool is_divided = options->shard.count || run->output.resume;
    g_auto(br_share)
        share = {run, options, .step_count = all->row_count, .row_count = all->row_count,
                 .step_of_row = g_new(int64_t, all->row_count)};
    for (int64_t row = 0; row < all->row_count; row++)
        share.step_of_row[row] = row;
    BR_TRY(br_check_resumable(run));
    BR_TRY(br_open_share(&share, all));
    for (int64_t row = 0; row < all->row_count; row++) {
        if (share.states[row] == BR_FOREIGN)
            continue;
        share.states[row] = BR_DONE;
        if (is_divided)
            keep_row(&share, all, row, row);
    }
    if (is_divided)
        br_settle_share(&share);
    else
        describe_sweep(&share);
    return BITROOF_OK;
}

bitroof_status br_share_prediction(br_run *run, const br_share_options *options)
{
    if (run->report.machine.row_count == 0) /* --resume asks what made the rows */
        br_describe_machine(&run->report.machine, NULL);
    const bitroof_status status = share_prediction(run, options);
    if (status != BITROOF_OK)
        br_free_table(&run->report.results); /* or they would be delivered over the earlier ones */
    return status;
}
