#include "embeddings/config_file.h"

#include "embeddings/config_fields.h"
#include "io/json.h"
#include "io/number.h"
#include "io/text.h"
#include "io/yaml.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct reader {
    br_unknown_key *warn;
    br_error *error;
} reader;

/* A value, and how a message names it. */
typedef struct node {
    const json_t *value;
    char path[128];
} node;

static node member_of(const node *object, const char *name)
{
    node member = {json_object_get(object->value, name), ""};
    snprintf(member.path, sizeof member.path, "%.60s%s%.60s", object->path,
             object->path[0] ? "." : "", name);
    return member;
}

static node item_of(const node *array, size_t index)
{
    node item = {json_array_get(array->value, index), ""};
    snprintf(item.path, sizeof item.path, "%.100s[%zu]", array->path, index);
    return item;
}

static void describe(const json_t *value, char *found, size_t size)
{
    if (json_is_number(value))
        snprintf(found, size, "%.15g", json_number_value(value));
    else if (json_is_string(value))
        snprintf(found, size, "the text '%.40s'", json_string_value(value));
    else if (json_is_array(value))
        snprintf(found, size, "a list of %zu", json_array_size(value));
    else
        snprintf(found, size, "%s",
                 json_is_object(value) ? "an object"
                 : json_is_null(value) ? "null"
                 : json_is_true(value) ? "true"
                                       : "false");
}

static bitroof_status refuse(const node *at, const char *wanted, br_error *error)
{
    char found[64];
    describe(at->value, found, sizeof found);
    return br_invalid(error, "%s: must be %s, not %s", at->path, wanted, found);
}

static bool obeys(const json_t *value, int rules)
{
    const double number = json_number_value(value);
    return json_is_number(value) && (rules & BR_MAY_BE_ZERO ? number >= 0 : number > 0);
}

static bitroof_status read_real(const node *at, int rules, double *real, br_error *error)
{
    if (!obeys(at->value, rules))
        return refuse(at, rules & BR_MAY_BE_ZERO ? "a number from 0 up" : "a number above 0",
                      error);
    *real = json_number_value(at->value);
    return *real <= (double)BR_MAX_SIZE ? BITROOF_OK : refuse(at, "at most 2^40", error);
}

static bitroof_status read_integer(const node *at, int rules, int64_t *integer, br_error *error)
{
    double number = json_number_value(at->value);
    if (!obeys(at->value, rules) || number != floor(number))
        return refuse(
            at, rules & BR_MAY_BE_ZERO ? "a whole number from 0 up" : "a whole number above 0",
            error);
    BR_TRY(read_real(at, rules, &number, error));
    *integer = (int64_t)number;
    return BITROOF_OK;
}

static bitroof_status read_switch(const node *at, bool *is_on, br_error *error)
{
    *is_on = json_is_true(at->value);
    return json_is_boolean(at->value) ? BITROOF_OK : refuse(at, "true or false", error);
}

static int find_text(br_names names, const json_t *value)
{
    return json_is_string(value) ? br_find_name(names, json_string_value(value)) : -1;
}

static bitroof_status read_distribution(const node *at, br_tbe_distribution *distribution,
                                        br_error *error)
{
    const int index = find_text(BR_NAMES(br_tbe_distribution_names), at->value);
    if (index < 0)
        return refuse(at, "normal or uniform", error);
    *distribution = (br_tbe_distribution)index;
    return BITROOF_OK;
}

static bitroof_status read_dtype(const node *at, int *bits, br_error *error)
{
    static const char *const short_names[] = {"int32", "int64"};
    const int index = (int)br_max(find_text(BR_NAMES(br_tbe_dtype_names), at->value),
                                  find_text(BR_NAMES(short_names), at->value));
    const double width = index < 0 ? json_number_value(at->value) : 32 << index;
    if (width != 32 && width != 64)
        return refuse(at, "torch.int32 or torch.int64 (or 32 or 64)", error);
    *bits = (int)width;
    return BITROOF_OK;
}

/* An empty list would pass for an unset one, so only the hitters, which are required, may be. */
static bitroof_status start_list(const node *at, const br_field *field, size_t item_bytes,
                                 void **items, br_error *error)
{
    const size_t count = json_array_size(at->value);
    if (!json_is_array(at->value) || (count == 0 && !(field->rules & BR_REQUIRED)))
        return refuse(at, field->rules & BR_REQUIRED ? "a list" : "a list with items, or null",
                      error);
    *items = calloc(count + 1, item_bytes);
    return *items ? BITROOF_OK : br_no_memory(error);
}

static bitroof_status read_reals(const node *at, const br_field *field, br_reals *list,
                                 br_error *error)
{
    void *items;
    BR_TRY(start_list(at, field, sizeof *list->items, &items, error));
    list->items = items;
    for (size_t i = 0; i < json_array_size(at->value); i++) {
        const node item = item_of(at, i);
        BR_TRY(read_real(&item, field->rules, &list->items[list->count++], error));
    }
    return BITROOF_OK;
}

