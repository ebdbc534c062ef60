/* An output replaces only an earlier output of its kind, so a mistyped name costs no other file. */
#ifndef BR_RESULTS_OUTPUT_KIND_H
#define BR_RESULTS_OUTPUT_KIND_H

#include "core/error.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct br_output_kind {
    const char *name;
    /* Globs for how such a file starts, ending with NULL. They ignore case, and see only ASCII
     * without zeros, spaces and quotes, so a file still matches once another program has saved it.
     */
    const char *const *starts;
} br_output_kind;

extern const br_output_kind br_result_output, br_device_output, br_workload_output, br_trace_output,
    br_timeline_output;

bool br_starts_like(const br_output_kind *kind, const char *content, size_t size);

/* Whether `path` is a regular file with something in it. */
bool br_holds_content(const char *path);

/* Fails if `path` holds anything of another kind. */
bitroof_status br_check_replaceable(const char *path, const br_output_kind *kind, br_error *error);

#endif
