/* Tables describe the fields of a file, for the reader and the writer alike. */
#include "embeddings/config_file.h"

#include "io/folder.h"
#include "io/json.h"
#include "io/names.h"
#include "io/number.h"
#include "io/text.h"
#include "io/yaml.h"

#include <errno.h>
#include <float.h>
#include <math.h>

enum { REQUIRED = 1, MAY_BE_ZERO = 2, LIST = 4 }; /* no number may be negative */

/* A table of these ends with a NULL name. */
typedef struct field {
    const char *name;
    size_t offset;
    enum { SWITCH, INTEGER, REAL, DISTRIBUTION, DTYPE, TABLE, OBJECT } kind; /* or each item's */
    int rules;
    const struct field *members; /* of an object */
} field;

/* Every list of a config is laid out like this. */
typedef struct any_list {
    size_t count;
    char *items;
} any_list;

static const size_t item_bytes[] = {[INTEGER] = sizeof(int64_t),
                                    [REAL] = sizeof(double),
                                    [TABLE] = sizeof(br_tbe_table),
                                    [OBJECT] = sizeof(br_tbe_indices_params)};

/* Those of 32 and 64 bits take turns. */
static const char *const dtype_names[] = {"torch.int32", "torch.int64", "int32", "int64"};

#define MEMBER(type, name) #name, offsetof(type, name)

static const field batch_fields[] = {
    {MEMBER(br_tbe_batch_params, B), INTEGER, REQUIRED, NULL},
    {MEMBER(br_tbe_batch_params, sigma_B), INTEGER, MAY_BE_ZERO, NULL},
    {MEMBER(br_tbe_batch_params, vbe_distribution), DISTRIBUTION, 0, NULL},
    {MEMBER(br_tbe_batch_params, vbe_num_ranks), INTEGER, 0, NULL},
    {MEMBER(br_tbe_batch_params, Bs), INTEGER, LIST, NULL},
    {0}};

static const field indices_fields[] = {
    {MEMBER(br_tbe_indices_params, heavy_hitters), REAL, LIST | REQUIRED | MAY_BE_ZERO, NULL},
    {MEMBER(br_tbe_indices_params, zipf_q), REAL, REQUIRED, NULL},
    {MEMBER(br_tbe_indices_params, zipf_s), REAL, REQUIRED, NULL},
    {"index_dtype", offsetof(br_tbe_indices_params, index_bits), DTYPE, 0, NULL},
    {"offset_dtype", offsetof(br_tbe_indices_params, offset_bits), DTYPE, 0, NULL},
    {0}};

static const field pooling_fields[] = {
    {MEMBER(br_tbe_pooling_params, L), INTEGER, REQUIRED, NULL},
    {MEMBER(br_tbe_pooling_params, sigma_L), INTEGER, MAY_BE_ZERO, NULL},
    {MEMBER(br_tbe_pooling_params, length_distribution), DISTRIBUTION, 0, NULL},
    {MEMBER(br_tbe_pooling_params, Ls), REAL, LIST | MAY_BE_ZERO, NULL},
    {0}};

static const field config_fields[] = {
    {MEMBER(br_tbe_config, T), INTEGER, REQUIRED, NULL},
    {MEMBER(br_tbe_config, E), INTEGER, REQUIRED, NULL},
    {MEMBER(br_tbe_config, D), INTEGER, REQUIRED, NULL},
    {MEMBER(br_tbe_config, mixed_dim), SWITCH, REQUIRED, NULL},
    {MEMBER(br_tbe_config, weighted), SWITCH, REQUIRED, NULL},
    {MEMBER(br_tbe_config, batch_params), OBJECT, REQUIRED, batch_fields},
    {MEMBER(br_tbe_config, indices_params), OBJECT, REQUIRED, indices_fields},
    {MEMBER(br_tbe_config, pooling_params), OBJECT, REQUIRED, pooling_fields},
    {MEMBER(br_tbe_config, use_cpu), SWITCH, 0, NULL},
    {MEMBER(br_tbe_config, Es), INTEGER, LIST, NULL},
    {MEMBER(br_tbe_config, Ds), INTEGER, LIST, NULL},
    {MEMBER(br_tbe_config, max_indices), INTEGER, MAY_BE_ZERO, NULL},
    {MEMBER(br_tbe_config, embedding_specs), TABLE, LIST, NULL},
    {MEMBER(br_tbe_config, feature_table_map), INTEGER, LIST | MAY_BE_ZERO, NULL},
    {MEMBER(br_tbe_config, indices_params_list), OBJECT, LIST, indices_fields},
    {0}};

/* A value, and the way to it: a key of its parent, or else an index. */
typedef struct node {
    const json_t *value;
    const struct node *parent;
    const char *key;
    size_t index;
} node;

static node item_of(const node *array, size_t index)
{
    return (node){json_array_get(array->value, index), array, NULL, index};
}

static char *path_of(const node *at)
{
    GString *path = g_string_new("");
    for (; at->parent; at = at->parent) {
        g_autofree char *step =
            at->key ? g_strdup_printf("%s%.60s", at->parent->parent ? "." : "", at->key)
                    : g_strdup_printf("[%zu]", at->index);
        g_string_prepend(path, step);
    }
    return g_string_free(path, false);
}

