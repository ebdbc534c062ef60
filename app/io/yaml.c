#include "io/yaml.h"

#include "io/names.h"
#include "io/number.h"

#include <glib.h>
#include <yaml.h>

typedef struct reader {
    yaml_parser_t parser;
    yaml_event_t event; /* the latest */
    json_t *anchors;    /* each name's value, and how many values that holds */
    int64_t values;     /* so far, with each alias counted as what it stands for */
    int64_t aliased_values;
    br_error *error;
} reader;

static size_t line_of(const reader *self)
{
    return self->event.start_mark.line + 1;
}

static bitroof_status advance(reader *self)
{
    const yaml_parser_t *parser = &self->parser;
    yaml_event_delete(&self->event);
    if (yaml_parser_parse(&self->parser, &self->event))
        return BITROOF_OK;
    if (parser->error == YAML_READER_ERROR)
        return br_invalid(self->error, "byte %zu: not valid YAML: %s", parser->problem_offset,
                          parser->problem);
    return br_invalid(self->error, "line %zu, column %zu: not valid YAML: %s%s%s",
                      parser->problem_mark.line + 1, parser->problem_mark.column + 1,
                      parser->problem, parser->context ? " " : "",
                      parser->context ? parser->context : "");
}

/* 100_000 is a number in YAML 1.1, which PyYAML follows, and 1e5 is one in YAML 1.2. */
static bool parse_number(const char *text, double *value)
{
    if (!strchr(text, '_'))
        return br_parse_number(text, value);
    g_auto(GStrv) groups = g_strsplit(text, "_", 0);
    g_autofree char *digits = g_strjoinv("", groups);
    return br_parse_number(digits, value);
}

