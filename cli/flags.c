#include "cli/flags.h"

#include "cli/aliases.h"
#include "io/console.h"
#include "io/number.h"

#include <stdio.h>
#include <string.h>

static br_names flag_names(const br_arguments *arguments)
{
    return (br_names)BR_NAMES_FROM(arguments->flags, arguments->count);
}

static bool looks_like_flag(const char *word)
{
    return word[0] == '-' && word[1] && !strchr("0123456789.", word[1]);
}

/* Upstream scripts spell their switches --flag True and --flag=False. */
static bitroof_status take_switch(const br_flag *flag, const char *attached, char *const **words,
                                  const char **value, br_error *error)
{
    const char *next = attached ? attached : **words;
    const bool is_true = next && br_same_name(next, "true"),
               is_false = next && br_same_name(next, "false");
    if (attached && !is_true && !is_false)
        return br_invalid(error, "%s%s takes no value, apart from True or False",
                          br_dashes(flag->name), flag->name);
    *words += !attached && (is_true || is_false);
    *value = is_false ? NULL : "";
    return BITROOF_OK;
}

static bitroof_status take_value(const br_flag *flag, const char *attached, char *const **words,
                                 const char **value, br_error *error)
{
    if (!flag->value)
        return take_switch(flag, attached, words, value, error);
    *value = attached || !**words || looks_like_flag(**words) ? attached : *(*words)++;
    if (*value && (**value || flag->value[0] == '['))
        return BITROOF_OK;
    return br_invalid(error, "%s%s needs a value: %s%s %s", br_dashes(flag->name), flag->name,
                      br_dashes(flag->name), flag->name, flag->value);
}

/* Turns "--flag Q S" into "Q,S", which may also be typed. */
static bitroof_status take_second_word(br_arguments *arguments, const br_flag *flag,
                                       char *const **words, const char **value)
{
    if (!flag->value || !strchr(flag->value, ' ') || strchr(*value, ','))
        return BITROOF_OK;
    const char *second;
    BR_TRY(take_value(flag, NULL, words, &second, arguments->error));
    char *pair = arguments->text + arguments->text_bytes;
    const size_t bytes = strlen(*value) + strlen(second) + 2;
    if (bytes > sizeof arguments->text - arguments->text_bytes)
        return br_invalid(arguments->error, "the values of --%s are too long", flag->name);
    snprintf(pair, bytes, "%s,%s", *value, second);
    arguments->text_bytes += bytes;
    *value = pair;
    return BITROOF_OK;
}

bitroof_status br_set_flag(br_arguments *arguments, const char *name, const char *spelling,
                           const char *value)
{
    const int index = br_find_name(flag_names(arguments), name);
    if (index < 0)
        return br_invalid(arguments->error, "%s%s stands for --%s, which this command lacks",
                          br_dashes(spelling), spelling, name);
    struct br_argument *argument = &arguments->flags[index];
    if (argument->value && argument->spelling == spelling && argument->name == spelling)
        return br_invalid(arguments->error, "--%s is given twice%s", name,
                          argument->flag->value && strstr(argument->flag->value, "..")
                              ? "; put its values in one list, separated by commas"
                              : "");
    if (argument->value && !(value && strcmp(value, argument->value) == 0))
        return br_invalid(arguments->error, "%s%s and %s%s disagree about --%s; give one of them",
                          br_dashes(argument->spelling), argument->spelling, br_dashes(spelling),
                          spelling, name);
    argument->spelling = spelling;
    argument->value = value;
    return BITROOF_OK;
}

void br_drop_value(br_arguments *arguments, const char *name)
{
    arguments->flags[br_find_name(flag_names(arguments), name)].value = NULL;
}

static bitroof_status take_flag(br_arguments *arguments, const br_alias *const *aliases,
                                char *const **words)
{
    br_error *error = arguments->error;
    const char *word = *(*words)++, *equals = strchr(word, '='), *value;
    const char *attached = equals ? equals + 1 : NULL;
    char typed[64];
    snprintf(typed, sizeof typed, "%.*s", (int)strcspn(word, "="), word);
    const br_alias *alias = br_find_alias(aliases, typed);
    if (alias) {
        const br_flag syntax = {.name = alias->name, .value = alias->value};
        BR_TRY(take_value(&syntax, attached, words, &value, error));
        BR_TRY(take_second_word(arguments, &syntax, words, &value));
        return br_apply_alias(arguments, alias, value);
    }
    const char *name = typed + strspn(typed, "-");
    const int index = br_find_name(flag_names(arguments), name);
    if (index < 0)
        return br_invalid(error, "unknown flag %s; did you mean --%s?", typed,
                          br_nearest_name(flag_names(arguments), name));
    const br_flag *flag = arguments->flags[index].flag;
    BR_TRY(take_value(flag, attached, words, &value, error));
    BR_TRY(take_second_word(arguments, flag, words, &value));
    return br_set_flag(arguments, flag->name, flag->name, value);
}

static bitroof_status read_value(const br_flag *flag, const char *text, void *to, br_error *error)
{
    switch (flag->kind) {
    case BR_FLAG_switch: *(bool *)to = text; return BITROOF_OK;
    case BR_FLAG_text: *(const char **)to = text; return BITROOF_OK;
    case BR_FLAG_size: return br_parse_size(text, to, error);
    case BR_FLAG_bytes: return br_parse_bytes(text, to, error);
    case BR_FLAG_seconds: return br_parse_seconds(text, to, error);
    case BR_FLAG_unsigned: return br_parse_unsigned(text, to, error);
    case BR_FLAG_choice: return br_choose_name(flag->names, flag->what, text, to, error);
    case BR_FLAG_list: return br_parse_list(text, flag->names, flag->what, false, to, error);
    case BR_FLAG_sequence: return br_parse_list(text, flag->names, flag->what, true, to, error);
    default: return flag->read ? flag->read(text, to, error) : BITROOF_OK;
    }
}

