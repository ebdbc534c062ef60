/* Changing one member of a user's JSON file. The rest keeps its text, because parsing and printing
 * it would respell numbers and lose Python's NaN and Infinity. */
#ifndef BR_IO_JSON_EDIT_H
#define BR_IO_JSON_EDIT_H

#include "private.h"

#include <jansson.h>

/* `text` is an object that br_parse_json_object has accepted. The result has `value` as its last
 * member, or lacks the key if `value` is NULL. Its member `inner`, unless that is NULL, loses the
 * key. The caller frees *edited. */
bitroof_status br_set_json_member(const char *text, const char *inner, const char *key,
                                  const json_t *value, char **edited, br_error *error);

#endif