static json_t *scalar_of(const yaml_event_t *event)
{
    static const char *const nulls[] = {"", "~", "null"}, *const trues[] = {"true", "yes", "on"},
                             *const falses[] = {"false", "no", "off"};
    const char *text = (const char *)event->data.scalar.value,
               *tag = (const char *)event->data.scalar.tag;
    double number;
    if (tag ? strcmp(tag, YAML_STR_TAG) == 0 : event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
        return json_string(text);
    if (br_find_name(BR_NAMES(nulls), text) >= 0)
        return json_null();
    if (br_find_name(BR_NAMES(trues), text) >= 0)
        return json_true();
    if (br_find_name(BR_NAMES(falses), text) >= 0)
        return json_false();
    return parse_number(text, &number) ? json_real(number) : json_string(text);
}

/* The value is shared, not copied. The limit protects whoever walks the tree. */
static bitroof_status read_alias(reader *self, json_t **value)
{
    const char *name = (const char *)self->event.data.alias.anchor;
    const json_t *anchor = json_object_get(self->anchors, name);
    if (!anchor)
        return br_invalid(self->error,
                          "line %zu: the alias *%.40s has no finished anchor before it",
                          line_of(self), name);
    const int64_t values = json_integer_value(json_array_get(anchor, 1));
    self->values += values;
    self->aliased_values += values;
    if (self->aliased_values > BR_YAML_MAX_ALIASED_VALUES)
        return br_invalid(self->error, "line %zu: aliases stand for more than %d values, the limit",
                          line_of(self), BR_YAML_MAX_ALIASED_VALUES);
    *value = json_incref(json_array_get(anchor, 0));
    return BITROOF_OK;
}

/* NOLINTBEGIN(misc-no-recursion): BR_YAML_MAX_DEPTH bounds it */
static bitroof_status read_value(reader *self, int depth, json_t **value);

static bitroof_status read_items(reader *self, int depth, json_t *array)
{
    for (;;) {
        BR_TRY(advance(self));
        if (self->event.type == YAML_SEQUENCE_END_EVENT)
            return BITROOF_OK;
        json_auto_t *item = NULL;
        BR_TRY(read_value(self, depth, &item));
        json_array_append(array, item);
    }
}

/* The key << names a mapping, or a list of them, whose members fill in those that are missing. */
static bitroof_status merge_defaults(const reader *self, json_t *object)
{
    json_t *defaults = json_object_get(object, "<<");
    const bool is_list = json_is_array(defaults);
    for (size_t i = 0; defaults && i < (is_list ? json_array_size(defaults) : 1); i++)
        if (json_object_update_missing(object, is_list ? json_array_get(defaults, i) : defaults))
            return br_invalid(self->error, "before line %zu: << must name a mapping",
                              line_of(self));
    json_object_del(object, "<<");
    return BITROOF_OK;
}

static bitroof_status read_members(reader *self, int depth, json_t *object)
{
    for (;;) {
        BR_TRY(advance(self));
        if (self->event.type == YAML_MAPPING_END_EVENT)
            return merge_defaults(self, object);
        if (self->event.type != YAML_SCALAR_EVENT)
            return br_invalid(self->error, "line %zu: a key must be a name", line_of(self));
        g_autofree char *key = g_strdup((const char *)self->event.data.scalar.value);
        if (json_object_get(object, key))
            return br_invalid(self->error, "line %zu: the key '%.40s' comes twice", line_of(self),
                              key);
        json_auto_t *value = NULL;
        BR_TRY(advance(self));
        BR_TRY(read_value(self, depth, &value));
        json_object_set(object, key, value);
    }
}

static const char *anchor_of(const yaml_event_t *event)
{
    switch (event->type) {
    case YAML_SEQUENCE_START_EVENT: return (const char *)event->data.sequence_start.anchor;
    case YAML_MAPPING_START_EVENT: return (const char *)event->data.mapping_start.anchor;
    default: return (const char *)event->data.scalar.anchor;
    }
}

/* Reads the value that the latest event starts. The caller releases it even after a failure. */
static bitroof_status read_value(reader *self, int depth, json_t **value)
{
    if (self->event.type == YAML_ALIAS_EVENT)
        return read_alias(self, value);
    const bool is_scalar = self->event.type == YAML_SCALAR_EVENT,
               is_sequence = self->event.type == YAML_SEQUENCE_START_EVENT;
    if (!is_scalar && depth == BR_YAML_MAX_DEPTH)
        return br_invalid(self->error, "line %zu: is nested more than %d levels deep",
                          line_of(self), BR_YAML_MAX_DEPTH);
    g_autofree char *anchor = g_strdup(anchor_of(&self->event));
    const int64_t before = self->values++;
    *value = is_scalar ? scalar_of(&self->event) : is_sequence ? json_array() : json_object();
    if (!is_scalar)
        BR_TRY((is_sequence ? read_items : read_members)(self, depth + 1, *value));
    if (anchor)
        json_object_set_new(self->anchors, anchor,
                            json_pack("[OI]", *value, (json_int_t)(self->values - before)));
    return BITROOF_OK;
}
/* NOLINTEND(misc-no-recursion) */

/* Empty documents, as a stray --- makes, are passed over. */
static bitroof_status read_documents(reader *self, json_t **root)
{
    for (;;) {
        BR_TRY(advance(self));
        if (self->event.type == YAML_STREAM_END_EVENT)
            return *root ? BITROOF_OK : br_invalid(self->error, "holds no values");
        if (self->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        BR_TRY(advance(self));
        if (self->event.type == YAML_SCALAR_EVENT && self->event.data.scalar.length == 0)
            continue;
        if (*root)
            return br_invalid(self->error, "line %zu: a second document starts; keep one to a file",
                              line_of(self));
        BR_TRY(read_value(self, 0, root));
        if (!json_is_object(*root))
            return br_invalid(self->error, "holds YAML, but not keys with values");
    }
}

bitroof_status br_parse_yaml_object(const char *text, json_t **root, br_error *error)
{
    reader self = {.anchors = json_object(), .error = error};
    *root = NULL;
    yaml_parser_initialize(&self.parser);
    yaml_parser_set_input_string(&self.parser, (const unsigned char *)text, strlen(text));
    const bitroof_status status = read_documents(&self, root);
    yaml_event_delete(&self.event);
    yaml_parser_delete(&self.parser);
    json_decref(self.anchors);
    if (status != BITROOF_OK)
        g_clear_pointer(root, json_decref);
    return status;
}
