/* What keys.def says of each key, for the renderers. */
#ifndef BR_REPORT_REGISTRY_H
#define BR_REPORT_REGISTRY_H

#include "report/terminal.h"

typedef struct br_key {
    const char *name;
    br_unit unit;
    const char *heading, *meaning;
} br_key;

/* NULL for a key that is only shown, or that a later version wrote. */
const br_key *br_find_key(const char *name);

#endif
