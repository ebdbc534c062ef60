#include "io/output_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

enum { MODE_BITS = 07777 };

static const char *open_staging; /* a command has at most one */

static bitroof_status check(bool succeeded, const char *path, br_error *error)
{
    return succeeded ? BITROOF_OK : br_cannot_write(path, errno, BITROOF_SYSTEM_ERROR, error);
}

/* A shell in a folder that was swapped would be left in a deleted one. */
static bool can_swap(const char *path, const char *parent)
{
    struct stat own, above;
    return stat(path, &own) == 0 && stat(parent, &above) == 0 && own.st_dev == above.st_dev &&
           access(parent, W_OK) == 0 && !br_lies_in(".", path);
}

bitroof_status br_open_output_folder(br_output_folder *folder, const char *path,
                                     GHashTable *dropped, br_error *error)
{
    *folder = (br_output_folder){.path = realpath(path, NULL), .dropped = dropped};
    folder->exists = folder->path;
    if (!folder->exists) {
        BR_TRY(br_check_absent(path, error));
        folder->path = g_strdup(path);
    }
    g_autofree char *itself = br_path_in(path, "."), *copy = g_strdup(folder->path);
    if (folder->exists && access(itself, W_OK) != 0)
        return br_cannot_write(path, errno, BITROOF_INVALID_ARGUMENT, error);
    const char *parent = dirname(copy);
    folder->staged_inside = folder->exists && !can_swap(folder->path, parent);
    g_autofree char *staging =
        br_path_in(folder->staged_inside ? folder->path : parent, ".bitroof-XXXXXX");
    if (!mkdtemp(staging))
        return br_cannot_write(path, errno, BITROOF_INVALID_ARGUMENT, error);
    open_staging = folder->staging = g_steal_pointer(&staging);
    return BITROOF_OK;
}

/* Whatever replaces a private file must be private too. Some file systems have no modes, and
 * cannot flush a folder. */
static bitroof_status finish_item(void *user, br_folder_item *item, br_error *error)
{
    (void)error;
    const br_output_folder *folder = user;
    g_autofree char *replaced = br_path_in(folder->path, item->relative_path);
    struct stat old;
    if (stat(replaced, &old) == 0 && (old.st_mode & S_IFMT) == (item->info->st_mode & S_IFMT))
        chmod(item->path, old.st_mode & MODE_BITS);
    else if (item->depth == 0)
        chmod(item->path, br_apply_umask(0777));
    const int descriptor = item->kind == BR_LEAVING ? open(item->path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor >= 0) {
        fsync(descriptor);
        close(descriptor);
    }
    return BITROOF_OK;
}

static bitroof_status link_old_item(void *user, br_folder_item *item, br_error *error)
{
    const br_output_folder *folder = user;
    const struct stat *old = item->info;
    g_autofree char *to = br_path_in(folder->staging, item->relative_path);
    if ((item->skip = g_hash_table_contains(folder->dropped, item->relative_path)))
        return BITROOF_OK;
    if (item->kind == BR_FILE)
        return check(link(item->path, to) == 0 || errno == EEXIST, to, error);
    if (item->kind == BR_ENTERING)
        return check(mkdir(to, 0700) == 0 || errno == EEXIST, to, error);
    return check(chown(to, old->st_uid, old->st_gid) == 0 &&
                     chmod(to, old->st_mode & MODE_BITS) == 0,
                 to, error);
}

/* Where the folders cannot be swapped, the items move one by one. All the steps are listed before
 * the first is taken, so that a lack of memory cannot stop them halfway. */
typedef struct step {
    enum { UNLOCK_FOLDER, REMOVE_CONTENT, REMOVE_FILE, MAKE_FOLDER, MOVE_FILE } kind;
    char *from, *path;
} step;

typedef struct mover {
    const br_output_folder *folder;
    GArray *steps;
} mover;

static void clear_step(void *item)
{
    g_free(((step *)item)->from);
    g_free(((step *)item)->path);
}

static bitroof_status list_removal(void *user, br_folder_item *item, br_error *error)
{
    (void)error;
    const step next = {item->kind == BR_ENTERING ? UNLOCK_FOLDER : REMOVE_CONTENT, NULL,
                       g_strdup(item->path)};
    g_array_append_val(((mover *)user)->steps, next);
    return BITROOF_OK;
}