static bitroof_status read_values(br_arguments *arguments)
{
    for (const struct br_argument *given = arguments->flags;
         given < arguments->flags + arguments->count; given++) {
        const br_flag *flag = given->flag;
        const char *text = given->value ? given->value : flag->fallback;
        void *to = (char *)&arguments->options + flag->offset;
        if (text)
            BR_TRY(br_blame_argument(arguments, flag->name,
                                     read_value(flag, text, to, arguments->error)));
        else if (flag->kind == BR_FLAG_choice)
            *(int *)to = -1;
    }
    return BITROOF_OK;
}

bitroof_status br_parse_arguments(const br_flag *const *tables, const br_alias *const *aliases,
                                  int max_operands, char *const *words, br_arguments *arguments,
                                  br_error *error)
{
    *arguments = (br_arguments){.error = error};
    for (; *tables; tables++)
        for (const br_flag *flag = *tables; flag->name && arguments->count < BR_MAX_FLAGS; flag++)
            arguments->flags[arguments->count++] =
                (struct br_argument){.name = flag->name, .flag = flag};
    while (*words) {
        if (looks_like_flag(*words))
            BR_TRY(take_flag(arguments, aliases, &words));
        else if (arguments->operand_count < max_operands)
            arguments->operands[arguments->operand_count++] = *words++;
        else
            return br_invalid(error,
                              "unexpected argument '%.60s'; a list has commas and no spaces, "
                              "and --help shows the flags",
                              *words);
    }
    BR_TRY(br_apply_value_aliases(arguments, aliases));
    return read_values(arguments);
}

void br_tell_failure(const br_arguments *arguments, const br_error *error)
{
    const char *message = error->message;
    const size_t length = strcspn(message, ": ");
    g_autofree char *name = g_strndup(message, length);
    const char *typed = g_str_has_prefix(name, "--") ? br_spelling(arguments, name + 2) : NULL;
    br_tell("%s%s%s", typed ? br_dashes(typed) : "", typed ? typed : name, message + length);
}

const char *br_value(const br_arguments *arguments, const char *name)
{
    const int index = br_find_name(flag_names(arguments), name);
    return index < 0 ? NULL : arguments->flags[index].value;
}

const char *br_spelling(const br_arguments *arguments, const char *name)
{
    const int index = br_find_name(flag_names(arguments), name);
    return index < 0 ? NULL : arguments->flags[index].spelling;
}

static const char *as_typed(const br_arguments *arguments, const char *name)
{
    const char *spelling = br_spelling(arguments, name);
    return spelling ? spelling : name;
}

bitroof_status br_blame_argument(const br_arguments *arguments, const char *name,
                                 bitroof_status status)
{
    const char *typed = as_typed(arguments, name);
    if (status != BITROOF_OK)
        br_error_prefix(arguments->error, "%s%s", br_dashes(typed), typed);
    return status;
}

bitroof_status br_refuse_flags(const br_arguments *arguments, const br_flag *table,
                               const char *reason)
{
    for (; table->name; table++) {
        const char *typed = as_typed(arguments, table->name);
        if (br_value(arguments, table->name))
            return br_invalid(arguments->error, "%s%s %s", br_dashes(typed), typed, reason);
    }
    return BITROOF_OK;
}

bitroof_status br_read_size(const br_arguments *arguments, const char *name, int64_t *size)
{
    const char *text = br_value(arguments, name);
    return text ? br_blame_argument(arguments, name, br_parse_size(text, size, arguments->error))
                : BITROOF_OK;
}

bitroof_status br_read_unsigned(const br_arguments *arguments, const char *name, uint64_t *value)
{
    const char *text = br_value(arguments, name);
    return text ? br_blame_argument(arguments, name,
                                    br_parse_unsigned(text, value, arguments->error))
                : BITROOF_OK;
}

bitroof_status br_read_name(const br_arguments *arguments, const char *name, br_names names,
                            const char *what, int *index)
{
    const char *text = br_value(arguments, name);
    return text ? br_blame_argument(arguments, name,
                                    br_choose_name(names, what, text, index, arguments->error))
                : BITROOF_OK;
}

bitroof_status br_name_list(const br_arguments *arguments, const char *name, const char *fallback,
                            br_names names, const char *what, br_list *list)
{
    const char *given = br_value(arguments, name);
    return br_blame_argument(
        arguments, name,
        br_parse_list(given ? given : fallback, names, what, false, list, arguments->error));
}

bitroof_status br_size_list(const br_arguments *arguments, const char *name, const char *fallback,
                            br_list *list)
{
    return br_name_list(arguments, name, fallback, (br_names){0}, NULL, list);
}

bitroof_status br_size_sequence(const br_arguments *arguments, const char *name,
                                const char *fallback, br_list *list)
{
    const char *given = br_value(arguments, name);
    return br_blame_argument(
        arguments, name,
        br_parse_list(given ? given : fallback, (br_names){0}, NULL, true, list, arguments->error));
}
