/* Where a report goes: text or JSON on stdout, and the file that --output names. */
#ifndef BR_CLI_OUTPUT_H
#define BR_CLI_OUTPUT_H

#include "cli/command.h"

extern const br_flag br_output_flags[];
extern const br_flag br_export_flags[]; /* as FBGEMM's quantize_bench.py has them */

/* Claims the outputs, before the command reads anything. */
bitroof_status br_prepare_output(br_run *run);

/* Fails if the file cannot be written, holds something of another kind, or is another flag's too.
 * From then on, every reader refuses it. */
bitroof_status br_claim_output(const br_arguments *arguments, const char *flag, const char *path,
                               const br_output_kind *kind);

/* The file that --resume continues, or NULL. */
const char *br_resumable_path(const br_run *run);

/* Writes the files as they are so far, but for those that hold an earlier run. A failure gets one
 * warning, since the run can go on. */
void br_save_progress(br_run *run);

void br_print_as(const br_command *command, const br_run *run, bool concludes);

bitroof_status br_deliver(br_run *run);

/* Fails if anything written to stdout was lost. */
bitroof_status br_flush_stdout(br_error *error);

/* Whether --output was spelled --outfile, which asks for torchao's columns. */
bool br_writes_torchao_csv(const br_arguments *arguments);

#endif