static char *describe(const json_t *value)
{
    if (json_is_number(value))
        return g_strdup_printf("%.15g", json_number_value(value));
    if (json_is_string(value))
        return g_strdup_printf("the text '%.40s'", json_string_value(value));
    if (json_is_array(value))
        return g_strdup_printf("a list of %zu", json_array_size(value));
    return json_is_object(value) ? g_strdup("an object") : json_dumps(value, JSON_ENCODE_ANY);
}

static bitroof_status require(bool holds, const node *at, const char *wanted, br_error *error)
{
    if (holds)
        return BITROOF_OK;
    g_autofree char *path = path_of(at), *found = describe(at->value);
    return br_invalid(error, "%s: must be %s, not %s", path, wanted, found);
}

static bitroof_status read_number(const node *at, const field *rule, void *to, br_error *error)
{
    static const char *const wanted[2][2] = {
        {"a number above 0", "a number from 0 up"},
        {"a whole number above 0", "a whole number from 0 up"}};
    const double number = json_number_value(at->value);
    const bool is_whole = rule->kind != REAL, may_be_zero = rule->rules & MAY_BE_ZERO;
    BR_TRY(require(json_is_number(at->value) && (may_be_zero ? number >= 0 : number > 0) &&
                       (!is_whole || number == floor(number)),
                   at, wanted[is_whole][may_be_zero], error));
    BR_TRY(require(number <= (double)BR_MAX_SIZE, at, "at most 2^40", error));
    if (is_whole)
        *(int64_t *)to = (int64_t)number;
    else
        *(double *)to = number;
    return BITROOF_OK;
}

/* FBGEMM's specs may go on with a location and a device. */
static bitroof_status read_table(const node *at, const field *rule, br_tbe_table *table,
                                 br_error *error)
{
    const node rows = item_of(at, 0), dim = item_of(at, 1);
    BR_TRY(require(dim.value, at, "a pair of E and D", error));
    BR_TRY(read_number(&rows, rule, &table->rows, error));
    return read_number(&dim, rule, &table->dim, error);
}

static int find_text(br_names names, const json_t *value)
{
    return json_is_string(value) ? br_find_name(names, json_string_value(value)) : -1;
}

static bitroof_status read_dtype(const node *at, int *bits, br_error *error)
{
    const int index = find_text(BR_NAMES(dtype_names), at->value);
    const double width = index < 0 ? json_number_value(at->value) : 32 << index % 2;
    *bits = width == 32 ? 32 : 64;
    return require(width == *bits, at, "torch.int32 or torch.int64 (or 32 or 64)", error);
}

/* Python's str(None) is what FBGEMM writes for a dtype that is not set. */
static bool is_unset(const json_t *value)
{
    return !value || json_is_null(value) ||
           (json_is_string(value) && br_same_name(json_string_value(value), "None"));
}

static bitroof_status check_keys(const node *at, const field *fields, br_error *error)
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
        g_autofree char *path = path_of(&(node){value, at, key, 0});
        if (br_is_misspelling(key, nearest))
            return br_invalid(error, "%s: is no field; did you mean %s?", path, nearest);
        br_caveat("the config's unknown key %s is ignored", path);
    }
    return BITROOF_OK;
}

/* NOLINTBEGIN(misc-no-recursion): the tables of fields bound it */
static bitroof_status read_object(const node *at, const field *fields, char *to, br_error *error);

static bitroof_status read_value(const node *at, const field *rule, void *to, br_error *error)
{
    const int distribution = find_text(BR_NAMES(br_tbe_distribution_names), at->value);
    switch (rule->kind) {
    case SWITCH:
        *(bool *)to = json_is_true(at->value);
        return require(json_is_boolean(at->value), at, "true or false", error);
    case DISTRIBUTION:
        *(br_tbe_distribution *)to = (br_tbe_distribution)br_max(distribution, 0);
        return require(distribution >= 0, at, "normal or uniform", error);
    case DTYPE: return read_dtype(at, to, error);
    case TABLE: return read_table(at, rule, to, error);
    case OBJECT: return read_object(at, rule->members, to, error);
    default: return read_number(at, rule, to, error);
    }
}

/* An empty list would pass for an unset one, so only the hitters, which are required, may be. */
static bitroof_status read_list(const node *at, const field *rule, void *to, br_error *error)
{
    const size_t count = json_array_size(at->value), bytes = item_bytes[rule->kind];
    const bool is_required = rule->rules & REQUIRED;
    BR_TRY(require(json_is_array(at->value) && (count || is_required), at,
                   is_required ? "a list" : "a list with items, or null", error));
    const any_list list = {count, g_malloc0_n(count, bytes)};
    memcpy(to, &list, sizeof list);
    for (size_t i = 0; i < count; i++) {
        const node item = item_of(at, i);
        if (rule->kind == OBJECT)
            memcpy(list.items + i * bytes, &br_default_tbe_config.indices_params, bytes);
        BR_TRY(read_value(&item, rule, list.items + i * bytes, error));
    }
    return BITROOF_OK;
}

