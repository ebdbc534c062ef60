#include "report/output.h"

#include "io/claims.h"
#include "report/html.h"
#include "report/import.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

bitroof_status br_claim_output(const char *flag, const char *path, const br_output_kind *kind,
                               br_error *error)
{
    BR_TRY(br_blame(error, flag, br_check_output(path, error)));
    if (kind)
        BR_TRY(br_blame(error, flag, br_check_replaceable(path, kind, error)));
    return br_blame(error, flag, br_claim_path(flag + strspn(flag, "-"), path, error));
}

/* --resume reads all of its file, and so needs no guess from the start of it. */
static bitroof_status add_file(br_run *run, const char *flag, const char *path, br_writer *write)
{
    const bool is_resumed = run->file_count == 0 && run->output.resume;
    BR_TRY(br_claim_output(flag, path, is_resumed ? NULL : &br_result_output, &run->error));
    run->files[run->file_count++] =
        (br_result_file){flag, g_strdup(path), write, br_holds_content(path)};
    return BITROOF_OK;
}

static br_writer *writer_for(const br_output_options *output)
{
    static const struct {
        const char *ending;
        br_writer *write;
    } forms[] = {{".json", br_write_json},
                 {".csv", br_write_csv},
                 {".html", br_write_html},
                 {".htm", br_write_html}};
    if (output->form == BR_FORM_TORCHAO_CSV)
        return br_write_torchao_csv;
    const char *ending = strrchr(output->path, '.');
    for (int i = 0; ending && i < BR_COUNT(forms); i++)
        if (g_ascii_strcasecmp(ending, forms[i].ending) == 0)
            return forms[i].write;
    return output->form == BR_FORM_CSV_BY_DEFAULT ? br_write_csv : NULL;
}

static bool has_ending(const char *path, const char *endings)
{
    g_auto(GStrv) words = g_strsplit_set(endings, ", ", -1);
    for (char **word = words; *word; word++)
        if (**word == '.' && g_str_has_suffix(path, *word))
            return true;
    return false;
}

static bitroof_status claim_named_file(br_run *run, const br_output_kind *own_kind,
                                       const char *own_endings)
{
    br_output_options *output = &run->output;
    const char *path = output->path;
    br_writer *write = writer_for(output);
    if (own_kind ? !has_ending(path, own_endings) : !write)
        return br_invalid(&run->error, "--output: '%s' must end in %s", path,
                          own_kind ? own_endings : ".json, .csv or .html");
    if (own_kind && write != br_write_html)
        return br_claim_output(output->flag, path, own_kind, &run->error);
    output->path = NULL;
    return add_file(run, output->flag, path, write);
}

/* Makes the folder if that is all that is missing. */
static bitroof_status claim_exports(br_run *run)
{
    const br_output_options *output = &run->output;
    const char *folder = output->folder ? output->folder : ".";
    if (output->folder && mkdir(folder, 0777) != 0 && errno != EEXIST)
        return br_blame(&run->error, "--output-dir",
                        br_cannot_write(folder, errno, BITROOF_INVALID_ARGUMENT, &run->error));
    g_autofree char *table = g_build_filename(folder, BR_EXPORT_NAME ".csv", NULL);
    g_autofree char *page = g_build_filename(folder, BR_EXPORT_NAME ".html", NULL);
    if (output->export_csv)
        BR_TRY(add_file(run, "--export-csv", table, br_write_csv));
    return output->plot ? add_file(run, "--plot", page, br_write_html) : BITROOF_OK;
}

/* A sweep that is run again keeps its rows beside the earlier ones until it has finished. */
static bitroof_status claim_unfinished(br_run *run)
{
    br_result_file *first = &run->files[0];
    g_autofree char *path = br_unfinished_path(first->path);
    if (!br_holds_content(path) && (!first->holds_earlier_run || run->output.resume))
        return BITROOF_OK;
    first->holds_earlier_run = true;
    run->unfinished = g_steal_pointer(&path);
    return br_claim_output(first->flag, run->unfinished, &br_result_output, &run->error);
}

bitroof_status br_claim_outputs(br_run *run, const br_output_kind *own_kind,
                                const char *own_endings)
{
    const br_output_options *output = &run->output;
    if (output->path)
        BR_TRY(claim_named_file(run, own_kind, own_endings));
    if ((output->export_csv || output->plot) && !output->dry_run)
        BR_TRY(claim_exports(run));
    return run->file_count && output->is_sweep ? claim_unfinished(run) : BITROOF_OK;
}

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

