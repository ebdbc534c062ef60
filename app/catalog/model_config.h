/* A Hugging Face config.json as a model. */
#ifndef BR_CATALOG_MODEL_CONFIG_H
#define BR_CATALOG_MODEL_CONFIG_H

#include "catalog/family.h"
#include "catalog/model.h"

#include <jansson.h>

/* What is not known is refused, unless the user assumes that the model is `like` a type. That is
 * NULL otherwise. */
bitroof_status br_read_model_config(const json_t *root, const br_model_type *like, br_model *model,
                                    br_error *error);

#endif