static bitroof_status read_object(const node *at, const field *fields, char *to, br_error *error)
{
    BR_TRY(require(json_is_object(at->value), at, "an object with keys", error));
    BR_TRY(check_keys(at, fields, error));
    for (const field *rule = fields; rule->name; rule++) {
        const node member = {json_object_get(at->value, rule->name), at, rule->name, 0};
        if (rule->rules & REQUIRED && !member.value) {
            g_autofree char *path = path_of(&member);
            return br_invalid(error, "%s: is missing; add it, or check that the file is whole",
                              path);
        }
        if (rule->rules & REQUIRED || !is_unset(member.value))
            BR_TRY((rule->rules & LIST ? read_list : read_value)(&member, rule, to + rule->offset,
                                                                 error));
    }
    return BITROOF_OK;
}

static json_t *object_json(const field *fields, const char *from);

/* A dtype is always named: FBGEMM's loader refuses both null and its own "None". */
static json_t *value_json(const field *rule, const void *from)
{
    const int64_t *integer = from;
    const br_tbe_table *table = from;
    switch (rule->kind) {
    case SWITCH: return json_boolean(*(const bool *)from);
    case INTEGER: return *integer == BR_TBE_UNSET ? json_null() : json_integer(*integer);
    case REAL: return json_real(*(const double *)from);
    case DISTRIBUTION:
        return json_string(br_tbe_distribution_names[*(const br_tbe_distribution *)from]);
    case DTYPE: return json_string(dtype_names[*(const int *)from != 32]);
    case TABLE: return json_pack("[II]", (json_int_t)table->rows, (json_int_t)table->dim);
    default: return object_json(rule->members, from);
    }
}

static json_t *list_json(const field *rule, const void *from)
{
    any_list list;
    memcpy(&list, from, sizeof list);
    json_t *array = list.count || rule->rules & REQUIRED ? json_array() : json_null();
    for (size_t i = 0; i < list.count; i++)
        json_array_append_new(array, value_json(rule, list.items + i * item_bytes[rule->kind]));
    return array;
}

static json_t *object_json(const field *fields, const char *from)
{
    json_t *object = json_object();
    for (const field *rule = fields; rule->name; rule++)
        json_object_set_new(
            object, rule->name,
            (rule->rules & LIST ? list_json : value_json)(rule, from + rule->offset));
    return object;
}
/* NOLINTEND(misc-no-recursion) */

bitroof_status br_parse_tbe_config(const json_t *root, br_tbe_config *config, br_error *error)
{
    *config = br_default_tbe_config;
    BR_TRY(read_object(&(node){.value = root}, config_fields, (char *)config, error));
    return br_check_tbe_config(config, error);
}

json_t *br_tbe_config_json(const br_tbe_config *config)
{
    return object_json(config_fields, (const char *)config);
}

static bool names_yaml_file(const char *path)
{
    const char *extension = strrchr(path, '.');
    return extension && (br_same_name(extension, ".yaml") || br_same_name(extension, ".yml"));
}

bitroof_status br_read_tbe_document(const char *path, json_t **root, br_error *error)
{
    g_autofree char *text = NULL;
    BR_TRY(br_blame(error, path, br_read_text(path, &text, error)));
    return br_blame(
        error, path,
        (names_yaml_file(path) ? br_parse_yaml_object : br_parse_edited_json)(text, root, error));
}

/* The fewest that lose nothing, so that 0.1 is not written as 0.10000000000000001. */
static int digits_for(const json_t *root)
{
    for (int digits = DBL_DIG; digits < DBL_DECIMAL_DIG; digits++) {
        g_autofree char *text = json_dumps(root, JSON_REAL_PRECISION(digits));
        json_auto_t *again = json_loads(text, 0, NULL);
        if (json_equal(root, again))
            return digits;
    }
    return DBL_DECIMAL_DIG;
}

static bool write_document(FILE *stream, const br_tbe_config *config, bool as_yaml)
{
    json_auto_t *root = br_tbe_config_json(config);
    const int digits = digits_for(root);
    if (as_yaml)
        return br_write_yaml(stream, root, digits);
    return json_dumpf(root, stream, JSON_INDENT(2) | JSON_REAL_PRECISION(digits)) == 0 &&
           fputc('\n', stream) != EOF;
}

bitroof_status br_write_tbe_config(const char *path, FILE *stream, const br_tbe_config *config,
                                   br_error *error)
{
    if (strcmp(path, "-") == 0)
        return write_document(stream, config, false)
                   ? BITROOF_OK
                   : br_cannot_write("standard output", errno, BITROOF_SYSTEM_ERROR, error);
    g_auto(br_output_file) file = {0};
    BR_TRY(br_open_output(&file, path, error));
    if (write_document(file.stream, config, names_yaml_file(path)))
        return br_commit_output(&file, error);
    return br_cannot_write(path, errno, BITROOF_SYSTEM_ERROR, error);
}
