/* Reads a pickle as data. A call is recorded and never made, and nothing is imported. */
#ifndef BR_IO_PICKLE_H
#define BR_IO_PICKLE_H

#include "private.h"

typedef enum br_pickled_kind {
    BR_PICKLED_OTHER, /* None, a float or bytes */
    BR_PICKLED_INTEGER,
    BR_PICKLED_TEXT,
    BR_PICKLED_NAME,     /* of a class or a function */
    BR_PICKLED_SEQUENCE, /* a list or a tuple */
    BR_PICKLED_DICT,     /* the items are keys and values in turn */
    BR_PICKLED_CALL,     /* the items are a name and a sequence of arguments */
    BR_PICKLED_STORED    /* the one item is a persistent id */
} br_pickled_kind;

/* Values may be shared, and may contain themselves. */
typedef struct br_pickled {
    br_pickled_kind kind;
    int64_t integer;
    char *text; /* a name is "module.name" */
    int64_t count, capacity;
    struct br_pickled **items;
} br_pickled;

typedef struct br_pickle {
    const br_pickled *root;
    br_pickled *values;
    int64_t count;
} br_pickle;

typedef bool br_name_filter(const char *name);

/* Protocols 1 to 5. A message names the byte. Free the pickle even after a failure. */
bitroof_status br_parse_pickle(const uint8_t *bytes, int64_t size, br_name_filter *is_known,
                               br_pickle *pickle, br_error *error);
void br_free_pickle(br_pickle *pickle);

#endif
