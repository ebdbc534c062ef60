#include "cli/command.h"

#include <stdlib.h>

/* A bare 10 is 10%, and a bare 0.1 could be either. */
static bitroof_status read_percentage(const char *text, void *share, br_error *error)
{
    char *end;
    const double percent = strtod(text, &end);
    if (end == text || (*end && strcmp(end, "%") != 0) || !(percent >= 0 && percent <= 1e4))
        return br_invalid(error, "'%.40s' is not a percentage, as 10%% is", text);
    if (!*end && percent > 0 && percent < 1)
        return br_invalid(error, "write %g%% or %g%%, whichever you mean", 100 * percent, percent);
    *(double *)share = percent / 100;
    return BITROOF_OK;
}

static const br_flag flags[] = {
    {"threshold", "PERCENT",
     "Exit with status 1 if a row takes this much longer, beyond doubt. The default is 10%.",
     BR_READ_BY(read_percentage, compare.threshold), .fallback = "10%"},
    {"strict", NULL, "Also exit with status 1 if the noise in a row is too large to tell.",
     BR_INTO(switch, compare.strict)},
    {"allow-missing", NULL, "Pass even if NEW is incomplete, or lacks rows that OLD has.",
     BR_INTO(switch, compare.allow_missing)},
    {"markdown", NULL, "Print Markdown, for a comment on a pull request.",
     BR_INTO(switch, text.markdown)},
    {0}};

static bitroof_status run_compare(br_run *run, const br_arguments *arguments)
{
    if (arguments->operand_count < 2)
        return br_invalid(&run->error,
                          "needs OLD and NEW: result files, or folders of repeated runs");
    if (run->sink.markdown && run->output.json)
        return br_invalid(&run->error, "--markdown and --json both go to stdout; give one of them");
    return br_compare(run, arguments->operands, &arguments->options.compare);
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
    .operands = 2,
    .run = run_compare,
    .text = &br_comparison_text};
