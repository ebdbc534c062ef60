#include "report/registry.h"

#include <glib.h>

#define BR_DEFINE_KEY(key, type, unit, heading, meaning)                                           \
    {#key, BR_HOLDS_##type, BR_##unit, #unit, heading, meaning},
const br_key br_keys[] = {
#include "results/keys.def"
    {0}};

const br_key *br_find_key(const char *name)
{
    for (const br_key *key = br_keys; key->name; key++)
        if (g_ascii_strcasecmp(key->name, name) == 0)
            return key;
    return NULL;
}
