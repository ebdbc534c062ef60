/* The report's `ceilings`: what a roofline chart needs beside the rows. */
#ifndef BR_REPORT_CEILINGS_H
#define BR_REPORT_CEILINGS_H

#include "catalog/device.h"
#include "catalog/recipe.h"

/* Sets fp32_ops_per_s and its like. */
void br_put_peaks(br_table *table, const double ops_per_s[BR_ARITHMETIC_COUNT]);

/* For a benchmark: a row for each device, with the roofs that were measured. */
void br_add_measured_ceilings(br_table *table, const br_devices *devices);

/* For a prediction: a row with the figures that it used. */
void br_add_recipe_ceilings(br_table *table, const br_device *device, const br_recipe *recipe);

#endif
