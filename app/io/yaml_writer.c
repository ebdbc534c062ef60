#include "io/yaml.h"

#include <glib.h>
#include <yaml.h>

/* PyYAML takes 1e-05 for a string: it wants a point. */
static char *spell_real(double value, int digits)
{
    GString *text = g_string_new("");
    g_string_printf(text, "%.*g", digits, value);
    if (!strchr(text->str, '.'))
        g_string_insert(text, (gssize)strcspn(text->str, "e"), ".0");
    return g_string_free(text, false);
}

/* Each returns the number of the node that it adds. */
static int add_text(yaml_document_t *document, const char *text)
{
    return yaml_document_add_scalar(document, NULL, (const yaml_char_t *)text, -1,
                                    YAML_ANY_SCALAR_STYLE);
}

/* NOLINTNEXTLINE(misc-no-recursion): the tree is the program's own */
static int add_value(yaml_document_t *document, json_t *value, int digits)
{
    if (json_is_object(value)) {
        const int node = yaml_document_add_mapping(document, NULL, YAML_BLOCK_MAPPING_STYLE);
        const char *key;
        json_t *member;
        json_object_foreach (value, key, member)
            yaml_document_append_mapping_pair(document, node, add_text(document, key),
                                              add_value(document, member, digits));
        return node;
    }
    if (json_is_array(value)) {
        const bool has_numbers = json_is_number(json_array_get(value, 0));
        const int node = yaml_document_add_sequence(
            document, NULL, has_numbers ? YAML_FLOW_SEQUENCE_STYLE : YAML_BLOCK_SEQUENCE_STYLE);
        for (size_t i = 0; i < json_array_size(value); i++)
            yaml_document_append_sequence_item(
                document, node, add_value(document, json_array_get(value, i), digits));
        return node;
    }
    if (json_is_string(value))
        return add_text(document, json_string_value(value));
    g_autofree char *text = json_is_real(value) ? spell_real(json_real_value(value), digits)
                                                : json_dumps(value, JSON_ENCODE_ANY);
    return add_text(document, text);
}

bool br_write_yaml(FILE *stream, json_t *root, int digits)
{
    yaml_document_t document;
    yaml_document_initialize(&document, NULL, NULL, NULL, 1, 1);
    add_value(&document, root, digits);
    yaml_emitter_t emitter;
    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output_file(&emitter, stream);
    const bool written = yaml_emitter_dump(&emitter, &document); /* which deletes it */
    yaml_emitter_delete(&emitter);
    return written;
}
