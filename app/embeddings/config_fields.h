/* The fields of FBGEMM's workload files, for their reader and their writer. */
#ifndef BR_EMBEDDINGS_CONFIG_FIELDS_H
#define BR_EMBEDDINGS_CONFIG_FIELDS_H

#include "io/names.h"

typedef enum br_field_kind {
    BR_FIELD_SWITCH,       /* bool */
    BR_FIELD_INTEGER,      /* int64_t */
    BR_FIELD_REAL,         /* double */
    BR_FIELD_DISTRIBUTION, /* br_tbe_distribution */
    BR_FIELD_DTYPE,        /* int, the bits */
    BR_FIELD_INTEGERS,     /* br_integers */
    BR_FIELD_PAIRS,        /* br_integers, two for each item */
    BR_FIELD_REALS,        /* br_reals */
    BR_FIELD_OBJECT,       /* a struct of `members` */
    BR_FIELD_INDICES_LIST  /* br_tbe_indices_list */
} br_field_kind;

enum { BR_REQUIRED = 1, BR_MAY_BE_ZERO = 2 }; /* no number may be negative */

/* A table of these ends with a NULL name. */
typedef struct br_field {
    const char *name;
    size_t offset;
    br_field_kind kind;
    int rules;
    const struct br_field *members;
} br_field;

extern const br_field br_tbe_fields[], br_tbe_indices_fields[];
extern const char *const br_tbe_distribution_names[2];
extern const char *const br_tbe_dtype_names[2]; /* of 32 and 64 bits */

bool br_names_yaml_file(const char *path);

#endif
