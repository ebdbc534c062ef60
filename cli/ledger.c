#include "cli/ledger_steps.h"
#include "cli/output.h"
#include "core/clock.h"
#include "io/claims.h"
#include "private.h"
#include "report/row_order.h"
#include "report/rows/measured.h"
#include "results/shortage.h"

#include <inttypes.h>
#include <stdlib.h>

/* Saving after every step would take time with the square of a long sweep. A save that is slower
 * than this is repeated only so often that it takes a tenth of the time. */
#define SLOW_SAVE_S 0.25

/* What can be due, apart from one step. */
enum { ALL_STEPS = -2, MEASURED_STEPS = -3 };

static void add_place(br_table *places, int64_t step, int64_t position, bool is_earlier)
{
    br_add_row(places);
    br_put_integer(places, "step", step);
    br_put_integer(places, "position", position);
    br_put_integer(places, "earlier", is_earlier);
}

void br_enter_row(br_ledger *ledger, const br_table *from, int64_t row, int64_t step,
                  int64_t position, bool is_earlier)
{
    br_append_row(&ledger->rows, from, row);
    br_put_text(&ledger->rows, "inputs", ledger->inputs);
    add_place(&ledger->places, step, position, is_earlier);
}

bitroof_status br_open_ledger(br_run *run, br_ledger *ledger)
{
    ledger->run = run;
    ledger->due_step = MEASURED_STEPS;
    if (br_value(run->arguments, "resume") && !br_resumable_path(run))
        return br_invalid(&run->error, "--resume needs --output, with the file to continue");
    const br_sweep_shard shard = run->arguments->options.sweep.share.shard;
    ledger->shard = shard.count ? shard : (br_sweep_shard){0, 1};
    return BITROOF_OK;
}

void br_close_ledger(br_ledger *ledger)
{
    free(ledger->steps);
    br_free_table(&ledger->rows);
    br_free_table(&ledger->places);
    br_free_table(&ledger->due_places);
}

bool br_step_is_pending(const br_ledger *ledger, int64_t step)
{
    return ledger->steps[step].state == BR_STEP_PENDING;
}

bool br_row_is_due(br_ledger *ledger, int64_t step)
{
    if (ledger->due_step == MEASURED_STEPS)
        return ledger->steps && step >= 0 && ledger->steps[step].state == BR_STEP_MEASURED;
    const bool is_due = ledger->due_step == ALL_STEPS || ledger->due_step == step;
    if (is_due)
        add_place(&ledger->due_places, step, ledger->rows_asked, false);
    ledger->rows_asked++;
    return is_due;
}

/* Runs the maker on an empty report, which becomes *made. due_places then has its rows' places. */
static bitroof_status make_rows(br_ledger *ledger, int64_t due_step, br_report *made)
{
    br_run *run = ledger->run;
    const br_report real = run->report;
    run->report = (br_report){0};
    br_free_table(&ledger->due_places);
    ledger->due_step = due_step;
    ledger->rows_asked = 0;
    const bitroof_status status = ledger->maker.add_rows(ledger->maker.user);
    ledger->due_step = MEASURED_STEPS;
    *made = run->report;
    run->report = real;
    if (br_report_ran_out_of_memory(made) || ledger->due_places.out_of_memory)
        return br_no_memory(&run->error);
    return status;
}

static bitroof_status take_rows(br_ledger *ledger, int64_t step)
{
    if (!ledger->maker.add_rows)
        return BITROOF_OK;
    br_report made;
    const bitroof_status status = make_rows(ledger, step, &made);
    for (int64_t row = 0; status == BITROOF_OK && row < made.results.row_count; row++)
        br_enter_row(ledger, &made.results, row, step,
                     br_get_index(&ledger->due_places, row, "position"), false);
    br_free_report(&made);
    return status;
}

