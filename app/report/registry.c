#include "report/registry.h"

#define BR_DEFINE_KEY(key, type, unit, heading, meaning) {#key, BR_##unit, heading, meaning},
static const br_key keys[] = {
#include "results/keys.def"
};

const br_key *br_find_key(const char *name)
{
    for (const br_key *key = keys; key < keys + BR_COUNT(keys); key++)
        if (strcmp(key->name, name) == 0)
            return key;
    return NULL;
}
