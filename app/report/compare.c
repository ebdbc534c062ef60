#include "report/compare.h"

#include "io/names.h"
#include "report/matching.h"
#include "report/rows/comparison.h"

#include <inttypes.h>
#include <math.h>

static const char *const side_names[BR_SIDES] = {"OLD", "NEW"};

/* What the rows say together. */
typedef struct tally {
    int64_t of[BR_CHANGE_COUNT], pairs;
    double log_sum, worst; /* of the ratios, and of those of slower rows */
    bool assumes_scatter, changes_isa, new_is_unfinished;
} tally;

static tally tally_of(const br_table *results, const br_saved_reports *new_files)
{
    tally all = {0};
    for (const br_saved_report *file = new_files->first; file; file = file->next)
        all.new_is_unfinished |= br_is_unfinished(file);
    for (int64_t i = 0; i < results->row_count; i++) {
        const br_comparison_row row = br_get_row(results, i, br_comparison_row);
        const int change = br_find_name(BR_NAMES(br_change_names), row.change);
        all.of[change]++;
        if (change == BR_ONLY_OLD || change == BR_ONLY_NEW)
            continue;
        all.pairs++;
        all.log_sum += log(row.ratio);
        all.worst = change == BR_SLOWER ? fmax(all.worst, row.ratio) : all.worst;
        all.assumes_scatter |= row.old_runs + row.new_runs < BR_RUNS_FOR_SCATTER && !row.modelled;
        all.changes_isa |= strstr(row.notes, "ISA was") != NULL;
    }
    return all;
}

/* What qualifies a side's times qualifies their ratios too. */
static void add_sources(br_table *sources, const br_saved_reports *files, const char *side)
{
    for (const br_saved_report *file = files->first; file; file = file->next) {
        const br_report *report = &file->report;
        for (int64_t row = 0; row < report->sources.row_count; row++) {
            br_append_row(sources, &report->sources, row);
            br_put(sources, side, side);
            br_put(sources, origin, NULL);
            br_put(sources, gaps, br_is_unfinished(file) ? "it is incomplete" : NULL);
        }
        for (int64_t i = 0; i < report->caveats.row_count; i++)
            br_caveat("in %s, %s", side, br_caveat_at(report, i));
        br_tell_if_outdated(file);
    }
}

/* A device that is the CPU is not named a second time. */
static const char *trait_of(const br_table *sources, int64_t row, const char *key)
{
    const char *text = br_get_text(sources, row, key);
    const bool repeats =
        g_str_equal(key, BR_KEY(device_name)) && g_str_equal(text, br_get(sources, row, cpu));
    return repeats ? "the CPU" : text;
}

/* Names the first file that differs from the first of all. */
static void note_difference(br_notes *notes, const br_table *sources, const char *key,
                            const char *what)
{
    const char *first = trait_of(sources, 0, key);
    for (int64_t row = 1; *first && row < sources->row_count; row++) {
        const char *other = trait_of(sources, row, key), *side = br_get(sources, row, side);
        if (*other && strcmp(first, other) != 0) {
            br_add_note(notes, "%s differs: %.60s in OLD, and %.60s %sin %s", what, first, other,
                        g_str_equal(side, side_names[BR_OLD]) ? "also " : "", side);
            return;
        }
    }
}

static br_notes notes_on(const br_table *sources, const tally *all)
{
    br_notes notes = {""};
    note_difference(&notes, sources, BR_KEY(version), "bitroof's version");
    note_difference(&notes, sources, BR_KEY(cpu), "the CPU");
    note_difference(&notes, sources, BR_KEY(device_name), "the device");
    note_difference(&notes, sources, BR_KEY(system), "the system");
    for (int64_t row = 0; row < sources->row_count; row++)
        if (*br_get(sources, row, gaps))
            br_add_note(&notes, "a run of %s is incomplete", br_get(sources, row, side));
    if (all->changes_isa)
        br_add_note(&notes, "the ISA differs");
    if (all->assumes_scatter)
        br_add_note(&notes, "under five runs a side, the scatter between runs is partly assumed, "
                            "so give each side a folder of repeats");
    return notes;
}

/* NULL if NEW is whole. */
static char *describe_missing(const tally *all)
{
    const int64_t gone = all->of[BR_ONLY_OLD];
    const char *unfinished = all->new_is_unfinished ? "has a run that did not finish" : NULL;
    if (!gone)
        return g_strdup(unfinished);
    return g_strdup_printf("%s%slacks %" PRId64 " row%s that OLD has", unfinished ? unfinished : "",
                           unfinished ? " and " : "", gone, gone == 1 ? "" : "s");
}

/* The first reason for exit status 1, if there is one. */
static bitroof_status judge(const tally *all, const br_compare_options *options, br_error *error)
{
    g_autofree char *missing = describe_missing(all);
    if (all->of[BR_SLOWER])
        return br_fail(error, BITROOF_WRONG_RESULT, "NEW is slower, beyond --threshold %g%%",
                       100 * options->threshold);
    if (missing && !options->allow_missing)
        return br_fail(error, BITROOF_WRONG_RESULT,
                       "NEW %s; --allow-missing judges only the rows that both have", missing);
    if (all->of[BR_UNSURE] && options->strict)
        return br_fail(
            error, BITROOF_WRONG_RESULT,
            "--strict: the noise is too large to tell; more runs or a longer --max-time help");
    return BITROOF_OK;
}

