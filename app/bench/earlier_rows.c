#include "bench/earlier_rows.h"

#include "report/import.h"
#include "report/output.h"
#include "report/rows/bench.h"

#include <inttypes.h>

const char *const br_machine_keys[] = {BR_KEY(cpu), BR_KEY(device_name), BR_KEY(version), NULL};

static bitroof_status check_continuable(br_run *run, const br_resume_rules *rules,
                                        const br_table *named, const br_report *earlier)
{
    static const char *const kind[] = {BR_KEY(benchmark), BR_KEY(mode), NULL};
    const br_table *rows = &earlier->results;
    br_error *error = &run->error;
    if (rows->row_count && named->row_count &&
        (!br_rows_agree(rows, 0, named, 0, kind) ||
         !*br_get(rows, 0, cache) != !*br_get(named, 0, cache)))
        return br_invalid(error, "it holds another kind of result; choose another --output");
    if (rows->row_count && earlier->machine.row_count &&
        !br_rows_agree(&earlier->machine, 0, &run->report.machine, 0, br_machine_keys))
        return br_invalid(error,
                          "its rows come from another machine or version of bitroof" BR_START_ANEW);
    for (int64_t row = 0; row < rows->row_count; row++) {
        const char *own = br_get(rows, row, inputs),
                   *inputs = *own ? own : br_get(&earlier->sweep, 0, inputs);
        if (!*inputs)
            return br_invalid(error, "its rows do not say what they were made from" BR_START_ANEW);
        if (strcmp(inputs, br_get(&run->report.sweep, 0, inputs)) != 0)
            return br_invalid(error, "its rows were made from other inputs: another file, model, "
                                     "setting, seed or machine" BR_START_ANEW);
        if (rules->check_row)
            BR_TRY(rules->check_row(rules->user, rows, row, error));
    }
    return BITROOF_OK;
}

/* Tasks of a job array that share one output would replace each other's rows. */
static bitroof_status check_shard(br_run *run, const br_report *earlier)
{
    const br_sweep_row own = br_get_row(&run->report.sweep, 0, br_sweep_row),
                       other = br_get_row(&earlier->sweep, 0, br_sweep_row);
    const bool same_sweep = strcmp(own.id, other.id) == 0 && own.shards == other.shards;
    if (!(same_sweep || run->output.resume) || other.shards < 2 ||
        (other.shard == own.shard && other.shards == own.shards))
        return BITROOF_OK;
    return br_invalid(&run->error,
                      "it holds shard %" PRId64 "/%" PRId64 ", and this is %" PRId64 "/%" PRId64
                      "; each shard needs an --output of its own",
                      other.shard, other.shards, own.shard, own.shards);
}

/* Leaves the report empty where there is no file. One that cannot be read stops only --resume. */
static bitroof_status read_file(br_run *run, const char *path, br_report *earlier)
{
    if (!path || !br_holds_content(path))
        return BITROOF_OK;
    const bitroof_status status = br_read_report(path, earlier, &run->error);
    if (status != BITROOF_OK)
        return run->output.resume ? status : BITROOF_OK;
    return br_blame(&run->error, path, check_shard(run, earlier));
}

static bitroof_status read_files(br_run *run, br_earlier_rows *earlier)
{
    BR_TRY(read_file(run, br_resumable_path(run),
                     run->unfinished ? &earlier->older : &earlier->latest));
    return read_file(run, run->unfinished, &earlier->latest);
}

bitroof_status br_read_earlier_rows(br_run *run, const br_resume_rules *rules,
                                    const br_table *named, br_earlier_rows *earlier)
{
    const char *output = br_resumable_path(run), *path = run->unfinished ? run->unfinished : output;
    BR_TRY(read_files(run, earlier));
    const int64_t rows = earlier->latest.results.row_count;
    if (run->unfinished || rows == 0) /* nothing below vouches for the output then */
        BR_TRY(br_check_replaceable(output, &br_result_output, &run->error));
    BR_TRY(br_blame(&run->error, path, check_continuable(run, rules, named, &earlier->latest)));
    if (check_continuable(run, rules, named, &earlier->older) != BITROOF_OK)
        br_free_report(&earlier->older);
    /* Unless an unfinished run lies beside it, the output's rows are this run's now. */
    run->files[0].holds_earlier_run = run->unfinished;
    if (rows)
        br_tell("resuming with the %" PRId64 " rows of %s", rows, path);
    return BITROOF_OK;
}

void br_free_earlier_rows(br_earlier_rows *earlier)
{
    br_free_report(&earlier->latest);
    br_free_report(&earlier->older);
}

bitroof_status br_check_own_output(br_run *run)
{
    g_auto(br_earlier_rows) earlier = {0};
    return br_resumable_path(run) ? read_files(run, &earlier) : BITROOF_OK;
}

static char *name_of_row(const br_table *table, int64_t row)
{
    return g_strjoin("\n", br_get(table, row, workload), br_get(table, row, device),
                     br_get(table, row, isa), NULL);
}

GHashTable *br_index_rows(const br_table *table)
{
    GHashTable *index = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int64_t row = table->row_count - 1; row >= 0; row--)
        g_hash_table_insert(index, name_of_row(table, row), GSIZE_TO_POINTER(row + 1));
    return index;
}

int64_t br_find_namesake(GHashTable *index, const br_table *table, int64_t row)
{
    g_autofree char *name = name_of_row(table, row);
    return (int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(index, name)) - 1;
}
