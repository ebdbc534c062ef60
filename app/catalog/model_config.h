/* A Hugging Face config.json, read as the code of its model_type reads it. */
#ifndef BR_CATALOG_MODEL_CONFIG_H
#define BR_CATALOG_MODEL_CONFIG_H

#include "catalog/model.h"

typedef struct br_model_config {
    br_model model;
    char caveats[320]; /* what was assumed or left out, with "; " between */
} br_model_config;

/* `path` is the file or its folder. What is not known is refused, unless the user assumes that the
 * model is `like` a type. That is NULL otherwise. */
bitroof_status br_read_model_config(const char *path, const br_model_type *like,
                                    br_model_config *config, br_error *error);

#endif
