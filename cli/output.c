#include "cli/command.h"

const br_flag br_output_flags[] = {
    {"json", NULL, "Print JSON instead of text.", BR_INTO(switch, output.json)},
    {"output", "FILE", "Also write the results to a .json, .csv or .html file.",
     BR_INTO(text, output.path), BR_TYPED_INTO(typed.output)},
    {0}};

const br_flag br_export_flags[] = {
    {"export-csv", NULL, "Also write the results to " BR_EXPORT_NAME ".csv.",
     BR_INTO(switch, output.export_csv)},
    {"plot", NULL, "Also write them, with charts, to " BR_EXPORT_NAME ".html.",
     BR_INTO(switch, output.plot)},
    {"output-dir", "FOLDER", "Where those files go. The default is the current folder.",
     BR_INTO(text, output.folder)},
    {0}};

bitroof_status br_prepare_output(const br_command *command, const br_arguments *arguments,
                                 br_run *run)
{
    br_output_options *output = &run->output;
    run->sink = arguments->options.text;
    run->sink.stream = stdout;
    *output = arguments->options.output;
    output->is_sweep = br_find_argument(arguments, "resume");
    if (output->path) {
        const char *typed =
            arguments->options.typed.output ? arguments->options.typed.output : "output";
        g_autofree char *flag = g_strconcat(br_dashes(typed), typed, NULL);
        output->flag = g_intern_string(flag);
        output->form = g_str_equal(typed, "output")    ? BR_FORM_BY_ENDING
                       : g_str_equal(typed, "outfile") ? BR_FORM_TORCHAO_CSV
                                                       : BR_FORM_CSV_BY_DEFAULT;
    }
    if (!output->export_csv && !output->plot)
        BR_TRY(br_refuse_flags(arguments, br_export_flags,
                               "applies only with --export-csv or --plot"));
    return br_claim_outputs(run, command->own_output,
                            command->output_endings ? command->output_endings : ".json or .html");
}