static char *conclude(const tally *all, double percent, bool passes)
{
    g_autofree char *missing = describe_missing(all);
    g_autofree char *rows =
        g_strdup_printf("%" PRId64 " row%s", all->pairs, all->pairs == 1 ? "" : "s");
    const int64_t slower = all->of[BR_SLOWER], unclear = all->of[BR_UNSURE],
                  faster = all->of[BR_FASTER];
    GString *text = g_string_new(NULL);
    if (slower)
        g_string_printf(
            text, "Regression: %" PRId64 " of %s %s over %g%% slower (%s%.2fx the time)", slower,
            rows, slower == 1 ? "is" : "are", percent, slower == 1 ? "" : "up to ", all->worst);
    else if (missing)
        g_string_printf(text,
                        "Incomplete: NEW %s. Of the %s that both have, none %s over %g%% slower",
                        missing, rows, unclear ? "is known to be" : "is", percent);
    else if (unclear)
        g_string_printf(text, "%s in %" PRId64 " of %s the noise is too large to tell at %g%%",
                        passes ? "No regression was found, but" : "Unclear:", unclear, rows,
                        percent);
    else
        g_string_printf(text, "No regression: of %s, none is over %g%% slower", rows, percent);
    if (faster)
        g_string_append_printf(text, ", and %" PRId64 " %s faster", faster,
                               faster == 1 ? "is" : "are");
    return g_string_free(g_string_append_c(text, '.'), false);
}

static void summarize(br_report *report, const tally *all, double threshold, bool passes)
{
    const br_notes notes = notes_on(&report->sources, all);
    g_autofree char *conclusion = conclude(all, 100 * threshold, passes);
    br_add_row(&report->summary);
    br_put_row(&report->summary, br_comparison_summary, .conclusion = conclusion, .passed = passes,
               .threshold = threshold, .mean_ratio = exp(all->log_sum / (double)all->pairs),
               .slower = all->of[BR_SLOWER], .faster = all->of[BR_FASTER], .same = all->of[BR_SAME],
               .unclear = all->of[BR_UNSURE], .only_old = all->of[BR_ONLY_OLD],
               .only_new = all->of[BR_ONLY_NEW], .notes = notes.text);
    g_auto(GStrv) each = g_strsplit(notes.text, BR_NOTE_SEPARATOR, -1);
    for (char **note = each; *note; note++)
        br_add_caveat(report, *note);
}

/* The rows that only OLD has come first. */
static bitroof_status refuse_strangers(const br_table *results, const tally *all,
                                       const char *const *paths, br_error *error)
{
    if (!all->of[BR_ONLY_OLD] || !all->of[BR_ONLY_NEW])
        return br_invalid(error, "%s: no row has a workload and a time to compare",
                          paths[all->of[BR_ONLY_OLD] ? BR_NEW : BR_OLD]);
    return br_invalid(
        error, "%s and %s have no row in common: the first workloads are '%.200s' and '%.200s'",
        paths[BR_OLD], paths[BR_NEW], br_get(results, 0, workload),
        br_get(results, all->of[BR_ONLY_OLD], workload));
}

static bitroof_status compare_sides(br_run *run, const char *const *paths,
                                    const br_compare_options *options, br_saved_reports *sides)
{
    br_report *report = &run->report;
    for (int side = BR_OLD; side < BR_SIDES; side++)
        BR_TRY(br_read_reports(paths[side], &sides[side], &run->error));
    br_match_runs(sides, options->threshold, &report->results);
    const tally all = tally_of(&report->results, &sides[BR_NEW]);
    if (all.pairs == 0)
        return refuse_strangers(&report->results, &all, paths, &run->error);
    for (int side = BR_OLD; side < BR_SIDES; side++)
        add_sources(&report->sources, &sides[side], side_names[side]);
    BR_TRY(br_check_joined_keys(report, &run->error));
    const bitroof_status verdict = judge(&all, options, &run->error);
    summarize(report, &all, options->threshold, verdict == BITROOF_OK);
    br_set_title(run, "%.200s (%" PRId64 " file%s) against %.200s (%" PRId64 " file%s)",
                 paths[BR_NEW], sides[BR_NEW].count, sides[BR_NEW].count > 1 ? "s" : "",
                 paths[BR_OLD], sides[BR_OLD].count, sides[BR_OLD].count > 1 ? "s" : "");
    run->fails_by_verdict = verdict != BITROOF_OK;
    return verdict;
}

bitroof_status br_compare(br_run *run, const char *const *paths, const br_compare_options *options)
{
    br_saved_reports sides[BR_SIDES] = {{0}};
    const bitroof_status status = compare_sides(run, paths, options, sides);
    if (status != BITROOF_OK && !run->fails_by_verdict)
        br_free_table(&run->report.results);
    for (int side = BR_OLD; side < BR_SIDES; side++)
        br_free_reports(&sides[side]);
    return status;
}
