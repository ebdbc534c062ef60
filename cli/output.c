/* Chooses the files that a report goes to, and refuses a bad one before the run. */
#include "cli/output.h"

#include "io/claims.h"
#include "io/folder.h"
#include "private.h"
#include "report/import.h"

#include <errno.h>
#include <string.h>

const br_flag br_output_flags[] = {
    {"json", NULL, .help = "Print JSON instead of text."},
    {"output", "FILE", .help = "Also write the results to a .json, .csv or .html file."},
    {0}};

#define EXPORT_NAME "quantize_ops_benchmark"

const br_flag br_export_flags[] = {
    {"export-csv", NULL, .help = "Also write the results to " EXPORT_NAME ".csv."},
    {"plot", NULL, .help = "Also write them, with charts, to " EXPORT_NAME ".html."},
    {"output-dir", "FOLDER", .help = "Where those files go. The default is the current folder."},
    {0}};

bool br_writes_torchao_csv(const br_arguments *arguments)
{
    return br_value(arguments, "output") &&
           strcmp(br_spelling(arguments, "output"), "outfile") == 0;
}

/* The upstream scripts write CSV whatever the file is called. */
static br_writer *writer_for(const br_arguments *arguments)
{
    static const struct {
        const char *extension;
        br_writer *write;
    } forms[] = {{".json", br_write_json},
                 {".csv", br_write_csv},
                 {".html", br_write_html},
                 {".htm", br_write_html}};
    if (br_writes_torchao_csv(arguments))
        return br_write_torchao_csv;
    const char *extension = strrchr(br_value(arguments, "output"), '.');
    const int form = extension ? br_find_name(BR_NAMES(forms), extension) : -1;
    if (form >= 0)
        return forms[form].write;
    return strcmp(br_spelling(arguments, "output"), "output") != 0 ? br_write_csv : NULL;
}

/* `endings` is a list in words, in which each ending starts with a dot. */
static bitroof_status check_ending(const char *path, const char *endings, br_error *error)
{
    for (const char *at = strchr(endings, '.'); at; at = strchr(at, '.')) {
        char ending[16];
        at += snprintf(ending, sizeof ending, "%.*s", (int)strcspn(at, ", "), at);
        if (br_ends_with(path, ending))
            return BITROOF_OK;
    }
    return br_invalid(error, "--output: '%s' must end in %s", path, endings);
}

bitroof_status br_claim_output(const br_arguments *arguments, const char *flag, const char *path,
                               const br_output_kind *kind)
{
    br_error *error = arguments->error;
    BR_TRY(br_blame_argument(arguments, flag, br_check_output(path, error)));
    BR_TRY(br_blame_argument(arguments, flag,
                             kind ? br_check_replaceable(path, kind, error) : BITROOF_OK));
    const char *spelling = br_spelling(arguments, flag);
    return br_blame_argument(arguments, flag,
                             br_claim_path(spelling ? spelling : flag, path, error));
}

/* --resume reads all of its file, and so needs no guess from the start of it. */
static bitroof_status add_file(br_run *run, const char *flag, const char *path, br_writer *write)
{
    const bool is_resumed = run->file_count == 0 && br_value(run->arguments, "resume");
    BR_TRY(br_claim_output(run->arguments, flag, path, is_resumed ? NULL : &br_result_output));
    run->files[run->file_count++] = (br_result_file){flag, path, write, br_holds_content(path)};
    return BITROOF_OK;
}

/* Makes the folder if that is all that is missing. */
static bitroof_status prepare_exports(br_run *run)
{
    static br_path table, page;
    const br_arguments *arguments = run->arguments;
    const char *folder = br_value(arguments, "output-dir");
    const bool exports = br_value(arguments, "export-csv"), plots = br_value(arguments, "plot");
    if (!exports && !plots)
        return br_refuse_flags(arguments, br_export_flags,
                               "applies only with --export-csv or --plot");
    if (br_value(arguments, "dry-run"))
        return BITROOF_OK;
    if (folder && mkdir(folder, 0777) != 0 && errno != EEXIST)
        return br_blame_argument(
            arguments, "output-dir",
            br_cannot_write(folder, errno, BITROOF_INVALID_ARGUMENT, &run->error));
    table = br_join_path(folder ? folder : ".", EXPORT_NAME ".csv");
    page = br_join_path(folder ? folder : ".", EXPORT_NAME ".html");
    if (exports)
        BR_TRY(add_file(run, "export-csv", table.text, br_write_csv));
    return plots ? add_file(run, "plot", page.text, br_write_html) : BITROOF_OK;
}

/* A command that writes its own output never sees one that is a page. */
static bitroof_status prepare_own_output(br_run *run, const char *path)
{
    const char *endings = run->command->output_endings;
    BR_TRY(check_ending(path, endings ? endings : ".json or .html", &run->error));
    if (!br_ends_with(path, ".html"))
        return br_claim_output(run->arguments, "output", path, run->command->own_output);
    br_drop_value(run->arguments, "output");
    return add_file(run, "output", path, br_write_html);
}

static bitroof_status prepare_named_output(br_run *run)
{
    const char *path = br_value(run->arguments, "output");
    if (run->command->own_output)
        return prepare_own_output(run, path);
    br_writer *write = writer_for(run->arguments);
    if (!write)
        return br_invalid(&run->error, "--output: '%s' must end in .json, .csv or .html", path);
    return add_file(run, "output", path, write);
}

static bool is_sweep(const br_arguments *arguments)
{
    for (int i = 0; i < arguments->count; i++)
        if (strcmp(arguments->flags[i].name, "resume") == 0)
            return true;
    return false;
}

/* A sweep that is run again keeps its rows beside the earlier ones until it has finished. */
static bitroof_status prepare_unfinished(br_run *run)
{
    br_result_file *first = &run->files[0];
    const br_path path = br_unfinished_path(first->path);
    const bool is_there = br_holds_content(path.text);
    if (!is_there && (!first->holds_earlier_run || br_value(run->arguments, "resume")))
        return BITROOF_OK;
    first->holds_earlier_run = true;
    run->unfinished = path;
    return br_claim_output(run->arguments, first->flag, path.text, &br_result_output);
}

bitroof_status br_prepare_output(br_run *run)
{
    const br_arguments *arguments = run->arguments;
    const char *config = br_value(arguments, "dump-config");
    if (br_value(arguments, "output"))
        BR_TRY(prepare_named_output(run));
    if (config && strcmp(config, "-") != 0)
        BR_TRY(br_claim_output(arguments, "dump-config", config, &br_workload_output));
    BR_TRY(prepare_exports(run));
    return run->file_count && is_sweep(arguments) ? prepare_unfinished(run) : BITROOF_OK;
}
