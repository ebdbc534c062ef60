/* A command parses its flags, calls the layers below, and puts what it found in the report. */
#ifndef BR_CLI_COMMAND_H
#define BR_CLI_COMMAND_H

#include "cli/flags.h"
#include "report/run.h"

typedef struct br_command {
    const char *name; /* one word, or two */
    const char *summary;
    const char *usage;
    const char *const *examples;    /* ends with NULL */
    const br_flag *const *flags;    /* ends with NULL */
    const br_alias *const *aliases; /* ends with NULL, or is NULL */
    int operands;
    /* What --output is, unless it is a page, and how it may end. NULL where it is the report. */
    const br_output_kind *own_output;
    const char *output_endings; /* if not ".json or .html" */
    bitroof_status (*run)(br_run *, br_arguments *);
    const br_text_form *text;
} br_command;

extern const br_command br_roofline_command, br_bench_gemm_command, br_bench_linear_command,
    br_bench_quantize_command, br_bench_dequantize_command, br_bench_tbe_command,
    br_quantize_command, br_dequantize_command, br_trace_fit_command, br_trace_generate_command,
    br_calibrate_command, br_devices_command, br_report_command, br_compare_command;

/* A flag's help with its lists filled in, which the caller frees. {names} stands for the flag's own
 * names, and {presets} for the models. {both modes}, {inference only} and {training only} are
 * recipes. */
char *br_help_of(const br_flag *flag);

extern const br_flag br_shape_flags[], br_device_flags[], br_cpu_flags[], br_format_option_flags[];
extern const br_flag br_verbose_flags[];
extern const br_alias br_shape_aliases[];

#endif
