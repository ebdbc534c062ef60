/* The rows that describe devices. */
#ifndef BR_REPORT_ROWS_DEVICES_H
#define BR_REPORT_ROWS_DEVICES_H

#include "private.h"

/* `ceilings`, in every benchmark and in `roofline`: what a roofline chart needs beside the rows. */
BR_ROW(br_ceilings_row, device, isa, threads, bytes_per_s);

/* `ceilings` and `devices` go on with these. */
BR_ROW(br_peaks_row, fp32_ops_per_s, bf16_ops_per_s, fp8_ops_per_s, fp4_ops_per_s, int8_ops_per_s);

/* In `roofline`, `ceilings` has a row for each recipe, which ends with these. */
BR_ROW(br_recipe_ceilings_row, recipe, arithmetic, x_bits, w_bits);

#endif
