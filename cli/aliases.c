#include "cli/aliases.h"

#include "cli/command.h"

#include <string.h>

const br_alias *br_find_alias(const br_alias *const *tables, const char *typed)
{
    for (; tables && *tables; tables++)
        for (const br_alias *alias = *tables; alias->name; alias++)
            if (!br_is_value_alias(alias) &&
                (alias->name[0] == '-' ? strcmp(alias->name, typed) == 0
                                       : br_same_name(alias->name, typed + strspn(typed, "-"))))
                return alias;
    return NULL;
}

static const br_alias *find_item(const br_alias *const *tables, const char *flag, const char *item)
{
    for (; tables && *tables; tables++)
        for (const br_alias *alias = *tables; alias->name; alias++)
            if (br_is_value_alias(alias) && br_same_name(alias->name, flag) &&
                br_same_name(alias->value, item))
                return alias;
    return NULL;
}

/* Adds to the string that is being built at the end of the arguments' own text. */
static bitroof_status append(br_arguments *arguments, const char *text, size_t length)
{
    if (arguments->text_bytes + length + 2 > sizeof arguments->text)
        return br_invalid(arguments->error, "the lists on the command line are too long");
    memcpy(arguments->text + arguments->text_bytes, text, length);
    arguments->text_bytes += length;
    arguments->text[arguments->text_bytes] = '\0';
    return BITROOF_OK;
}

static bitroof_status set_meant_flags(br_arguments *arguments, const char *means,
                                      const char *spelling, const char *own_value)
{
    for (means += strspn(means, " "); *means; means += strspn(means, " ")) {
        char *name = arguments->text + arguments->text_bytes;
        const size_t length = strcspn(means, " ");
        BR_TRY(append(arguments, means, length));
        arguments->text_bytes++;
        means += length;
        char *equals = strchr(name, '=');
        if (equals)
            *equals = '\0';
        if (own_value || !equals)
            BR_TRY(br_set_flag(arguments, name, spelling, equals ? equals + 1 : own_value));
    }
    return BITROOF_OK;
}

bitroof_status br_apply_alias(br_arguments *arguments, const br_alias *alias, const char *value)
{
    const char *dashes = br_dashes(alias->name);
    if (alias->kind == BR_FLAG_ALIAS)
        return set_meant_flags(arguments, alias->means, alias->name, value);
    if (alias->kind == BR_NO_MEANING)
        br_tell("%s%s has no meaning here, and is ignored", dashes, alias->name);
    if (alias->kind == BR_REFUSED && value)
        return br_invalid(arguments->error, "%s%s is not supported; %s", dashes, alias->name,
                          alias->means);
    return BITROOF_OK;
}

/* Moves *list past its first item and comma, or to NULL at its end. */
static const br_alias *take_item(const br_alias *const *tables, const char *flag, const char **list)
{
    const char *start = *list + strspn(*list, " "), *comma = strchr(start, ',');
    char item[64];
    snprintf(item, sizeof item, "%.*s", (int)strcspn(start, ","), start);
    *list = comma ? comma + 1 : NULL;
    return find_item(tables, flag, item);
}

static bitroof_status rewrite_list(br_arguments *arguments, const br_alias *const *tables,
                                   struct br_argument *argument)
{
    const char *rewritten = arguments->text + arguments->text_bytes;
    int kept = 0;
    for (const char *list = argument->value; list;) {
        const char *item = list;
        const br_alias *alias = take_item(tables, argument->name, &list);
        if (alias && !alias->means)
            continue;
        BR_TRY(append(arguments, ",", kept++ > 0));
        BR_TRY(alias ? append(arguments, alias->means, strcspn(alias->means, " "))
                     : append(arguments, item, strcspn(item, ",")));
    }
    arguments->text_bytes += kept > 0;
    argument->value = kept ? rewritten : NULL;
    return BITROOF_OK;
}

static bitroof_status rename_items(br_arguments *arguments, const br_alias *const *tables,
                                   struct br_argument *argument)
{
    bool renamed = false;
    for (const char *list = argument->value; list;) {
        const br_alias *alias = take_item(tables, argument->name, &list);
        renamed |= alias != NULL;
        if (!alias || !alias->means)
            continue;
        const int length = (int)strcspn(alias->means, " ");
        if (alias->kind == BR_STAND_IN)
            br_caveat("%s runs as bitroof's own %.*s kernel", alias->value, length, alias->means);
        BR_TRY(set_meant_flags(arguments, alias->means + length, argument->spelling, ""));
    }
    return renamed ? rewrite_list(arguments, tables, argument) : BITROOF_OK;
}

bitroof_status br_apply_value_aliases(br_arguments *arguments, const br_alias *const *tables)
{
    for (int i = 0; i < arguments->count; i++)
        BR_TRY(rename_items(arguments, tables, &arguments->flags[i]));
    return BITROOF_OK;
}
