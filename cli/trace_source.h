/* The flags that name a trace and choose a part of it. */
#ifndef BR_CLI_TRACE_SOURCE_H
#define BR_CLI_TRACE_SOURCE_H

#include "cli/flags.h"
#include "embeddings/trace.h"

/* --trace, --indices-file, --offsets-file, --tables and --max-rows */
extern const br_flag br_trace_flags[];
extern const br_alias br_trace_aliases[];

bool br_names_trace(const br_arguments *arguments);

/* Also reads the command's --tbe-num-tables and --tbe-batch-size. Free the trace even after a
 * failure. */
bitroof_status br_select_trace(const br_arguments *arguments, bool may_lack_offsets,
                               br_trace *trace);

#endif
