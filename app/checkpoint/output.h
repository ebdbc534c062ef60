/* Writing the output of a plan. */
#ifndef BR_CHECKPOINT_OUTPUT_H
#define BR_CHECKPOINT_OUTPUT_H

#include "checkpoint/plan.h"

/* Writes it whole or not at all, and completes the tensors' plans. */
bitroof_status br_write_output(br_plan *plan, bitroof_context *context, br_error *error);

#endif
