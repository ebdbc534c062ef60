/* JSON as people and Python write it, read into jansson's trees. */
#ifndef BR_IO_JSON_H
#define BR_IO_JSON_H

#include "private.h"

#include <glib.h>
#include <jansson.h>

/* Reads a file that holds one JSON object. Every number is a real. The caller releases *root.
 * Messages do not repeat the path. */
bitroof_status br_read_json_object(const char *path, json_t **root, br_error *error);

/* The same for text in memory, with jansson's decoding flags. */
bitroof_status br_parse_json_object(const char *text, size_t flags, json_t **root, br_error *error);

typedef bitroof_status br_item_reader(void *user, json_t *item, br_error *error);

/* For an object that is mostly one long array, whose tree would take many times the memory of its
 * text. The array under `key` is empty in *root, and `read` gets each of its items instead. The
 * text is changed, and Python's NaN and Infinity become empty objects. Release *root even after a
 * failure. */
bitroof_status br_stream_json_object(char *text, const char *key, br_item_reader *read, void *user,
                                     json_t **root, br_error *error);

/* For text that people edit: it takes Python's True, False and None, and refuses NaN and a key
 * that comes twice. Every number is a real. */
bitroof_status br_parse_edited_json(const char *text, json_t **root, br_error *error);

/* Prints a value at the end of a string, with jansson's encoding flags. */
void br_append_json(GString *text, const json_t *value, size_t flags);

/* Changes one member of an object that br_parse_json_object has accepted. The rest keeps its text,
 * because parsing and printing it would respell numbers and lose Python's NaN and Infinity. The
 * result has `value` as its last member, or lacks the key if `value` is NULL. Its member `inner`,
 * unless that is NULL, loses the key. The caller frees the result. */
char *br_set_json_member(const char *text, const char *inner, const char *key, const json_t *value);

#endif
