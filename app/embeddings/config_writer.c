#include "embeddings/config_fields.h"
#include "embeddings/config_file.h"
#include "io/json.h"
#include "io/yaml.h"
#include "private.h"
#include "results/shortage.h"

#include <errno.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>

static json_t *integers_json(const int64_t *items, int64_t count)
{
    json_t *array = json_array();
    for (int64_t i = 0; i < count; i++)
        array = br_json_with_item(array, json_integer(items[i]));
    return array;
}

static json_t *pairs_json(const br_integers *list)
{
    json_t *array = json_array();
    for (int64_t i = 0; i < list->count; i += 2)
        array = br_json_with_item(array, integers_json(list->items + i, 2));
    return array;
}

static json_t *reals_json(const br_reals *list)
{
    json_t *array = json_array();
    for (int64_t i = 0; i < list->count; i++)
        array = br_json_with_item(array, json_real(list->items[i]));
    return array;
}

/* NOLINTBEGIN(misc-no-recursion): the tables of fields bound it */
static json_t *object_json(const br_field *fields, const void *object);

static json_t *indices_list_json(const br_tbe_indices_list *list)
{
    json_t *array = json_array();
    for (int64_t i = 0; i < list->count; i++)
        array = br_json_with_item(array, object_json(br_tbe_indices_fields, &list->items[i]));
    return array;
}

/* A dtype is always named: FBGEMM's loader refuses both null and its own "None". */
static json_t *field_json(const br_field *field, const void *from)
{
    const int64_t *integer = from;
    const br_integers *integers = from;
    switch (field->kind) {
    case BR_FIELD_SWITCH: return json_boolean(*(const bool *)from);
    case BR_FIELD_INTEGER: return *integer == BR_TBE_UNSET ? json_null() : json_integer(*integer);
    case BR_FIELD_REAL: return json_real(*(const double *)from);
    case BR_FIELD_DISTRIBUTION:
        return json_string(br_tbe_distribution_names[*(const br_tbe_distribution *)from]);
    case BR_FIELD_DTYPE: return json_string(br_tbe_dtype_names[*(const int *)from != 32]);
    case BR_FIELD_INTEGERS: return integers_json(integers->items, integers->count);
    case BR_FIELD_PAIRS: return pairs_json(from);
    case BR_FIELD_REALS: return reals_json(from);
    case BR_FIELD_INDICES_LIST: return indices_list_json(from);
    default: return object_json(field->members, from);
    }
}

static json_t *object_json(const br_field *fields, const void *object)
{
    json_t *members = json_object();
    for (const br_field *field = fields; field->name; field++) {
        json_t *value = field_json(field, (const char *)object + field->offset);
        if (json_is_array(value) && !json_array_size(value) && !(field->rules & BR_REQUIRED)) {
            json_decref(value);
            value = json_null();
        }
        members = br_json_with_key(members, field->name, value);
    }
    return members;
}
/* NOLINTEND(misc-no-recursion) */

json_t *br_tbe_config_json(const br_tbe_config *config)
{
    return object_json(br_tbe_fields, config);
}

json_t *br_tbe_indices_json(const br_tbe_indices_params *params)
{
    return object_json(br_tbe_indices_fields, params);
}

/* The fewest that lose nothing, so that 0.1 is not written as 0.10000000000000001. */
static int digits_for(const json_t *root)
{
    for (int digits = DBL_DIG; digits < DBL_DECIMAL_DIG; digits++) {
        char *text = json_dumps(root, JSON_REAL_PRECISION(digits));
        json_t *again = text ? json_loads(text, 0, NULL) : NULL;
        const bool is_exact = json_equal(root, again);
        free(text);
        json_decref(again);
        if (is_exact)
            return digits;
    }
    return DBL_DECIMAL_DIG;
}

static bool write_document(FILE *stream, json_t *root, bool as_yaml)
{
    const int digits = digits_for(root);
    if (br_had_shortage())
        return false;
    if (as_yaml)
        return br_write_yaml(stream, root, digits);
    return json_dumpf(root, stream, JSON_INDENT(2) | JSON_REAL_PRECISION(digits)) == 0 &&
           fputc('\n', stream) != EOF;
}

static bitroof_status write_path(const char *path, json_t *root, br_error *error)
{
    if (strcmp(path, "-") == 0)
        return write_document(stdout, root, false)
                   ? BITROOF_OK
                   : br_cannot_write("standard output", errno, BITROOF_SYSTEM_ERROR, error);
    br_output_file file;
    BR_TRY(br_open_output(&file, path, error));
    if (write_document(file.stream, root, br_names_yaml_file(path)))
        return br_commit_output(&file, error);
    const int cause = errno;
    br_discard_output(&file);
    return br_cannot_write(path, cause, BITROOF_SYSTEM_ERROR, error);
}

bitroof_status br_write_tbe_config(const char *path, const br_tbe_config *config, br_error *error)
{
    json_t *root = br_tbe_config_json(config);
    const bitroof_status status = root ? write_path(path, root, error) : br_no_memory(error);
    json_decref(root);
    return status;
}
