/* Where a run's report goes. Its files are claimed before anything is read, saved while a sweep is
 * under way, and delivered at the end, together with text or JSON for the run's sink. */
#ifndef BR_REPORT_OUTPUT_H
#define BR_REPORT_OUTPUT_H

#include "report/run.h"

/* The name that FBGEMM gives the files of --export-csv and --plot. */
#define BR_EXPORT_NAME "quantize_ops_benchmark"

br_writer br_write_torchao_csv; /* of a roofline */

/* Claims the files that run->output asks for. A command whose --output is not its report passes the
 * kind of that file, and its endings in words: ".pt or .pt.gz". It then finds the claimed path in
 * run->output.path, and writes it itself. An .html path still gets the report. */
bitroof_status br_claim_outputs(br_run *run, const br_output_kind *own_kind,
                                const char *own_endings);

/* Claims one more file, such as that of "--dump-config". Call it before reading any input, because
 * readers refuse a file only from then on. Fails if the file cannot be written, holds something of
 * another kind, or is another flag's too. `flag` must last. */
bitroof_status br_claim_output(const char *flag, const char *path, const br_output_kind *kind,
                               br_error *error);

/* The file that --resume continues, or NULL. */
const char *br_resumable_path(const br_run *run);

/* Writes the files as they are so far, but for those that hold an earlier run. A failure gets one
 * warning, since the run can go on. */
void br_save_progress(br_run *run);

bitroof_status br_deliver(br_run *run, const br_text_form *text);

#endif
