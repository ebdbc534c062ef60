/* Writes a report to the files that output.c has chosen, and to stdout. */
#include "cli/capture.h"
#include "cli/output.h"
#include "private.h"
#include "results/shortage.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A pipe takes its report only once. */
static bool can_be_rewritten(const char *path)
{
    struct stat info;
    return stat(path, &info) != 0 || S_ISREG(info.st_mode);
}

const char *br_resumable_path(const br_run *run)
{
    const br_result_file *file = &run->files[0];
    return run->file_count && file->write != br_write_torchao_csv && can_be_rewritten(file->path)
               ? file->path
               : NULL;
}

static bitroof_status write_file(br_run *run, const br_result_file *file)
{
    if (br_had_shortage())
        return br_no_memory(&run->error);
    br_output_file output;
    if (br_open_output(&output, file->path, &run->error) != BITROOF_OK) /* it was writable before */
        return br_blame_argument(run->arguments, file->flag, BITROOF_SYSTEM_ERROR);
    file->write(output.stream, &run->report);
    return br_blame_argument(run->arguments, file->flag, br_commit_output(&output, &run->error));
}

/* Where an unfinished run's rows go in place of one of its files. The path is NULL for nowhere. */
static br_result_file unfinished_form(const br_run *run, int index)
{
    const br_result_file *file = &run->files[index];
    if (!file->holds_earlier_run)
        return *file;
    const char *beside = index == 0 && *run->unfinished.text ? run->unfinished.text : NULL;
    return (br_result_file){file->flag, beside, br_write_json, false};
}

void br_save_progress(br_run *run)
{
    static bool warned;
    run->report.incomplete = true;
    for (int i = 0; i < run->file_count; i++) {
        const br_result_file file = unfinished_form(run, i);
        if (!file.path || !can_be_rewritten(file.path) || write_file(run, &file) == BITROOF_OK ||
            warned)
            continue;
        br_tell("%s; going on, and trying again after each step", run->error.message);
        warned = true;
    }
    run->report.incomplete = false;
}

bitroof_status br_flush_stdout(br_error *error)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return BITROOF_OK;
    return br_fail(error, BITROOF_SYSTEM_ERROR, "cannot write to standard output: %s",
                   strerror(errno));
}

void br_print_as(const br_command *command, const br_run *run, bool concludes)
{
    br_sink sink = run->arguments->options.text;
    sink.stream = stdout;
    sink.markdown &= !run->prints_for_page;
    br_report titled = run->report;
    titled.title = run->title;
    br_printer *print = !command->text ? NULL
                        : concludes    ? command->text->conclude
                                       : command->text->print;
    void (*old)(const br_run *) = concludes ? command->conclude : command->print;
    if (print)
        print(&sink, &titled);
    else if (old)
        old(run);
}

static void print_conclusion(const br_run *run)
{
    br_print_as(run->command, run, true);
}

/* The reason goes to stderr, which a saved copy of the text lacks. */
static void print_text(const br_run *run)
{
    const br_report *report = &run->report;
    const double shards = br_get_real(&report->sweep, 0, "shards");
    if (report->results.row_count || !(shards > 1))
        br_print_as(run->command, run, false);
    if (shards > 1)
        printf("%sThis is shard %.0f/%.0f%s. `bitroof report` merges the shards' files.\n",
               report->results.row_count ? "\n" : "", br_get_real(&report->sweep, 0, "shard"),
               shards, report->results.row_count ? "" : ", which has no rows");
    if (report->incomplete && !report->sources.row_count)
        puts("\nThese results are incomplete, because the run stopped early.");
}

/* The finished page also holds the text, which is not Markdown there. */
static bitroof_status write_page(br_run *run, const br_result_file *file)
{
    run->prints_for_page = true;
    char *conclusion = br_capture_text(print_conclusion, run),
         *text = br_capture_text(print_text, run);
    run->prints_for_page = false;
    run->report.conclusion = conclusion;
    run->report.text = text;
    const bitroof_status status = write_file(run, file);
    run->report.conclusion = run->report.text = NULL;
    free(conclusion);
    free(text);
    return status;
}

static bitroof_status write_files(br_run *run)
{
    bitroof_status status = BITROOF_OK;
    for (int i = 0; i < run->file_count; i++) {
        const br_result_file file = run->stopped_early ? unfinished_form(run, i) : run->files[i];
        if (file.path &&
            (file.write == br_write_html ? write_page : write_file)(run, &file) != BITROOF_OK)
            status = BITROOF_SYSTEM_ERROR;
    }
    if (status != BITROOF_OK || !*run->unfinished.text)
        return status;
    if (run->stopped_early)
        br_tell("%s is as it was, and this run's rows are in %s", run->files[0].path,
                run->unfinished.text);
    else
        unlink(run->unfinished.text);
    return BITROOF_OK;
}

/* The files come first, because a closed pipe ends the process. If one fails, stdout still gets the
 * results. */
bitroof_status br_deliver(br_run *run)
{
    br_report *report = &run->report;
    const bool dry_run = br_value(run->arguments, "dry-run");
    if (report->machine.row_count == 0)
        br_describe_machine(&report->machine, NULL);
    if (br_report_ran_out_of_memory(report))
        return br_no_memory(&run->error);
    const bitroof_status status = dry_run ? BITROOF_OK : write_files(run);
    if (br_value(run->arguments, "json"))
        br_write_json(stdout, report);
    else if (dry_run)
        printf("%s\n", run->title);
    else
        print_text(run);
    return status != BITROOF_OK ? status : br_flush_stdout(&run->error);
}
