/* What a ledger takes from the output that an earlier run left. */
#include "catalog/model.h"
#include "catalog/model_source.h"
#include "cli/ledger_steps.h"
#include "cli/output.h"
#include "io/claims.h"
#include "report/import.h"
#include "report/row_order.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char *const machine_keys[] = {"cpu", "device_name", "version", NULL};

/* The letter keeps a spreadsheet from taking it for a number. */
void br_identify_inputs(br_ledger *ledger)
{
    static const char *const unspelled[] = {"like", "fuse-layers", "disable-fast-accum", "tables",
                                            "max-rows"};
    const br_arguments *arguments = ledger->run->arguments;
    const char *model = br_value(arguments, "model");
    uint64_t digest = 0;
    br_read_unsigned(arguments, "seed", &digest);
    for (const char *const *key = machine_keys; *key; key++)
        digest = br_digest_text(digest, br_get_text(&ledger->run->report.machine, 0, *key));
    if (!ledger->files_only_list_rows) {
        const bool is_preset = model && br_find_name(br_model_preset_names(), model) >= 0;
        digest = br_digest_text(digest + br_inputs_digest, is_preset ? model : "");
        for (int i = 0; i < BR_COUNT(unspelled); i++) {
            const char *value = br_value(arguments, unspelled[i]);
            digest = br_digest_text(digest + (value != NULL), value ? value : "");
        }
    }
    snprintf(ledger->inputs, sizeof ledger->inputs, "x%016" PRIx64, digest);
}

static void keep_listed_rows(br_ledger *ledger, const br_table *listed, const br_table *earlier,
                             const int64_t *earlier_by_name)
{
    for (int64_t row = 0; row < listed->row_count; row++) {
        const int64_t found = br_find_row(earlier, earlier_by_name, br_name_of_row(listed, row));
        const int64_t step = br_get_index(&ledger->due_places, row, "step");
        if (found < 0 || step == BR_NO_STEP)
            continue;
        br_enter_row(ledger, earlier, found, step, row, true);
        br_ledger_step *its = &ledger->steps[step];
        if (++its->rows_found == its->rows && its->state == BR_STEP_PENDING)
            its->state = BR_STEP_KEPT;
    }
}

static bitroof_status check_continuable(const br_ledger *ledger, const br_report *earlier,
                                        const br_table *listed)
{
    static const char *const kind[] = {"benchmark", "mode", NULL};
    const br_table *rows = &earlier->results, *machine = &ledger->run->report.machine;
    br_error *error = &ledger->run->error;
    if (rows->row_count && listed->row_count &&
        (!br_rows_agree(rows, 0, listed, 0, kind) ||
         !*br_get_text(rows, 0, "cache") != !*br_get_text(listed, 0, "cache")))
        return br_invalid(error, "it holds another kind of result; choose another --output");
    if (rows->row_count && earlier->machine.row_count && machine->row_count &&
        !br_rows_agree(&earlier->machine, 0, machine, 0, machine_keys))
        return br_invalid(error,
                          "its rows come from another machine or version of bitroof" BR_START_ANEW);
    for (int64_t row = 0; row < rows->row_count; row++) {
        const char *own = br_get_text(rows, row, "inputs"),
                   *inputs = *own ? own : br_get_text(&earlier->sweep, 0, "inputs");
        if (!*inputs)
            return br_invalid(error, "its rows do not say what they were made from" BR_START_ANEW);
        if (strcmp(inputs, ledger->inputs) != 0)
            return br_invalid(error, "its rows were made from other inputs: another file, model, "
                                     "setting, seed or machine" BR_START_ANEW);
        if (ledger->check_earlier_row)
            BR_TRY(ledger->check_earlier_row(ledger->maker.user, rows, row));
    }
    return BITROOF_OK;
}

/* Enters the rows that neither this command nor `newer` has a row for. */
static bool keep_unlisted_rows(br_ledger *ledger, const br_table *listed, const br_table *newer,
                               const br_table *earlier)
{
    int64_t *by_name = br_order_by_name(listed), *newer_by_name = br_order_by_name(newer);
    const bool ordered = by_name && newer_by_name;
    for (int64_t row = 0; ordered && row < earlier->row_count; row++) {
        const br_row_name name = br_name_of_row(earlier, row);
        if (br_find_row(listed, by_name, name) < 0 && br_find_row(newer, newer_by_name, name) < 0)
            br_enter_row(ledger, earlier, row, BR_NO_STEP,
                         listed->row_count + newer->row_count + row, false);
    }
    free(by_name);
    free(newer_by_name);
    return ordered;
}