static bitroof_status write_file(const br_result_file *file, const br_report *report,
                                 br_error *error)
{
    br_output_file output;
    if (br_open_output(&output, file->path, error) != BITROOF_OK) /* it was writable before */
        return br_blame(error, file->flag, BITROOF_SYSTEM_ERROR);
    file->write(output.stream, report);
    return br_blame(error, file->flag, br_commit_output(&output, error));
}

/* Where an unfinished run's rows go in place of one of its files. The path is NULL for nowhere. */
static br_result_file unfinished_form(const br_run *run, int index)
{
    const br_result_file *file = &run->files[index];
    if (!file->holds_earlier_run)
        return *file;
    return (br_result_file){file->flag, index == 0 ? run->unfinished : NULL, br_write_json, false};
}

void br_save_progress(br_run *run)
{
    static bool warned;
    br_report so_far = run->report;
    so_far.incomplete = true;
    for (int i = 0; i < run->file_count; i++) {
        const br_result_file file = unfinished_form(run, i);
        if (!file.path || !can_be_rewritten(file.path) ||
            write_file(&file, &so_far, &run->error) == BITROOF_OK || warned)
            continue;
        br_tell("%s; going on, and trying again after each step", run->error.message);
        warned = true;
    }
}

/* Why a run stopped is told on the console, which a saved copy of the text lacks. */
static void print_text(const br_sink *sink, const br_report *report, br_printer *print)
{
    const int64_t shards = br_get(&report->sweep, 0, shards);
    const bool has_rows = report->results.row_count > 0;
    if (has_rows || shards < 2)
        print(sink, report);
    if (shards > 1)
        fprintf(sink->stream,
                "%sThis is shard %" PRId64 "/%" PRId64
                "%s. `bitroof report` merges the shards' files.\n",
                has_rows ? "\n" : "", br_get(&report->sweep, 0, shard), shards,
                has_rows ? "" : ", which has no rows");
    if (report->incomplete && !report->sources.row_count)
        fputs("\nThese results are incomplete, because the run stopped early.\n", sink->stream);
}

static br_sink open_page_sink(const br_run *run, char **text, size_t *size)
{
    br_sink sink = run->sink;
    sink.stream = open_memstream(text, size);
    sink.markdown = false;
    return sink;
}

/* A finished page also holds the text, for readers whose scripts are blocked. */
static bitroof_status write_page(br_run *run, const br_result_file *file, const br_text_form *form)
{
    g_autofree char *conclusion = NULL, *text = NULL;
    size_t size;
    br_sink sink = open_page_sink(run, &conclusion, &size);
    if (form->conclude)
        form->conclude(&sink, &run->report);
    fclose(sink.stream);
    sink = open_page_sink(run, &text, &size);
    print_text(&sink, &run->report, form->print);
    fclose(sink.stream);
    br_report page = run->report;
    page.conclusion = conclusion;
    page.text = text;
    return write_file(file, &page, &run->error);
}

static bitroof_status write_files(br_run *run, const br_text_form *text)
{
    bool failed = false;
    for (int i = 0; i < run->file_count; i++) {
        const br_result_file file = run->stopped_early ? unfinished_form(run, i) : run->files[i];
        if (file.path && file.write == br_write_html)
            failed |= write_page(run, &file, text) != BITROOF_OK;
        else if (file.path)
            failed |= write_file(&file, &run->report, &run->error) != BITROOF_OK;
    }
    if (failed)
        return BITROOF_SYSTEM_ERROR;
    if (run->unfinished && run->stopped_early)
        br_tell("%s is as it was, and this run's rows are in %s", run->files[0].path,
                run->unfinished);
    else if (run->unfinished)
        unlink(run->unfinished);
    return BITROOF_OK;
}

/* The files come first, because a closed pipe ends the process. If one fails, the sink still gets
 * the results. */
bitroof_status br_deliver(br_run *run, const br_text_form *text)
{
    br_report *report = &run->report;
    if (report->machine.row_count == 0)
        br_describe_machine(&report->machine, NULL);
    const bitroof_status status = run->output.dry_run ? BITROOF_OK : write_files(run, text);
    if (run->output.json)
        br_write_json(run->sink.stream, report);
    else if (run->output.dry_run)
        fprintf(run->sink.stream, "%s\n", report->title);
    else
        print_text(&run->sink, report, text->print);
    return status;
}
