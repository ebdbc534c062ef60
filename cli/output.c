#include "cli/output.h"

const br_flag br_output_flags[] = {
    {"json", NULL, "Print JSON instead of text.", BR_INTO(switch, output.json)},
    {"output", "FILE", "Also write the results to a .json, .csv or .html file.",
     BR_INTO(text, output.path)},
    {0}};

const br_flag br_export_flags[] = {
    {"export-csv", NULL, "Also write the results to " BR_EXPORT_NAME ".csv.",
     BR_INTO(switch, output.export_csv)},
    {"plot", NULL, "Also write them, with charts, to " BR_EXPORT_NAME ".html.",
     BR_INTO(switch, output.plot)},
    {"output-dir", "FOLDER", "Where those files go. The default is the current folder.",
     BR_INTO(text, output.folder)},
    {0}};

static bool is_sweep(const br_arguments *arguments)
{
    for (int i = 0; i < arguments->count; i++)
        if (strcmp(arguments->flags[i].name, "resume") == 0)
            return true;
    return false;
}

bitroof_status br_prepare_output(br_run *run)
{
    const br_arguments *arguments = run->arguments;
    br_output_options *output = &run->output;
    run->sink = arguments->options.text;
    run->sink.stream = stdout;
    *output = arguments->options.output;
    output->is_sweep = is_sweep(arguments);
    if (output->path) {
        static char flag[64];
        const char *typed = br_spelling(arguments, "output");
        snprintf(flag, sizeof flag, "%s%s", br_dashes(typed), typed);
        output->flag = flag;
        output->form = strcmp(typed, "output") == 0    ? BR_FORM_BY_ENDING
                       : strcmp(typed, "outfile") == 0 ? BR_FORM_TORCHAO_CSV
                                                       : BR_FORM_CSV_BY_DEFAULT;
    }
    if (!output->export_csv && !output->plot)
        BR_TRY(br_refuse_flags(arguments, br_export_flags,
                               "applies only with --export-csv or --plot"));
    const br_command *command = run->command;
    BR_TRY(br_claim_outputs(run, command->own_output,
                            command->output_endings ? command->output_endings : ".json or .html"));
    if (command->own_output && run->file_count)
        br_drop_value(run->arguments, "output");
    return BITROOF_OK;
}

void br_print_as(const br_command *command, const br_run *run, const br_sink *sink, bool concludes)
{
    br_run shown = *run;
    shown.sink = *sink;
    shown.report.title = run->title;
    br_printer *print = !command->text ? NULL
                        : concludes    ? command->text->conclude
                                       : command->text->print;
    void (*old)(const br_run *) = concludes ? command->conclude : command->print;
    FILE *real = stdout;
    stdout = sink->stream;
    if (print)
        print(sink, &shown.report);
    else if (old)
        old(&shown);
    stdout = real;
}
