#include "io/json_edit.h"

#include "io/json.h"
#include "io/memory_stream.h"
#include "private.h"

#include <stdlib.h>
#include <string.h>

#define SPACE " \t\r\n"

/* Parses the value at *at and moves past it. NULL if memory ran out. */
static json_t *take_value(const char *plain, size_t *at)
{
    json_error_t end;
    json_t *value = json_loads(
        plain + *at, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, &end);
    *at += (size_t)end.position;
    return value;
}

typedef struct editor {
    const char *text, *plain; /* `plain` is the text that jansson can parse */
    const char *key;
    FILE *out;
} editor;

/* Copies the object at `at` without the key, up to the end of its last member. Gives the number of
 * members that were copied, or -1. */
/* NOLINTNEXTLINE(misc-no-recursion): the inner object has no inner one */
static int64_t copy_other_members(const editor *e, size_t at, const char *inner)
{
    const char *plain = e->plain;
    int64_t copied = 0;
    const size_t opening = strspn(plain + at, SPACE ":") + 1;
    fwrite(e->text + at, 1, opening, e->out);
    for (at += opening; plain[at + strspn(plain + at, SPACE)] != '}'; at += plain[at] == ',') {
        const size_t start = at;
        json_t *name = take_value(plain, &at);
        const size_t name_end = at;
        at += strspn(plain + at, SPACE ":");
        json_t *value = name ? take_value(plain, &at) : NULL;
        const bool parsed = value, keeps = parsed && strcmp(json_string_value(name), e->key) != 0;
        const bool enters = keeps && inner && strcmp(json_string_value(name), inner) == 0 &&
                            json_object_get(value, e->key);
        json_decref(name);
        json_decref(value);
        if (keeps)
            fprintf(e->out, "%s%.*s", copied++ ? "," : "", (int)((enters ? name_end : at) - start),
                    e->text + start);
        if (!parsed || (enters && copy_other_members(e, name_end, NULL) < 0))
            return -1;
        fputs(enters ? "\n  }" : "", e->out);
        at += strspn(plain + at, SPACE);
    }
    return copied;
}

static bool append_member(const char *key, const json_t *value, bool is_first, FILE *out)
{
    char *printed = json_dumps(value, JSON_INDENT(2) | JSON_ENCODE_ANY);
    if (!printed)
        return false;
    fprintf(out, "%s\n  \"%s\": ", is_first ? "" : ",", key);
    for (const char *at = printed; *at; at++)
        fprintf(out, "%c%s", *at, *at == '\n' ? "  " : "");
    free(printed);
    return true;
}

bitroof_status br_set_json_member(const char *text, const char *inner, const char *key,
                                  const json_t *value, char **edited, br_error *error)
{
    size_t size;
    *edited = NULL;
    FILE *out = br_open_memory_stream(edited, &size);
    if (!out)
        return br_no_memory(error);
    char *plain = br_without_python_constants(text);
    const int64_t copied =
        plain ? copy_other_members(&(editor){text, plain, key, out}, 0, inner) : -1;
    free(plain);
    const bool complete = copied >= 0 && (!value || append_member(key, value, copied == 0, out)) &&
                          fputs("\n}\n", out) >= 0 && !ferror(out);
    return fclose(out) == 0 && complete ? BITROOF_OK : br_no_memory(error);
}
