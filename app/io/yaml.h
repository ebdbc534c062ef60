/* YAML, to and from the tree that holds JSON. */
#ifndef BR_IO_YAML_H
#define BR_IO_YAML_H

#include "private.h"

#include <jansson.h>
#include <stdbool.h>

enum { BR_YAML_MAX_DEPTH = 64, BR_YAML_MAX_ALIASED_VALUES = 1000000 };

/* Parses one mapping. Every number is a real, and no tag runs anything. The caller releases *root.
 */
bitroof_status br_parse_yaml_object(const char *text, json_t **root, br_error *error);

/* Writes reals with `digits` digits, in a form that PyYAML reads as numbers. */
bool br_write_yaml(FILE *stream, json_t *root, int digits);

#endif
