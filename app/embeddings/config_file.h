/* FBGEMM's workload files. A name that ends in .yaml or .yml is YAML, and any other is JSON. */
#ifndef BR_EMBEDDINGS_CONFIG_FILE_H
#define BR_EMBEDDINGS_CONFIG_FILE_H

#include "embeddings/config.h"

#include <jansson.h>

/* Reads the file's object, which the caller releases. Messages start with the path. */
bitroof_status br_read_tbe_document(const char *path, json_t **root, br_error *error);

/* Checks every field. A message starts with the field's path: "batch_params.Bs[2]: ...". Free the
 * config even after a failure. */
bitroof_status br_parse_tbe_config(const json_t *root, br_tbe_config *config, br_error *error);

/* As FBGEMM's loader reads it. */
json_t *br_tbe_config_json(const br_tbe_config *config);

/* Writes the file whole or not at all. A path of "-" means JSON on the stream. */
bitroof_status br_write_tbe_config(const char *path, FILE *stream, const br_tbe_config *config,
                                   br_error *error);

#endif
