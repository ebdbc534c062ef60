/* The producer option of the casts. */
#ifndef BR_OPS_PRODUCER_H
#define BR_OPS_PRODUCER_H

#include "core/backend.h"

/* Fails with BITROOF_UNSUPPORTED on a device without the kernels. */
bitroof_status br_check_can_produce(bitroof_context *context);

/* `in` and `out` have been checked. The production has no output yet. */
bitroof_status br_check_producer(bitroof_context *context, const bitroof_producer *producer,
                                 const br_view *in, const br_operand *out,
                                 br_production *production);

#endif