static bitroof_status deal_steps(br_ledger *ledger)
{
    int64_t *loads = calloc((size_t)ledger->shard.count, sizeof *loads);
    if (!loads)
        return br_no_memory(&ledger->run->error);
    for (int64_t step = 0; step < ledger->step_count; step++)
        if (br_deal_step(step, ledger->steps[step].rows, loads, ledger->shard.count) !=
            ledger->shard.index)
            ledger->steps[step].state = BR_STEP_FOREIGN;
    free(loads);
    return BITROOF_OK;
}

static void put_sweep(const br_ledger *ledger, int64_t own, int64_t done)
{
    br_table *sweep = &ledger->run->report.sweep;
    br_free_table(sweep);
    br_add_row(sweep);
    uint64_t id = br_inputs_digest + (uint64_t)ledger->step_count;
    for (const char *const *word =
             br_sweep_options_of(ledger->run->arguments, ledger->run->command->name)->share.request;
         *word; word++)
        id = br_digest_text(id, *word);
    br_put_printf(sweep, "id", "%016" PRIx64, id);
    br_put_integer(sweep, "shard", ledger->shard.index);
    br_put_integer(sweep, "shards", ledger->shard.count);
    br_put_integer(sweep, "steps", own);
    br_put_integer(sweep, "steps_done", done);
    br_put_text(sweep, "inputs", ledger->inputs);
}

static void describe_sweep(const br_ledger *ledger)
{
    int64_t own = 0, done = 0;
    for (int64_t step = 0; step < ledger->step_count; step++) {
        own += ledger->steps[step].state != BR_STEP_FOREIGN;
        done += ledger->steps[step].state >= BR_STEP_KEPT;
    }
    put_sweep(ledger, own, done);
}

static bitroof_status plan(br_ledger *ledger, int64_t steps, int64_t rows, const br_table *listed)
{
    ledger->step_count = steps;
    ledger->steps = calloc((size_t)steps + 1, sizeof *ledger->steps);
    if (!ledger->steps || ledger->due_places.out_of_memory)
        return br_no_memory(&ledger->run->error);
    for (int64_t step = 0; !listed && step < steps; step++)
        ledger->steps[step].rows = rows / steps + (step < rows % steps);
    for (int64_t row = 0; listed && row < listed->row_count; row++)
        if (br_get_index(&ledger->due_places, row, "step") != BR_NO_STEP)
            ledger->steps[br_get_index(&ledger->due_places, row, "step")].rows++;
    BR_TRY(deal_steps(ledger));
    br_identify_inputs(ledger);
    describe_sweep(ledger);
    if (listed)
        BR_TRY(br_read_earlier_output(ledger, listed));
    int64_t stepless_rows = rows; /* which the first shard takes */
    for (int64_t step = 0; step < steps; step++) {
        stepless_rows -= ledger->steps[step].rows;
        ledger->rows_to_measure += br_step_is_pending(ledger, step) ? ledger->steps[step].rows : 0;
    }
    ledger->rows_to_measure += ledger->shard.index == 0 ? stepless_rows : 0;
    return BITROOF_OK;
}

static void swap_tables(br_table *a, br_table *b)
{
    const br_table first = *a;
    *a = *b;
    *b = first;
}

static bool takes_everything(const br_run *run)
{
    return !br_value(run->arguments, "shard") && !br_value(run->arguments, "resume");
}

bitroof_status br_plan_ledger(br_ledger *ledger, int64_t steps, int64_t rows)
{
    br_run *run = ledger->run;
    const bool dry_run = br_value(run->arguments, "dry-run");
    if (!ledger->maker.add_rows || (dry_run && takes_everything(run)))
        return plan(ledger, steps, rows, NULL);
    br_report listed;
    bitroof_status status = make_rows(ledger, ALL_STEPS, &listed);
    if (status == BITROOF_OK)
        status = plan(ledger, steps, rows, &listed.results);
    if (!dry_run)
        swap_tables(&run->report.summary, &listed.summary);
    swap_tables(&run->report.ceilings, &listed.ceilings);
    br_free_report(&listed);
    return status;
}

