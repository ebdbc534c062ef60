/* A folder that appears whole or not at all: its files are written to a hidden one first. */
#ifndef BR_IO_OUTPUT_FOLDER_H
#define BR_IO_OUTPUT_FOLDER_H

#include "io/folder.h"
#include "private.h"

typedef struct br_output_folder {
    char *path;          /* with symbolic links followed */
    char *staging;       /* where to write */
    GHashTable *dropped; /* the relative paths of old items that do not stay */
    bool exists;
    bool staged_inside; /* the old folder cannot be swapped for another */
} br_output_folder;

bitroof_status br_open_output_folder(br_output_folder *folder, const char *path,
                                     GHashTable *dropped, br_error *error);

/* The old folder's other files stay. All the new ones appear in one step, unless the old folder
 * holds the working directory, is a mount point, or is on a file system that cannot swap two
 * folders. Then each is renamed into it. */
bitroof_status br_commit_output_folder(br_output_folder *folder, br_error *error);

/* Removes the hidden folder. Call it after a commit or a failure too. */
void br_close_output_folder(br_output_folder *folder);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(br_output_folder, br_close_output_folder)

/* Removes the hidden folder of the output that is open, for a command that must end at once. */
void br_remove_staging_folder(void);

/* As br_open_output, but a link to a file with content is replaced, as in a folder, and not
 * followed: its target may be a blob that the models of a cache share. */
bitroof_status br_open_replacement(br_output_file *file, const char *path, br_error *error);

#endif
