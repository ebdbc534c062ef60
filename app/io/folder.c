#include "io/folder.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

br_path br_join_path(const char *folder, const char *name)
{
    br_path path;
    snprintf(path.text, sizeof path.text, "%s%s%s", folder, br_ends_with(folder, "/") ? "" : "/",
             name);
    return path;
}

const char *br_last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

br_path br_folder_of(const char *path)
{
    br_path folder;
    const int length = (int)(br_last_name(path) - path);
    snprintf(folder.text, sizeof folder.text, "%.*s", length ? length : 1, length ? path : ".");
    return folder;
}

bool br_is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool br_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool br_ends_with(const char *text, const char *end)
{
    const size_t length = strlen(text), end_length = strlen(end);
    return length >= end_length && strcmp(text + length - end_length, end) == 0;
}

bool br_lies_in(const char *path, const char *folder)
{
    char real[PATH_MAX];
    if (!realpath(path, real))
        return false;
    for (char *end = real + strlen(real); end; end = strrchr(real, '/')) {
        *end = '\0';
        if (br_same_file(*real ? real : "/", folder))
            return true;
    }
    return false;
}

/* glibc's fts would do this, but it crashes when memory runs out. */
typedef struct walker {
    br_path path; /* grows and shrinks on the way */
    size_t root_length;
    br_visit *visit;
    void *user;
    br_error *error;
} walker;

static bitroof_status walk(walker *w, const char *name, int depth);

static int is_content(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static bitroof_status cannot_read(const walker *w)
{
    return br_fail(w->error, errno == ENOMEM ? BITROOF_OUT_OF_MEMORY : BITROOF_INVALID_ARGUMENT,
                   "cannot read %s: %s", w->path.text, strerror(errno));
}

/* NOLINTBEGIN(misc-no-recursion): a path longer than PATH_MAX cannot be read, which ends it */
static bitroof_status walk_content(walker *w, int depth)
{
    struct dirent **entries;
    const int count = scandir(w->path.text, &entries, is_content, by_name);
    if (count < 0)
        return cannot_read(w);
    const size_t length = strlen(w->path.text);
    char *end = w->path.text + length;
    bitroof_status status = BITROOF_OK;
    for (int i = 0; i < count; i++) {
        snprintf(end, sizeof w->path.text - length, "%s%s", depth ? "/" : "", entries[i]->d_name);
        if (status == BITROOF_OK)
            status = walk(w, entries[i]->d_name, depth + 1);
        free(entries[i]);
    }
    *end = '\0';
    free(entries);
    return status;
}

static bitroof_status walk(walker *w, const char *name, int depth)
{
    struct stat info;
    if (lstat(w->path.text, &info) != 0) /* the root's last slash makes this follow a link */
        return cannot_read(w);
    br_folder_item item = {.kind = S_ISDIR(info.st_mode) ? BR_ENTERING : BR_FILE,
                           .path = w->path.text,
                           .relative_path = w->path.text + w->root_length,
                           .name = name,
                           .depth = depth,
                           .info = &info};
    BR_TRY(w->visit(w->user, &item, w->error));
    if (item.kind == BR_FILE)
        return BITROOF_OK;
    if (!item.skip)
        BR_TRY(walk_content(w, depth));
    item.kind = BR_LEAVING;
    return w->visit(w->user, &item, w->error);
}
/* NOLINTEND(misc-no-recursion) */

bitroof_status br_walk_folder(const char *root, br_visit *visit, void *user, br_error *error)
{
    walker w = {br_join_path(root, ""), 0, visit, user, error};
    w.root_length = strlen(w.path.text);
    return walk(&w, "", 0);
}
