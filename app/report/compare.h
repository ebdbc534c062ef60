/* `bitroof compare`: whether NEW is slower than OLD, beyond the noise. */
#ifndef BR_REPORT_COMPARE_H
#define BR_REPORT_COMPARE_H

#include "report/run.h"

typedef struct br_compare_options {
    double threshold; /* 0.1 for 10% */
    bool strict, allow_missing;
} br_compare_options;

/* Each of the two paths, OLD and NEW, is a result file or a folder of repeated runs. A comparison
 * that does not pass gives BITROOF_WRONG_RESULT, and a whole report. */
bitroof_status br_compare(br_run *run, const char *const *paths, const br_compare_options *options);

#endif
