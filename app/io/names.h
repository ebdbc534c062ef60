/* Looking up what the user typed. Case is ignored, and - and _ are the same. */
#ifndef BR_IO_NAMES_H
#define BR_IO_NAMES_H

#include "private.h"

/* An array of strings, or of structs that start with one. The rows of formats and recipes have
 * their other names next, which are found too. */
typedef struct br_names {
    const void *items;
    size_t stride;
    int count;
    enum br_names_kind { BR_PLAIN_NAMES, BR_CATALOG_ROWS, BR_CATALOG_POINTERS } kind;
} br_names;

/* clang-format off */
/* The initializer for `count` items.
 * NOLINTBEGIN(bugprone-sizeof-expression): an item may be a pointer */
#define BR_NAMES_FROM(first, count)                                                                \
    {first, sizeof(first)[0], count, _Generic(&(first)[0],                                         \
        const br_scheme *: BR_CATALOG_ROWS,                                                        \
        const br_recipe *: BR_CATALOG_ROWS,                                                        \
        const br_recipe *const *: BR_CATALOG_POINTERS,                                             \
        default: BR_PLAIN_NAMES)}
/* NOLINTEND(bugprone-sizeof-expression) */
/* clang-format on */

#define BR_NAMES(array) ((br_names)BR_NAMES_FROM(array, BR_COUNT(array)))

const char *br_name_at(br_names names, int index);
bool br_same_name(const char *a, const char *b);

/* -1 where there is none. */
int br_find_name(br_names names, const char *typed);

/* "a, b or c", where `last` is " or ". The caller frees it. */
char *br_list_names(br_names names, const char *last);

/* The name that takes the fewest edits to reach. */
const char *br_nearest_name(br_names names, const char *typed);

/* Whether `typed` is the name but for its case or, unless that is very short, for one edit. */
bool br_is_misspelling(const char *typed, const char *name);

/* Fails with the nearest name and all the valid ones. `what` is the kind of thing: "recipe". */
bitroof_status br_choose_name(br_names names, const char *what, const char *typed, int *index,
                              br_error *error);

/* The same, but gives -1 for a file that exists, and for anything that looks like a path. */
bitroof_status br_choose_name_or_file(br_names names, const char *what, const char *typed,
                                      const char *extension, int *index, br_error *error);

/* `list` has globs with commas between them, or is NULL. Unlike names, globs match exactly. */
bool br_matches_any(const char *list, const char *name);

/* Moves *list past its first glob, which the caller frees. NULL at the end. */
char *br_next_glob(const char **list);

#endif
