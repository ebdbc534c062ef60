#include "cli/compare.h"

#include "cli/output.h"
#include "core/text.h"
#include "private.h"
#include "report/matching.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const br_flag flags[] = {
    {"threshold", "PERCENT",
     .help =
         "Exit with status 1 if a row takes this much longer, beyond doubt. The default is 10%."},
    {"strict", NULL, .help = "Also exit with status 1 if the noise in a row is too large to tell."},
    {"allow-missing", NULL, .help = "Pass even if NEW is incomplete, or lacks rows that OLD has."},
    {"markdown", NULL, "Print Markdown, for a comment on a pull request.",
     BR_INTO(switch, text.markdown)},
    {0}};

static const char *const side_names[BR_SIDES] = {"OLD", "NEW"};

/* A bare 10 is 10%, and a bare 0.1 could be either. */
static bitroof_status read_threshold(const br_arguments *arguments, double *threshold)
{
    const char *given = br_value(arguments, "threshold"), *text = given ? given : "10%";
    char *end;
    const double percent = strtod(text, &end);
    if (end == text || (*end && strcmp(end, "%") != 0) || !(percent >= 0 && percent <= 1e4))
        return br_invalid(arguments->error, "--threshold: '%.40s' is not a percentage, as 10%% is",
                          text);
    if (!*end && percent > 0 && percent < 1)
        return br_invalid(arguments->error, "--threshold: write %g%% or %g%%, whichever you mean",
                          100 * percent, percent);
    *threshold = percent / 100;
    return BITROOF_OK;
}

static bool is_unfinished(const br_saved_report *file)
{
    return file->report.incomplete || file->unfinished;
}

static void list_sources(const br_saved_reports sides[BR_SIDES], br_table *sources)
{
    for (int side = BR_OLD; side < BR_SIDES; side++) {
        for (int64_t i = 0; i < sides[side].count; i++) {
            const br_report *report = &sides[side].items[i].report;
            for (int64_t row = 0; row < report->sources.row_count; row++) {
                br_append_row(sources, &report->sources, row);
                br_put_constant(sources, "side", side_names[side]);
                br_put_text(sources, "origin", NULL);
                br_put_constant(sources, "gaps",
                                is_unfinished(&sides[side].items[i]) ? "it is incomplete" : NULL);
            }
        }
    }
}

/* A device that is the CPU is not named a second time. */
static const char *trait_of(const br_table *sources, int64_t row, const char *key)
{
    const char *text = br_get_text(sources, row, key);
    const bool repeats =
        strcmp(key, "device_name") == 0 && strcmp(text, br_get_text(sources, row, "cpu")) == 0;
    return repeats ? "the CPU" : text;
}

/* Names the first file that differs from the first of all. */
static void note_difference(br_notes *notes, const br_table *sources, const char *key,
                            const char *what)
{
    const char *first = trait_of(sources, 0, key);
    for (int64_t row = 1; *first && row < sources->row_count; row++) {
        const char *other = trait_of(sources, row, key), *side = br_get_text(sources, row, "side");
        if (*other && strcmp(first, other) != 0) {
            br_add_note(notes, "%s differs: %.60s in OLD, and %.60s %sin %s", what, first, other,
                        strcmp(side, side_names[BR_OLD]) == 0 ? "also " : "", side);
            return;
        }
    }
}

static void note_sources(br_notes *notes, const br_table *sources)
{
    note_difference(notes, sources, "version", "bitroof's version");
    note_difference(notes, sources, "cpu", "the CPU");
    note_difference(notes, sources, "device_name", "the device");
    note_difference(notes, sources, "system", "the system");
    for (int64_t row = 0; row < sources->row_count; row++)
        if (*br_get_text(sources, row, "gaps"))
            br_add_note(notes, "a run of %s is incomplete", br_get_text(sources, row, "side"));
}

typedef struct tally {
    int64_t of[BR_OUTCOME_COUNT], pairs;
    double log_sum, worst; /* of the ratios, and of those of slower rows */
    bool assumes_scatter, changes_isa;
    bool new_is_unfinished;
} tally;

static tally tally_of(const br_table *results)
{
    tally all = {0};
    for (int64_t row = 0; row < results->row_count; row++) {
        const int outcome =
            br_find_name(BR_NAMES(br_outcome_names), br_get_text(results, row, "change"));
        const double ratio = br_get_real(results, row, "ratio"),
                     runs = br_get_real(results, row, "old_runs") +
                            br_get_real(results, row, "new_runs");
        all.of[outcome]++;
        if (outcome >= BR_CHANGE_COUNT)
            continue;
        all.pairs++;
        all.log_sum += log(ratio);
        all.worst = outcome == BR_SLOWER ? fmax(all.worst, ratio) : all.worst;
        all.assumes_scatter |=
            runs < BR_RUNS_FOR_SCATTER && !br_get_cell(results, row, "modelled").integer;
        all.changes_isa |= strstr(br_get_text(results, row, "notes"), "ISA was") != NULL;
    }
    return all;
}

