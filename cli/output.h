/* The flags that say where a report goes. */
#ifndef BR_CLI_OUTPUT_H
#define BR_CLI_OUTPUT_H

#include "cli/command.h"
#include "report/output.h"

extern const br_flag br_output_flags[];
extern const br_flag br_export_flags[]; /* as FBGEMM's quantize_bench.py has them */

/* Fills run->output and run->sink, and claims the outputs before the command reads anything. */
bitroof_status br_prepare_output(const br_command *command, const br_arguments *arguments,
                                 br_run *run);

#endif
