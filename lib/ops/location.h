/* Memory that the library allocates where a bitroof_location says. */
#ifndef BR_OPS_LOCATION_H
#define BR_OPS_LOCATION_H

#include "core/device.h"

/* Refuses one that the context's device lacks. */
bitroof_status br_check_location(bitroof_context *context, bitroof_location location);

/* Sets the block's memory, and needs a size above 0. `what` is a plural, for the message. Release
 * the block even after a failure. */
bitroof_status br_allocate_placed(bitroof_context *context, const char *what, br_placed *block);
void br_release_placed(bitroof_context *context, const br_placed *block);

#endif