typedef struct phrase {
    char text[96];
} phrase;

/* Empty if NEW is whole. */
static phrase describe_missing(const tally *all)
{
    const int64_t gone = all->of[BR_ONLY_OLD];
    phrase words = {""};
    if (all->new_is_unfinished)
        br_append_text(words.text, sizeof words.text, "", "has a run that did not finish");
    if (gone)
        br_append_text(words.text, sizeof words.text, " and ",
                       "lacks %" PRId64 " row%s that OLD has", gone, gone == 1 ? "" : "s");
    return words;
}

/* The first reason for exit status 1, if there is one. */
static bitroof_status judge(const br_arguments *arguments, const tally *all, double threshold)
{
    const phrase missing = describe_missing(all);
    if (all->of[BR_SLOWER])
        return br_fail(arguments->error, BITROOF_WRONG_RESULT,
                       "NEW is slower, beyond --threshold %g%%", 100 * threshold);
    if (*missing.text && !br_value(arguments, "allow-missing"))
        return br_fail(arguments->error, BITROOF_WRONG_RESULT,
                       "NEW %s; --allow-missing judges only the rows that both have", missing.text);
    if (all->of[BR_UNSURE] && br_value(arguments, "strict"))
        return br_fail(
            arguments->error, BITROOF_WRONG_RESULT,
            "--strict: the noise is too large to tell; more runs or a longer --max-time help");
    return BITROOF_OK;
}

static void put_conclusion(br_table *summary, const tally *all, double threshold, bool passes)
{
    const phrase missing = describe_missing(all);
    const int64_t slower = all->of[BR_SLOWER], unclear = all->of[BR_UNSURE],
                  faster = all->of[BR_FASTER];
    const char *rows = all->pairs == 1 ? "row" : "rows";
    char gains[64] = "";
    if (faster)
        snprintf(gains, sizeof gains, ", and %" PRId64 " %s faster", faster,
                 faster == 1 ? "is" : "are");
    if (slower)
        br_put_printf(summary, "conclusion",
                      "Regression: %" PRId64 " of %" PRId64 " %s %s over %g%% slower (%s%.2fx the "
                      "time)%s.",
                      slower, all->pairs, rows, slower == 1 ? "is" : "are", 100 * threshold,
                      slower == 1 ? "" : "up to ", all->worst, gains);
    else if (*missing.text)
        br_put_printf(summary, "conclusion",
                      "Incomplete: NEW %s. Of the %" PRId64
                      " %s that both have, none %s over %g%% slower%s.",
                      missing.text, all->pairs, rows, unclear ? "is known to be" : "is",
                      100 * threshold, gains);
    else if (unclear)
        br_put_printf(summary, "conclusion",
                      "%s in %" PRId64 " of %" PRId64
                      " %s the noise is too large to tell at %g%%%s.",
                      passes ? "No regression was found, but" : "Unclear:", unclear, all->pairs,
                      rows, 100 * threshold, gains);
    else
        br_put_printf(summary, "conclusion",
                      "No regression: of %" PRId64 " %s, none is over %g%% slower%s.", all->pairs,
                      rows, 100 * threshold, gains);
}

static void summarize(br_report *report, const tally *all, double threshold, bool passes)
{
    br_table *summary = &report->summary;
    br_notes notes = {""};
    note_sources(&notes, &report->sources);
    if (all->changes_isa)
        br_add_note(&notes, "the ISA differs");
    if (all->assumes_scatter)
        br_add_note(&notes,
                    "under five runs a side, the scatter between runs is partly assumed, so "
                    "give each side a folder of repeats");
    br_add_row(summary);
    put_conclusion(summary, all, threshold, passes);
    br_put_boolean(summary, "passed", passes);
    br_put_real(summary, "threshold", threshold);
    br_put_real(summary, "mean_ratio", exp(all->log_sum / (double)all->pairs));
    for (int outcome = 0; outcome < BR_OUTCOME_COUNT; outcome++)
        br_put_integer(summary, br_outcome_names[outcome], all->of[outcome]);
    br_put_text(summary, "notes", notes.text);
    for (const char *rest = notes.text; *rest;) {
        char note[sizeof notes.text];
        const char *start = rest;
        snprintf(note, sizeof note, "%.*s", br_skip_note(&rest), start);
        br_add_caveat(report, note);
    }
}

