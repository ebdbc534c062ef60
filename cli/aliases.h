/* The flags of the upstream scripts, so that a pasted command line runs. Each command has a table
 * that says what they mean here. */
#ifndef BR_CLI_ALIASES_H
#define BR_CLI_ALIASES_H

#include <stdbool.h>

typedef enum br_alias_kind {
    /* Another name for the flags in `means`. Each is "flag=value", or a bare "flag", which gets the
     * alias's own value or is a switch:
     *   {"recipe_name", BR_FLAG_ALIAS, "RECIPE", "recipe mode=training"} */
    BR_FLAG_ALIAS,
    /* Another name for an item of the real flag `name`, however that flag was spelled. `means` is
     * the item, then any flags that it implies. Without `means`, the item is dropped:
     *   {"recipe", BR_VALUE_ALIAS, "mxfp8_rceil", "mxfp8 mx-scale=rceil"} */
    BR_VALUE_ALIAS,
    BR_STAND_IN,   /* the same, but it names another library's kernel, so stderr says what runs */
    BR_NO_MEANING, /* accepted, with a line on stderr */
    BR_REFUSED     /* `means` ends the message, and says what to use instead */
} br_alias_kind;

/* A table of these ends with a NULL name. */
typedef struct br_alias {
    const char *name; /* without dashes; but a short flag keeps its dash and its case: "-n" */
    br_alias_kind kind;
    const char *value; /* what help calls the value, or NULL for a switch; or else the item */
    const char *means;
} br_alias;

static inline bool br_is_value_alias(const br_alias *alias)
{
    return alias->kind == BR_VALUE_ALIAS || alias->kind == BR_STAND_IN;
}

#endif
