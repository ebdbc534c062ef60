/* A command parses its flags, calls the layers below, and puts what it found in the report. */
#ifndef BR_CLI_COMMAND_H
#define BR_CLI_COMMAND_H

#include "cli/aliases.h"
#include "io/folder.h"
#include "io/output_kind.h"
#include "report/report.h"

typedef struct br_result_file {
    const char *flag, *path;
    br_writer *write;
    bool holds_earlier_run; /* so only a finished run replaces it */
} br_result_file;

typedef struct br_run {
    const struct br_command *command;
    br_arguments arguments;
    br_error error;
    br_report report;
    char title[512]; /* above the text form */
    int file_count;
    br_result_file files[3]; /* of --output, --export-csv and --plot */
    br_path unfinished;      /* gets the rows meanwhile, if the first file holds an earlier run */
    bool stopped_early;
    bool fails_by_verdict; /* the status judges the results, which are complete */
    bool prints_for_page;
} br_run;

typedef struct br_command {
    const char *name; /* one word, or two */
    const char *summary;
    const char *usage;
    const char *const *examples;    /* ends with NULL */
    const br_flag *const *flags;    /* ends with NULL */
    const br_alias *const *aliases; /* ends with NULL, or is NULL */
    int operands;
    const br_output_kind
        *own_output;            /* what --output is, unless it is a page; NULL for the report */
    const char *output_endings; /* of its own output, if not .json or .html: ".pt or .pt.gz" */
    bitroof_status (*run)(br_run *);
    void (*print)(const br_run *);    /* the report, as text */
    void (*conclude)(const br_run *); /* its closing sentence alone; may be NULL */
} br_command;

extern const br_command br_roofline_command, br_bench_gemm_command, br_bench_quantize_command,
    br_bench_dequantize_command, br_quantize_command, br_dequantize_command, br_calibrate_command,
    br_devices_command;
extern const br_command br_bench_linear_command;
extern const br_command br_bench_tbe_command;
extern const br_command br_trace_fit_command, br_trace_generate_command;

extern const br_command br_report_command, br_compare_command;

/* NULL where there is none. */
const br_command *br_command_named(const char *name);

/* One line on stderr. */
__attribute__((format(printf, 1, 2))) void br_tell(const char *format, ...);

/* The same for what a reader of the results must know, which every form of the report then has. */
__attribute__((format(printf, 1, 2))) void br_caveat(const char *format, ...);

void br_print_overview(const br_command *const *commands, int count);
void br_print_help(const br_command *command);

/* The entries of a command's help, for a caller that lays them out. */
typedef void br_entry_printer(const char *term, const char *help);
void br_list_flags(const br_command *command, br_entry_printer *print);
void br_list_aliases(const br_command *command, br_entry_printer *print);

#endif