/* What qualifies a side's times qualifies their ratios too. */
static void pass_on_caveats(const br_saved_reports *files, const char *side)
{
    for (const br_saved_report *file = files->items; file < files->items + files->count; file++) {
        const br_table *caveats = &file->report.caveats;
        for (int64_t row = 0; row < caveats->row_count; row++)
            br_caveat("in %s, %s", side, br_get_text(caveats, row, "text"));
        if (file->unfinished)
            br_caveat(BR_OUTDATED_CAVEAT, file->path, file->unfinished);
    }
}

/* The rows that only OLD has come first. */
static bitroof_status refuse_strangers(br_run *run, const tally *all)
{
    const br_table *results = &run->report.results;
    const char *const *paths = run->arguments->operands;
    if (!all->of[BR_ONLY_OLD] || !all->of[BR_ONLY_NEW])
        return br_invalid(&run->error, "%s: no row has a workload and a time to compare",
                          paths[all->of[BR_ONLY_OLD] ? BR_NEW : BR_OLD]);
    return br_invalid(&run->error,
                      "%s and %s have no row in common: the first workloads are '%.200s' and "
                      "'%.200s'",
                      paths[BR_OLD], paths[BR_NEW], br_get_text(results, 0, "workload"),
                      br_get_text(results, all->of[BR_ONLY_OLD], "workload"));
}

static bitroof_status compare(br_run *run, br_saved_reports sides[BR_SIDES])
{
    const br_arguments *arguments = run->arguments;
    br_report *report = &run->report;
    double threshold;
    if (arguments->operand_count < BR_SIDES)
        return br_invalid(&run->error,
                          "needs OLD and NEW: result files, or folders of repeated runs");
    if (br_value(arguments, "markdown") && br_value(arguments, "json"))
        return br_invalid(&run->error, "--markdown and --json both go to stdout; give one of them");
    BR_TRY(read_threshold(arguments, &threshold));
    for (int side = BR_OLD; side < BR_SIDES; side++)
        BR_TRY(br_read_reports(arguments->operands[side], &sides[side], &run->error));
    BR_TRY(br_match_runs(sides, threshold, &report->results, &run->error));
    if (report->results.out_of_memory)
        return br_no_memory(&run->error);
    tally all = tally_of(&report->results);
    for (int64_t i = 0; i < sides[BR_NEW].count; i++)
        all.new_is_unfinished |= is_unfinished(&sides[BR_NEW].items[i]);
    if (all.pairs == 0)
        return refuse_strangers(run, &all);
    list_sources(sides, &report->sources);
    for (int side = BR_OLD; side < BR_SIDES; side++)
        pass_on_caveats(&sides[side], side_names[side]);
    const bitroof_status verdict = judge(arguments, &all, threshold);
    summarize(report, &all, threshold, verdict == BITROOF_OK);
    snprintf(run->title, sizeof run->title,
             "%.200s (%" PRId64 " file%s) against %.200s (%" PRId64 " file%s)",
             arguments->operands[BR_NEW], sides[BR_NEW].count, sides[BR_NEW].count > 1 ? "s" : "",
             arguments->operands[BR_OLD], sides[BR_OLD].count, sides[BR_OLD].count > 1 ? "s" : "");
    run->fails_by_verdict = verdict != BITROOF_OK;
    return verdict;
}

static bitroof_status run_compare(br_run *run)
{
    br_saved_reports sides[BR_SIDES] = {{0}};
    const bitroof_status status = compare(run, sides);
    if (status != BITROOF_OK && !run->fails_by_verdict)
        br_free_table(&run->report.results);
    for (int side = BR_OLD; side < BR_SIDES; side++)
        br_free_reports(&sides[side]);
    return status;
}

const br_command br_compare_command = {
    .name = "compare",
    .summary = "Find regressions between two result files, or two folders of repeated runs",
    .usage = "OLD NEW [FLAGS]",
    .examples =
        (const char *const[]){
            "roofline --model qwen3-32b --M 16 --device h100-sxm --output old.json",
            "roofline --model qwen3-32b --M 16 --device h200 --output new.json",
            "compare old.json new.json",
            "compare old.json new.json --threshold 5% --output change.html", NULL},
    .flags = (const br_flag *const[]){flags, br_output_flags, NULL},
    .operands = BR_SIDES,
    .run = run_compare,
    .print = br_print_comparison,
    .conclude = br_conclude_comparison};
