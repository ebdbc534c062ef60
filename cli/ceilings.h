/* The report's `ceilings`: what a roofline chart needs beside the rows. */
#ifndef BR_CLI_CEILINGS_H
#define BR_CLI_CEILINGS_H

#include "catalog/recipe.h"
#include "cli/subjects.h"

/* Sets fp32_ops_per_s and its like. */
void br_put_peaks(br_table *table, const br_device *device);

/* The targets have their roofs. */
void br_add_target_ceilings(br_table *table, const br_targets *targets);

void br_add_recipe_ceilings(br_table *table, const br_subject *subject, const br_recipe *recipe);

#endif
