#include "io/yaml.h"

#include <string.h>
#include <yaml.h>

/* PyYAML takes 1e-05 for a string: it wants a point. */
static void spell_real(char *text, size_t size, double value, int digits)
{
    char plain[40];
    snprintf(plain, sizeof plain, "%.*g", digits, value);
    const int mantissa = (int)strcspn(plain, "e");
    snprintf(text, size, "%.*s%s%s", mantissa, plain, strchr(plain, '.') ? "" : ".0",
             plain + mantissa);
}

/* Each returns the node's number, or 0 without memory. */
static int add_text(yaml_document_t *document, const char *text)
{
    return yaml_document_add_scalar(document, NULL, (const yaml_char_t *)text, -1,
                                    YAML_ANY_SCALAR_STYLE);
}

static int add_scalar(yaml_document_t *document, const json_t *value, int digits)
{
    char number[48];
    switch (json_typeof(value)) {
    case JSON_STRING: return add_text(document, json_string_value(value));
    case JSON_TRUE: return add_text(document, "true");
    case JSON_FALSE: return add_text(document, "false");
    case JSON_INTEGER: snprintf(number, sizeof number, "%lld", json_integer_value(value)); break;
    case JSON_REAL: spell_real(number, sizeof number, json_real_value(value), digits); break;
    default: return add_text(document, "null");
    }
    return add_text(document, number);
}

/* NOLINTBEGIN(misc-no-recursion): the tree is the program's own */
static int add_value(yaml_document_t *document, json_t *value, int digits);

static int add_array(yaml_document_t *document, const json_t *array, int digits)
{
    const int node = yaml_document_add_sequence(document, NULL,
                                                json_is_number(json_array_get(array, 0))
                                                    ? YAML_FLOW_SEQUENCE_STYLE
                                                    : YAML_BLOCK_SEQUENCE_STYLE);
    for (size_t i = 0; node && i < json_array_size(array); i++) {
        const int item = add_value(document, json_array_get(array, i), digits);
        if (!item || !yaml_document_append_sequence_item(document, node, item))
            return 0;
    }
    return node;
}

static int add_object(yaml_document_t *document, json_t *object, int digits)
{
    const int node = yaml_document_add_mapping(document, NULL, YAML_BLOCK_MAPPING_STYLE);
    const char *name;
    json_t *member;
    json_object_foreach (object, name, member) {
        const int key = add_text(document, name), value = add_value(document, member, digits);
        if (!node || !key || !value ||
            !yaml_document_append_mapping_pair(document, node, key, value))
            return 0;
    }
    return node;
}

static int add_value(yaml_document_t *document, json_t *value, int digits)
{
    if (json_is_object(value))
        return add_object(document, value, digits);
    return json_is_array(value) ? add_array(document, value, digits)
                                : add_scalar(document, value, digits);
}
/* NOLINTEND(misc-no-recursion) */

bool br_write_yaml(FILE *stream, json_t *root, int digits)
{
    yaml_document_t document;
    yaml_emitter_t emitter;
    if (!yaml_document_initialize(&document, NULL, NULL, NULL, 1, 1))
        return false;
    if (!add_value(&document, root, digits) || !yaml_emitter_initialize(&emitter)) {
        yaml_document_delete(&document);
        return false;
    }
    yaml_emitter_set_output_file(&emitter, stream);
    const bool written = yaml_emitter_dump(&emitter, &document); /* which deletes it */
    yaml_emitter_delete(&emitter);
    return written;
}
