/* A file that appears whole or not at all: it is written beside its place, then renamed. */
#ifndef BR_RESULTS_OUTPUT_FILE_H
#define BR_RESULTS_OUTPUT_FILE_H

#include "core/error.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

typedef struct br_output_file {
    FILE *stream;
    char path[PATH_MAX];           /* with a symbolic link followed */
    char temporary[PATH_MAX + 32]; /* empty for a pipe or a device, which is written directly */
    bool unnamed;                  /* the temporary file gets its name only at the commit */
} br_output_file;

/* Whether br_open_output would succeed. It leaves nothing behind. */
bitroof_status br_check_output(const char *path, br_error *error);

bitroof_status br_open_output(br_output_file *file, const char *path, br_error *error);

/* Each closes the file. Only a commit that succeeds replaces the old one. */
bitroof_status br_commit_output(br_output_file *file, br_error *error);
void br_discard_output(br_output_file *file);

/* Sets the message from `cause`, an errno, and returns `status` unless memory ran out. */
bitroof_status br_cannot_write(const char *path, int cause, bitroof_status status, br_error *error);

/* After a look-up of `path` failed with errno: whether that is only because nothing is there. */
bitroof_status br_check_absent(const char *path, br_error *error);

mode_t br_apply_umask(mode_t mode);

#endif