/* A step is kept if all its rows are there. Rows that this command does not ask for stay too. */
static bitroof_status continue_from(br_ledger *ledger, const br_report *earlier,
                                    const br_table *listed)
{
    const br_table *rows = &earlier->results, none = {0};
    BR_TRY(check_continuable(ledger, earlier, listed));
    int64_t *by_name = br_order_by_name(rows);
    const bool kept = by_name && keep_unlisted_rows(ledger, listed, &none, rows);
    const bool has_others = ledger->rows.row_count > 0;
    if (kept)
        keep_listed_rows(ledger, listed, rows, by_name);
    free(by_name);
    for (int64_t row = 0; has_others && row < earlier->caveats.row_count; row++)
        br_add_caveat(&ledger->run->report, br_get_text(&earlier->caveats, row, "text"));
    return kept ? BITROOF_OK : br_no_memory(&ledger->run->error);
}

/* Tasks of a job array that share one output would replace each other's rows. */
static bitroof_status check_shard(const br_ledger *ledger, const br_table *earlier)
{
    const int64_t index = br_get_index(earlier, 0, "shard"),
                  count = br_get_index(earlier, 0, "shards");
    const bool same_sweep = br_rows_agree(earlier, 0, &ledger->run->report.sweep, 0,
                                          (const char *const[]){"id", "shards", NULL});
    const bool matters = same_sweep || br_value(ledger->run->arguments, "resume");
    if (!matters || count < 2 || (index == ledger->shard.index && count == ledger->shard.count))
        return BITROOF_OK;
    return br_invalid(&ledger->run->error,
                      "it holds shard %" PRId64 "/%" PRId64 ", and this is %" PRId64 "/%" PRId64
                      "; each shard needs an --output of its own",
                      index, count, ledger->shard.index, ledger->shard.count);
}

/* Leaves the report empty where there is no file. One that cannot be read stops only --resume. */
static bitroof_status read_earlier(const br_ledger *ledger, const char *path, br_report *earlier)
{
    br_run *run = ledger->run;
    if (!path || !br_holds_content(path))
        return BITROOF_OK;
    const bitroof_status status = br_read_report(path, earlier, &run->error);
    if (status != BITROOF_OK)
        return br_value(run->arguments, "resume") ? status : BITROOF_OK;
    if (check_shard(ledger, &earlier->sweep) == BITROOF_OK)
        return BITROOF_OK;
    br_error_prefix(&run->error, "%s", path);
    return BITROOF_INVALID_ARGUMENT;
}

/* An unfinished run beside the output was to replace it. Of the output's own rows, those stay that
 * --resume would keep and that nothing takes the place of. */
static bitroof_status resume(br_ledger *ledger, const br_report *output,
                             const br_report *unfinished, const br_table *listed)
{
    br_run *run = ledger->run;
    const bool is_beside = run->unfinished;
    const char *path = is_beside ? run->unfinished : br_resumable_path(run);
    const br_report *latest = is_beside ? unfinished : output;
    if (is_beside || !output->results.row_count) /* nothing below vouches for the file then */
        BR_TRY(br_check_replaceable(br_resumable_path(run), &br_result_output, &run->error));
    const bitroof_status status = continue_from(ledger, latest, listed);
    if (status != BITROOF_OK)
        return br_error_prefix(&run->error, "%s", path), status;
    if (is_beside && check_continuable(ledger, output, listed) == BITROOF_OK &&
        !keep_unlisted_rows(ledger, listed, &unfinished->results, &output->results))
        return br_no_memory(&run->error);
    run->files[0].holds_earlier_run = is_beside; /* otherwise its rows are this run's now */
    if (latest->results.row_count)
        br_tell("resuming with the %" PRId64 " rows of %s", latest->results.row_count, path);
    return BITROOF_OK;
}

bitroof_status br_read_earlier_output(br_ledger *ledger, const br_table *listed)
{
    br_run *run = ledger->run;
    const char *path = br_resumable_path(run);
    const bool resumes = br_value(run->arguments, "resume");
    if (!path || (!resumes && ledger->shard.count == 1))
        return BITROOF_OK;
    br_report output = {0}, unfinished = {0};
    bitroof_status status = read_earlier(ledger, path, &output);
    if (status == BITROOF_OK)
        status = read_earlier(ledger, run->unfinished, &unfinished);
    if (status == BITROOF_OK && resumes)
        status = resume(ledger, &output, &unfinished, listed);
    br_free_report(&output);
    br_free_report(&unfinished);
    return br_blame_argument(run->arguments, resumes ? "resume" : "output", status);
}
