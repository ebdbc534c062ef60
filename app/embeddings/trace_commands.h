/* `trace fit` and `trace generate`, which turn a trace into a config and back. */
#ifndef BR_EMBEDDINGS_TRACE_COMMANDS_H
#define BR_EMBEDDINGS_TRACE_COMMANDS_H

#include "embeddings/options.h"
#include "report/run.h"

/* Makes a config that stands in for the trace and names none of its rows. It goes to the run's
 * output, or else to its sink, unless that gets the report of the fit as JSON. */
bitroof_status br_fit_trace(br_run *run, const br_tbe_options *options);

/* Writes the run's output. */
bitroof_status br_generate_trace(br_run *run, const br_tbe_options *options);

#endif
