/* What the quantize and dequantize commands share. */
#ifndef BR_CLI_CONVERT_H
#define BR_CLI_CONVERT_H

#include "checkpoint/job.h"
#include "cli/command.h"

extern const br_flag br_convert_flags[];

/* Runs a job whose direction, scheme and dtype are set, and reports its tensors. */
bitroof_status br_run_conversion(br_run *run, br_job *job);

#endif
