/* FBGEMM's inference rows hold the codes of fused rows, so they are converted by way of those. */
#ifndef BR_OPS_NBIT_H
#define BR_OPS_NBIT_H

#include "core/backend.h"

/* One side is wide and the other nbit rows. Neither is empty. */
bitroof_status br_convert_nbit(bitroof_context *context, const br_view *in, const br_view *out);

#endif