static bitroof_status list_move(void *user, br_folder_item *item, br_error *error)
{
    (void)error;
    const mover *m = user;
    const step next = {item->kind == BR_FILE ? MOVE_FILE : MAKE_FOLDER, g_strdup(item->path),
                       br_path_in(m->folder->path, item->relative_path)};
    g_array_append_val(m->steps, next);
    return BITROOF_OK;
}

/* A file that has a successor stays until the rename, so that its name is never missing. */
static bitroof_status list_dropped(mover *m, const char *name, br_error *error)
{
    g_autofree char *path = br_path_in(m->folder->path, name);
    g_autofree char *successor = br_path_in(m->folder->staging, name);
    struct stat old, next;
    if (lstat(path, &old) != 0)
        return BITROOF_OK;
    if (S_ISDIR(old.st_mode))
        return br_walk_folder(path, list_removal, m, error);
    if (lstat(successor, &next) != 0 || S_ISDIR(next.st_mode))
        g_array_append_vals(m->steps, &(step){REMOVE_FILE, NULL, g_steal_pointer(&path)}, 1);
    return BITROOF_OK;
}

static bool take_step(const step *next)
{
    switch (next->kind) {
    case UNLOCK_FOLDER: chmod(next->path, 0700); return true;
    case REMOVE_CONTENT: remove(next->path); return true;
    case REMOVE_FILE: return unlink(next->path) == 0;
    case MAKE_FOLDER: return mkdir(next->path, 0777) == 0 || errno == EEXIST;
    default: return rename(next->from, next->path) == 0;
    }
}

static bitroof_status move_items(const br_output_folder *folder, br_error *error)
{
    g_autoptr(GArray) steps = g_array_new(FALSE, FALSE, sizeof(step));
    g_array_set_clear_func(steps, clear_step);
    g_autofree void **dropped = g_hash_table_get_keys_as_array(folder->dropped, NULL);
    mover m = {folder, steps};
    for (void **name = dropped; *name; name++)
        BR_TRY(list_dropped(&m, *name, error));
    BR_TRY(br_walk_folder(folder->staging, list_move, &m, error));
    for (guint i = 0; i < steps->len; i++) {
        const step *next = &g_array_index(steps, step, i);
        BR_TRY(check(take_step(next), next->path, error));
    }
    return BITROOF_OK;
}

bitroof_status br_commit_output_folder(br_output_folder *folder, br_error *error)
{
    BR_TRY(br_walk_folder(folder->staging, finish_item, folder, error));
    if (!folder->exists)
        return check(rename(folder->staging, folder->path) == 0, folder->path, error);
    if (!folder->staged_inside &&
        br_walk_folder(folder->path, link_old_item, folder, error) == BITROOF_OK &&
        renameat2(AT_FDCWD, folder->staging, AT_FDCWD, folder->path, RENAME_EXCHANGE) == 0)
        return BITROOF_OK;
    return move_items(folder, error);
}

static bitroof_status remove_item(void *user, br_folder_item *item, br_error *error)
{
    (void)user, (void)error;
    if (item->kind == BR_ENTERING)
        chmod(item->path, 0700);
    else
        remove(item->path);
    return BITROOF_OK;
}

void br_remove_staging_folder(void)
{
    br_error ignored; /* after a rename there is nothing to remove */
    if (open_staging)
        br_walk_folder(open_staging, remove_item, NULL, &ignored);
    open_staging = NULL;
}

void br_close_output_folder(br_output_folder *folder)
{
    br_remove_staging_folder();
    g_free(folder->staging);
    g_free(folder->path);
}

/* The links in /dev stand for open files. */
bitroof_status br_open_replacement(br_output_file *file, const char *path, br_error *error)
{
    struct stat target;
    g_autofree char *folder = g_path_get_dirname(path);
    if (!g_file_test(path, G_FILE_TEST_IS_SYMLINK) || stat(path, &target) != 0 ||
        !S_ISREG(target.st_mode) || target.st_size == 0 || br_same_file(folder, "/dev"))
        return br_open_output(file, path, error);
    g_autofree char *stand_in = br_path_in(folder, ".bitroof-link");
    BR_TRY(br_open_output(file, stand_in, error));
    g_strlcpy(file->path, path, sizeof file->path);
    fchmod(fileno(file->stream), (target.st_mode & 0777) | S_IWUSR);
    return BITROOF_OK;
}
