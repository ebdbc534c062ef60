/* What GLib lacks for files and paths, and walking through a folder. */
#ifndef BR_IO_FOLDER_H
#define BR_IO_FOLDER_H

#include "private.h"

#include <glib.h>
#include <sys/stat.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(br_output_file, br_discard_output)

/* The caller frees it. */
static inline char *br_path_in(const char *folder, const char *name)
{
    return g_build_filename(folder, name, NULL);
}

bool br_is_folder(const char *path);
bool br_same_file(const char *a, const char *b);

/* Whether `path` exists and, with all links followed, is the folder or lies somewhere in it. */
bool br_lies_in(const char *path, const char *folder);

typedef struct br_folder_item {
    /* A folder comes twice, before and after its content. A symbolic link counts as a file. */
    enum { BR_FILE, BR_ENTERING, BR_LEAVING } kind;
    const char *path, *relative_path, *name; /* the relative path is "" for the root */
    int depth;                               /* 0 for the root */
    const struct stat *info;
    bool skip; /* set it on entering to pass over the content */
} br_folder_item;

typedef bitroof_status br_visit(void *user, br_folder_item *item, br_error *error);

/* In the order of the names. Stops at the first failure. */
bitroof_status br_walk_folder(const char *root, br_visit *visit, void *user, br_error *error);

#endif
