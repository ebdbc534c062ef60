/* FBGEMM's workload files. A name that ends in .yaml or .yml is YAML, and any other is JSON. */
#ifndef BR_EMBEDDINGS_CONFIG_FILE_H
#define BR_EMBEDDINGS_CONFIG_FILE_H

#include "embeddings/config.h"

#include <jansson.h>

/* Reads the file's object, as br_read_json_object does. Messages do not repeat the path. */
bitroof_status br_read_tbe_document(const char *path, json_t **root, br_error *error);

/* Gets the path of a key that means nothing, and is no misspelling of one that does. */
typedef void br_unknown_key(const char *path);

/* Checks every field. A message starts with the field's path: "batch_params.Bs[2]: ...". Free the
 * config even after a failure. */
bitroof_status br_parse_tbe_config(const json_t *root, br_unknown_key *warn, br_tbe_config *config,
                                   br_error *error);

/* As FBGEMM's loader reads them. NULL without memory. */
json_t *br_tbe_config_json(const br_tbe_config *config);
json_t *br_tbe_indices_json(const br_tbe_indices_params *params);

/* Whole or not at all. A path of "-" is stdout, and gets JSON. */
bitroof_status br_write_tbe_config(const char *path, const br_tbe_config *config, br_error *error);

#endif
