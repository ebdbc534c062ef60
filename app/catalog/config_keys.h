/* The keys of a Hugging Face config, read as the code of its model_type reads them. A config keeps
 * its first failure, and a number that failed is 1, so that a reader is a plain list of keys. */
#ifndef BR_CATALOG_CONFIG_KEYS_H
#define BR_CATALOG_CONFIG_KEYS_H

#include "catalog/family.h"
#include "catalog/model.h"

#include <jansson.h>

typedef struct br_config {
    const json_t *root, *decoder; /* a multimodal model nests its decoder's keys */
    const br_model_type *type;
    bool is_assumed; /* the user chose the type, so any key counts, whether it reads that or not */
    br_model *model;
    br_error *error;
    bitroof_status status;
} br_config;

#define BR_REFUSE(c, ...)                                                                          \
    ((c)->status = (c)->status == BITROOF_OK ? br_invalid((c)->error, __VA_ARGS__) : (c)->status)

/* One hyperparameter's spellings, the usual one first. */
#define BR_KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Finds the config's type, and refuses a model that has what bitroof cannot count. */
void br_read_config_type(br_config *c);

/* Refuses a model that has `what`. Where the user assumed its type, that is a caveat instead. */
void br_leave_uncounted(br_config *c, const char *what, const char *key);

/* NULL for an absent key. */
const json_t *br_config_value(const br_config *c, const char *key);

/* Whether a value is there and is not null; and whether it is true, as Python takes it. */
bool br_is_given(const json_t *value);
bool br_is_on(const json_t *value);

/* Whether any of the keys is on. */
bool br_config_has(const br_config *c, const char *const *keys);

/* A size that the config, or else its type, must give. */
int64_t br_required_key(br_config *c, const char *const *keys);

/* A null stands for the usual value, and an absent key for the type's own default. */
int64_t br_optional_key(br_config *c, const char *const *keys, int64_t usual);

/* A switch or a list. */
const json_t *br_config_option(br_config *c, const char *key);

#endif