static bitroof_status append_integers(const node *array, size_t count, int rules, br_integers *list,
                                      br_error *error)
{
    for (size_t i = 0; i < count; i++) {
        const node item = item_of(array, i);
        BR_TRY(read_integer(&item, rules, &list->items[list->count++], error));
    }
    return BITROOF_OK;
}

/* FBGEMM's specs may go on with a location and a device. */
static bitroof_status read_integers(const node *at, const br_field *field, br_integers *list,
                                    br_error *error)
{
    const bool has_pairs = field->kind == BR_FIELD_PAIRS;
    void *items;
    BR_TRY(start_list(at, field, sizeof *list->items << has_pairs, &items, error));
    list->items = items;
    if (!has_pairs)
        return append_integers(at, json_array_size(at->value), field->rules, list, error);
    for (size_t i = 0; i < json_array_size(at->value); i++) {
        const node pair = item_of(at, i);
        if (json_array_size(pair.value) < 2)
            return refuse(&pair, "a pair of E and D", error);
        BR_TRY(append_integers(&pair, 2, field->rules, list, error));
    }
    return BITROOF_OK;
}

/* Python's str(None) is what FBGEMM writes for a dtype that is not set. */
static bool is_unset(const json_t *value)
{
    return !value || json_is_null(value) ||
           (json_is_string(value) && br_same_name(json_string_value(value), "None"));
}

static bitroof_status check_keys(const reader *self, const node *at, const br_field *fields)
{
    br_names names = BR_NAMES_FROM(fields, 0);
    while (fields[names.count].name)
        names.count++;
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)at->value, key, value) {
        const char *nearest = br_nearest_name(names, key);
        if (strcmp(key, nearest) == 0)
            continue;
        if (br_is_misspelling(key, nearest))
            return br_invalid(self->error, "%s: is no field; did you mean %s?",
                              member_of(at, key).path, nearest);
        self->warn(member_of(at, key).path);
    }
    return BITROOF_OK;
}

/* NOLINTBEGIN(misc-no-recursion): the tables of fields bound it */
static bitroof_status read_object(const reader *self, const node *at, const br_field *fields,
                                  void *object);

static bitroof_status read_indices_list(const reader *self, const node *at, const br_field *field,
                                        br_tbe_indices_list *list)
{
    void *items;
    BR_TRY(start_list(at, field, sizeof *list->items, &items, self->error));
    list->items = items;
    for (size_t i = 0; i < json_array_size(at->value); i++) {
        const node item = item_of(at, i);
        list->items[list->count++] = br_default_tbe_config().indices_params;
        BR_TRY(read_object(self, &item, field->members, &list->items[i]));
    }
    return BITROOF_OK;
}

static bitroof_status read_field(const reader *self, const node *at, const br_field *field,
                                 void *to)
{
    switch (field->kind) {
    case BR_FIELD_SWITCH: return read_switch(at, to, self->error);
    case BR_FIELD_INTEGER: return read_integer(at, field->rules, to, self->error);
    case BR_FIELD_REAL: return read_real(at, field->rules, to, self->error);
    case BR_FIELD_DISTRIBUTION: return read_distribution(at, to, self->error);
    case BR_FIELD_DTYPE: return read_dtype(at, to, self->error);
    case BR_FIELD_REALS: return read_reals(at, field, to, self->error);
    case BR_FIELD_OBJECT: return read_object(self, at, field->members, to);
    case BR_FIELD_INDICES_LIST: return read_indices_list(self, at, field, to);
    default: return read_integers(at, field, to, self->error);
    }
}

static bitroof_status read_object(const reader *self, const node *at, const br_field *fields,
                                  void *object)
{
    if (!json_is_object(at->value))
        return refuse(at, "an object with keys", self->error);
    BR_TRY(check_keys(self, at, fields));
    for (const br_field *field = fields; field->name; field++) {
        const node member = member_of(at, field->name);
        if (field->rules & BR_REQUIRED && !member.value)
            return br_invalid(self->error,
                              "%s: is missing; add it, or check that the file is whole",
                              member.path);
        if (field->rules & BR_REQUIRED || !is_unset(member.value))
            BR_TRY(read_field(self, &member, field, (char *)object + field->offset));
    }
    return BITROOF_OK;
}
/* NOLINTEND(misc-no-recursion) */

bitroof_status br_parse_tbe_config(const json_t *root, br_unknown_key *warn, br_tbe_config *config,
                                   br_error *error)
{
    const reader self = {warn, error};
    const node top = {root, ""};
    *config = br_default_tbe_config();
    BR_TRY(read_object(&self, &top, br_tbe_fields, config));
    return br_check_tbe_config(config, error);
}

bitroof_status br_read_tbe_document(const char *path, json_t **root, br_error *error)
{
    char *text;
    *root = NULL;
    BR_TRY(br_read_text(path, &text, error));
    const bitroof_status status =
        (br_names_yaml_file(path) ? br_parse_yaml_object : br_parse_edited_json)(text, root, error);
    free(text);
    return status;
}
