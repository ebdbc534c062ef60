/* What keys.def says of each key, for the readers and the renderers. */
#ifndef BR_REPORT_REGISTRY_H
#define BR_REPORT_REGISTRY_H

#include "report/terminal.h"

typedef struct br_key {
    const char *name;
    enum {
        BR_HOLDS_text,
        BR_HOLDS_words,
        BR_HOLDS_integer,
        BR_HOLDS_count,
        BR_HOLDS_real,
        BR_HOLDS_boolean,
        BR_HOLDS_maybe
    } type;
    br_unit unit;
    const char *unit_name, *heading, *meaning;
} br_key;

/* Ends with a NULL name. */
extern const br_key br_keys[];

/* In any case. NULL for a key that is only shown, or that a later version wrote. */
const br_key *br_find_key(const char *name);

#endif
