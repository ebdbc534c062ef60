/* Where a model's config comes from: a preset, a file, a folder, or Hugging Face's local cache.
 * Nothing here uses a network. */
#ifndef BR_CATALOG_MODEL_SOURCE_H
#define BR_CATALOG_MODEL_SOURCE_H

#include "catalog/model_config.h"
#include "io/names.h"

br_names br_model_preset_names(void);

/* `typed` is the value of --model, and `like` is as for br_read_model_config. */
bitroof_status br_load_model(const char *typed, const br_model_type *like, br_model *model,
                             br_error *error);

#endif
