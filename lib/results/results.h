/* The rows that a caller's own kernels gave. */
#ifndef BR_RESULTS_RESULTS_H
#define BR_RESULTS_RESULTS_H

#include "results/report.h"

#include <bitroof/measure.h>

struct bitroof_results {
    br_report report;
    char *command[2];
};

#endif
