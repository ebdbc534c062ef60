#include "io/output_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MODE_BITS = 07777 };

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

bitroof_status br_open_output_folder(br_output_folder *folder, const char *path, json_t *dropped,
                                     br_error *error)
{
    *folder = (br_output_folder){.dropped = dropped};
    folder->exists = realpath(path, folder->path);
    if (!folder->exists)
        BR_TRY(br_check_absent(path, error));
    if (folder->exists && access(br_join_path(path, ".").text, W_OK) != 0)
        return br_cannot_write(path, errno, BITROOF_INVALID_ARGUMENT, error);
    if (!folder->exists)
        snprintf(folder->path, sizeof folder->path, "%s", path);
    br_path copy = br_join_path(folder->path, "");
    const char *parent = dirname(copy.text);
    folder->staged_inside = folder->exists && !can_swap(folder->path, parent);
    br_path staging =
        br_join_path(folder->staged_inside ? folder->path : parent, ".bitroof-XXXXXX");
    if (!mkdtemp(staging.text))
        return br_cannot_write(path, errno, BITROOF_INVALID_ARGUMENT, error);
    folder->staging = staging;
    return BITROOF_OK;
}

/* Whatever replaces a private file must be private too. Some file systems have no modes, and
 * cannot flush a folder. */
static bitroof_status finish_item(void *user, br_folder_item *item, br_error *error)
{
    (void)error;
    const br_output_folder *folder = user;
    struct stat old;
    if (stat(br_join_path(folder->path, item->relative_path).text, &old) == 0 &&
        (old.st_mode & S_IFMT) == (item->info->st_mode & S_IFMT))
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
    const br_path to = br_join_path(folder->staging.text, item->relative_path);
    if ((item->skip = json_object_get(folder->dropped, item->relative_path)))
        return BITROOF_OK;
    if (item->kind == BR_FILE)
        return check(link(item->path, to.text) == 0 || errno == EEXIST, to.text, error);
    if (item->kind == BR_ENTERING)
        return check(mkdir(to.text, 0700) == 0 || errno == EEXIST, to.text, error);
    return check(chown(to.text, old->st_uid, old->st_gid) == 0 &&
                     chmod(to.text, old->st_mode & MODE_BITS) == 0,
                 to.text, error);
}

static bitroof_status move_new_item(void *user, br_folder_item *item, br_error *error)
{
    const br_output_folder *folder = user;
    const br_path to = br_join_path(folder->path, item->relative_path);
    if (item->kind == BR_FILE)
        return check(rename(item->path, to.text) == 0, to.text, error);
    return check(mkdir(to.text, 0777) == 0 || errno == EEXIST, to.text, error);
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

/* A file that has a successor stays until the rename, so that its name is never missing. */
static bitroof_status remove_dropped(const br_output_folder *folder, br_error *error)
{
    const char *name;
    json_t *unused;
    json_object_foreach (folder->dropped, name, unused) {
        const br_path path = br_join_path(folder->path, name);
        struct stat old, next;
        if (lstat(path.text, &old) != 0)
            continue;
        if (S_ISDIR(old.st_mode))
            BR_TRY(br_walk_folder(path.text, remove_item, NULL, error));
        else if (lstat(br_join_path(folder->staging.text, name).text, &next) != 0 ||
                 S_ISDIR(next.st_mode))
            BR_TRY(check(unlink(path.text) == 0, path.text, error));
    }
    return BITROOF_OK;
}

bitroof_status br_commit_output_folder(br_output_folder *folder, br_error *error)
{
    const char *staging = folder->staging.text;
    BR_TRY(br_walk_folder(staging, finish_item, folder, error));
    if (!folder->exists)
        return check(rename(staging, folder->path) == 0, folder->path, error);
    if (!folder->staged_inside &&
        br_walk_folder(folder->path, link_old_item, folder, error) == BITROOF_OK &&
        renameat2(AT_FDCWD, staging, AT_FDCWD, folder->path, RENAME_EXCHANGE) == 0)
        return BITROOF_OK;
    BR_TRY(remove_dropped(folder, error));
    return br_walk_folder(staging, move_new_item, folder, error);
}

void br_close_output_folder(br_output_folder *folder)
{
    br_error ignored; /* after a rename there is nothing to remove */
    if (folder->staging.text[0])
        br_walk_folder(folder->staging.text, remove_item, NULL, &ignored);
    folder->staging.text[0] = '\0';
}

/* The links in /dev stand for open files. */
bitroof_status br_open_replacement(br_output_file *file, const char *path, br_error *error)
{
    struct stat own, target;
    const br_path folder = br_folder_of(path);
    if (lstat(path, &own) != 0 || !S_ISLNK(own.st_mode) || stat(path, &target) != 0 ||
        !S_ISREG(target.st_mode) || target.st_size == 0 || br_same_file(folder.text, "/dev"))
        return br_open_output(file, path, error);
    BR_TRY(br_open_output(file, br_join_path(folder.text, ".bitroof-link").text, error));
    snprintf(file->path, sizeof file->path, "%s", path);
    fchmod(fileno(file->stream), (target.st_mode & 0777) | S_IWUSR);
    return BITROOF_OK;
}
