#include "cli/command.h"
#include "report/merge.h"

static bitroof_status run_report(br_run *run, const br_arguments *arguments)
{
    return br_merge_files(run, arguments->operands);
}

const br_command br_report_command = {
    .name = "report",
    .summary = "Show saved results as text, a web page, JSON or CSV, and merge shards",
    .usage = "FILE|FOLDER.. [FLAGS]",
    .examples =
        (const char *const[]){
            "roofline --model llama-3.1-8b --device h100-sxm --shard 0/2 --output part0.json",
            "roofline --model llama-3.1-8b --device h100-sxm --shard 1/2 --output part1.json",
            "report part0.json part1.json --output llama.html", "report llama.html --json", NULL},
    .flags = (const br_flag *const[]){br_verbose_flags, br_output_flags, NULL},
    .operands = BR_MAX_OPERANDS,
    .run = run_report,
    .text = &br_saved_text};
