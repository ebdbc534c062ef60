#include "cli/convert.h"

#include "checkpoint/destination.h"
#include "cli/convert_rows.h"
#include "core/clock.h"
#include "io/console.h"
#include "predict/devices.h"

const br_flag br_convert_flags[] = {
    {"include", "GLOB,..",
     .help = "Convert only the tensors whose whole name matches, as in '*.mlp.*'."},
    {"exclude", "GLOB,..", .help = "Leave the tensors whose whole name matches as they are."},
    {"force", NULL,
     .help =
         "Replace an OUT that is no output from IN. Of a model's folder, only hidden files stay."},
    {"device", "DEVICE", "cpu (the default), cuda or cuda:N. All give the same bytes.",
     BR_INTO(text, target.device)},
    {"threads", "N", "CPU threads. The default is all that this process may use.",
     BR_INTO(list, target.threads)},
    {"isa", "ISA", "The highest instruction set to use: scalar, avx2, avx512 or neon.",
     BR_INTO(list, target.isas), BR_AMONG(br_isa_names, "instruction set")},
    {0}};

typedef struct progress {
    const char *verb;
    double start_s;
} progress;

static bool show_progress(void *user, double share_done)
{
    const progress *shown = user;
    if (share_done > 0)
        br_show_progress((br_now_s() - shown->start_s) * (1 - share_done) / share_done,
                         "%s: %.0f%%", shown->verb, floor(100 * share_done));
    return br_keep_going();
}

static bitroof_status convert(br_run *run, br_job *job, br_devices *targets)
{
    const br_arguments *arguments = run->arguments;
    if (arguments->operand_count < 2)
        return br_invalid(&run->error,
                          "needs IN and OUT: two safetensors files, or two models' folders");
    const char *report = br_value(arguments, "output");
    for (int i = 0; report && i < 2; i++)
        BR_TRY(
            br_check_report_place(report, arguments->operands[i], i ? "OUT" : "IN", &run->error));
    BR_TRY(br_open_devices(&arguments->options.target, BR_LOCAL_DEVICE, targets, &run->error));
    if (targets->count > 1)
        return br_invalid(&run->error, "--threads and --isa take one value each here");
    job->context = targets->items[0].context;
    job->out = arguments->operands[1];
    job->is_forced = br_value(arguments, "force");
    job->selection = (br_selection){br_value(arguments, "include"), br_value(arguments, "exclude")};
    BR_TRY(br_open_checkpoint(arguments->operands[0], &job->in, &run->error));
    BR_TRY(job->quantizes ? br_plan_quantizing(job) : br_plan_dequantizing(job));
    br_catch_interrupts();
    BR_TRY(br_write_checkpoint(job));
    br_describe_machine(&run->report.machine, br_device_of(job->context));
    br_report_conversion(job, run);
    return BITROOF_OK;
}

bitroof_status br_run_conversion(br_run *run, br_job *job)
{
    progress shown = {job->quantizes ? "Quantizing" : "Dequantizing", br_now_s()};
    br_devices targets = {0};
    job->warn = br_tell;
    job->keep_going = show_progress;
    job->user = &shown;
    job->error = &run->error;
    const bitroof_status status = convert(run, job, &targets);
    br_close_job(job);
    br_close_devices(&targets);
    return status;
}
