/* The report of quantize and dequantize: a row for each tensor, and the totals. */
#ifndef BR_CLI_CONVERT_ROWS_H
#define BR_CLI_CONVERT_ROWS_H

#include "checkpoint/job.h"
#include "cli/command.h"

void br_report_conversion(const br_job *job, br_run *run);
void br_print_conversion(const br_run *run);

#endif
