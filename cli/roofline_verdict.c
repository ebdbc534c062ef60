/* The sentence that sums up a comparison: where its recipe pays, and where it does not. */
#include "cli/roofline.h"

#include "io/memory_stream.h"
#include "results/shortage.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Closer to 1 than this, a measured speedup is not worth a change of precision. */
#define NOTICEABLE 0.05

/* The verdicts come first. */
enum { EVEN = BR_VERDICT_COUNT, NOISY, UNMEASURED, OUTCOME_COUNT };
static const char *const outcome_words[OUTCOME_COUNT] = {"pays",
                                                         "loses",
                                                         "is unclear",
                                                         "cannot run",
                                                         "makes no difference",
                                                         "is lost in the noise",
                                                         "was not measured in full"};

static int outcome_of(const br_table *table, int64_t row, bool measured)
{
    if (!measured)
        return br_find_name(BR_NAMES(br_verdict_names), br_get_text(table, row, "verdict"));
    const double speedup = br_get_real(table, row, "b_fp8_e2e_spdp");
    if (isnan(speedup))
        return UNMEASURED;
    if (fabs(speedup - 1) < NOTICEABLE)
        return EVEN;
    if (br_get_real(table, row, "b_fp8_e2e_spdp_lo") < 1 &&
        br_get_real(table, row, "b_fp8_e2e_spdp_hi") > 1)
        return NOISY;
    return speedup > 1 ? BR_PAYS : BR_LOSES;
}

static void write_speedup(FILE *sentence, const br_table *table, int64_t row, bool measured)
{
    const double speedup =
        br_get_real(table, row, measured ? "b_fp8_e2e_spdp" : "expected_speedup");
    if (!isnan(speedup))
        fprintf(sentence, " (%.2fx)", speedup);
}

/* " at M = 1 (1.52x) and 16 (1.31x)" */
static void list_token_counts(FILE *sentence, br_rows totals, bool measured, int wanted,
                              int64_t count)
{
    int64_t listed = 0;
    for (int64_t row = totals.first; row < totals.first + totals.count; row++) {
        if (outcome_of(totals.table, row, measured) != wanted)
            continue;
        listed++;
        fprintf(sentence, "%s%.0f",
                listed == 1       ? " at M = "
                : listed == count ? " and "
                                  : ", ",
                br_get_real(totals.table, row, "tokens"));
        write_speedup(sentence, totals.table, row, measured);
    }
}

static void write_outcomes(FILE *sentence, br_rows judged, bool are_totals, bool measured)
{
    int64_t counts[OUTCOME_COUNT] = {0}, told = 0;
    for (int64_t row = judged.first; row < judged.first + judged.count; row++)
        counts[outcome_of(judged.table, row, measured)]++;
    for (int each = 0; each < OUTCOME_COUNT; each++) {
        if (counts[each] == 0)
            continue;
        fprintf(sentence, "%s%s",
                told == 0                             ? " "
                : told + counts[each] == judged.count ? ", and "
                                                      : ", ",
                outcome_words[each]);
        told += counts[each];
        if (are_totals) {
            list_token_counts(sentence, judged, measured, each, counts[each]);
        } else if (judged.count == 1) {
            fputs(" for this shape", sentence);
            write_speedup(sentence, judged.table, judged.first, measured);
        } else {
            fprintf(sentence, " for %" PRId64, counts[each]);
            if (told == counts[each])
                fprintf(sentence, " of the %" PRId64 " shapes", judged.count);
        }
    }
}

void br_print_verdict(const char *label, br_rows layers, br_rows totals)
{
    const bool measured = br_is_measured(layers.table);
    const char *recipe = br_get_text(layers.table, layers.first, "recipe");
    if (!measured && !*br_get_text(layers.table, layers.first, "kernels")) {
        br_print_paragraph(stdout, 0, "%s%s cannot run: %s.", label, recipe,
                           br_get_text(layers.table, layers.first, "reason"));
        return;
    }
    char *text = NULL;
    size_t size;
    FILE *sentence = br_open_memory_stream(&text, &size);
    if (sentence)
        write_outcomes(sentence, totals.count ? totals : layers, totals.count > 0, measured);
    if (sentence && fclose(sentence) == 0)
        br_print_paragraph(stdout, 0, "%s%s, %s%s%s.", label,
                           measured ? "As measured" : "As predicted",
                           totals.count ? "converting the model to " : "", recipe, text);
    else
        br_note_shortage();
    free(text);
}