/* An earlier row gives way once its step has been measured again. */
static bitroof_status collect_rows(const br_ledger *ledger, br_table *results,
                                   void (*copy)(br_table *, const br_table *, int64_t))
{
    const br_table *places = &ledger->places;
    int64_t *order = br_order_by_number(places, "position");
    bool failed = !order || ledger->rows.out_of_memory || places->out_of_memory;
    for (int64_t i = 0; !failed && i < places->row_count; i++) {
        const int64_t row = order[i], step = br_get_index(places, row, "step");
        if (br_get_index(places, row, "earlier") && ledger->steps[step].state == BR_STEP_MEASURED)
            continue;
        copy(results, &ledger->rows, row);
        if (ledger->shard.count > 1)
            br_put_integer(results, "position", br_get_index(places, row, "position"));
    }
    free(order);
    describe_sweep(ledger);
    br_total_measurements(&ledger->run->report.summary, results);
    failed |= results->out_of_memory;
    return failed ? br_no_memory(&ledger->run->error) : BITROOF_OK;
}

bitroof_status br_record_step(br_ledger *ledger, int64_t step)
{
    br_run *run = ledger->run;
    BR_TRY(take_rows(ledger, step));
    ledger->steps[step].state = BR_STEP_MEASURED;
    const double start_s = br_now_s();
    if (!run->file_count || !ledger->rows.row_count || start_s < ledger->next_save_s)
        return BITROOF_OK;
    br_table results = {0};
    const bitroof_status status = collect_rows(ledger, &results, br_borrow_row);
    swap_tables(&run->report.results, &results);
    if (status == BITROOF_OK)
        br_save_progress(run);
    swap_tables(&run->report.results, &results);
    br_free_table(&results);
    const double save_s = br_now_s() - start_s;
    ledger->next_save_s = save_s > SLOW_SAVE_S ? start_s + 10 * save_s : 0;
    return br_had_shortage() ? br_no_memory(&run->error)
                             : status; /* no later step could be saved */
}

static bitroof_status replace_results(br_ledger *ledger)
{
    br_free_table(&ledger->run->report.results);
    return collect_rows(ledger, &ledger->run->report.results, br_append_row);
}

bitroof_status br_settle_ledger(br_ledger *ledger)
{
    bool is_unfinished = false;
    for (int64_t step = 0; step < ledger->step_count; step++)
        is_unfinished |= br_step_is_pending(ledger, step);
    /* A run that failed before its first row must not replace the output with these alone. */
    if (ledger->shard.index == 0 && (ledger->rows.row_count || !is_unfinished))
        BR_TRY(take_rows(ledger, BR_NO_STEP));
    return replace_results(ledger);
}

static bitroof_status share_results(br_run *run, br_ledger *ledger)
{
    const br_table *all = &run->report.results;
    BR_TRY(br_open_ledger(run, ledger));
    for (int64_t row = 0; row < all->row_count; row++)
        add_place(&ledger->due_places, row, row, false);
    BR_TRY(plan(ledger, all->row_count, all->row_count, all));
    for (int64_t row = 0; row < all->row_count; row++) {
        if (ledger->steps[row].state != BR_STEP_FOREIGN) { /* a new row costs nothing */
            br_enter_row(ledger, all, row, row, row, false);
            ledger->steps[row].state = BR_STEP_MEASURED;
        }
    }
    return replace_results(ledger);
}

bitroof_status br_share_results(br_run *run)
{
    const int64_t rows = run->report.results.row_count;
    br_ledger ledger = {.run = run, .shard = {0, 1}, .step_count = rows};
    if (run->report.machine.row_count == 0) /* --resume asks what made the rows */
        br_describe_machine(&run->report.machine, NULL);
    if (takes_everything(run)) {
        br_identify_inputs(&ledger);
        put_sweep(&ledger, rows, rows);
        return BITROOF_OK;
    }
    const bitroof_status status = share_results(run, &ledger);
    br_close_ledger(&ledger);
    if (status != BITROOF_OK)
        br_free_table(&run->report.results); /* or they would be delivered over the earlier ones */
    return status;
}
