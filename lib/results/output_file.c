#include "results/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define UMASK_KEY "Umask:"

bitroof_status br_cannot_write(const char *path, int cause, bitroof_status status, br_error *error)
{
    return br_fail(error, cause == ENOMEM ? BITROOF_OUT_OF_MEMORY : status, "cannot write %s: %s",
                   path, strerror(cause));
}

/* A link that leads nowhere is more often a disk that is not mounted than a place for the file. */
bitroof_status br_check_absent(const char *path, br_error *error)
{
    if (errno != ENOENT || !*path)
        return br_cannot_write(path, errno, BITROOF_INVALID_ARGUMENT, error);
    char name[PATH_MAX], target[PATH_MAX];
    snprintf(name, sizeof name, "%s", path);
    for (size_t end = strlen(name); end > 1 && name[end - 1] == '/'; end--)
        name[end - 1] = '\0';
    const int length = (int)readlink(name, target, sizeof target);
    return length < 0
               ? BITROOF_OK
               : br_invalid(error, "cannot write %s: it is a link to %.*s, which does not exist",
                            path, length, target);
}

/* umask() reads the mask only by changing it for a moment, under the feet of other threads. */
mode_t br_apply_umask(mode_t mode)
{
    char line[256];
    bool found = false;
    FILE *status = fopen("/proc/self/status", "re");
    while (status && !found && fgets(line, sizeof line, status))
        found = strncmp(line, UMASK_KEY, strlen(UMASK_KEY)) == 0;
    if (status)
        fclose(status);
    const mode_t mask = found ? (mode_t)strtoul(line + strlen(UMASK_KEY), NULL, 8) : umask(0077);
    if (!found)
        umask(mask);
    return mode & ~mask;
}

static void name_sibling(br_output_file *file, const char *name)
{
    const char *slash = strrchr(file->path, '/');
    snprintf(file->temporary, sizeof file->temporary, "%.*s%s",
             slash ? (int)(slash - file->path) + 1 : 0, file->path, name);
}

/* A file without a name leaves nothing behind even when the process is killed. Not every file
 * system has them, and only /proc can give one a name later. */
static int create_temporary(br_output_file *file)
{
    name_sibling(file, ".");
    const int descriptor = access("/proc/self/fd", X_OK) == 0
                               ? open(file->temporary, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600)
                               : -1;
    file->unnamed = descriptor >= 0;
    file->temporary[0] = '\0';
    if (file->unnamed)
        return descriptor;
    name_sibling(file, ".bitroof-XXXXXX");
    return mkostemp(file->temporary, O_CLOEXEC);
}

static bool name_temporary(br_output_file *file)
{
    struct stat info;
    char source[32], name[32];
    if (fstat(fileno(file->stream), &info) != 0)
        return false;
    snprintf(source, sizeof source, "/proc/self/fd/%d", fileno(file->stream));
    snprintf(name, sizeof name, ".bitroof-%ju", (uintmax_t)info.st_ino);
    name_sibling(file, name);
    return linkat(AT_FDCWD, source, AT_FDCWD, file->temporary, AT_SYMLINK_FOLLOW) == 0;
}

static FILE *open_temporary(br_output_file *file, mode_t mode)
{
    const int descriptor = create_temporary(file);
    if (descriptor < 0)
        return NULL;
    fchmod(descriptor, mode); /* some file systems have no modes */
    FILE *stream = fdopen(descriptor, "wb");
    if (!stream) {
        const int cause = errno;
        close(descriptor);
        unlink(file->temporary);
        errno = cause;
    }
    return stream;
}

static bool is_special(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && !S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode);
}

bitroof_status br_open_output(br_output_file *file, const char *path, br_error *error)
{
    *file = (br_output_file){0};
    struct stat info;
    const bool exists = stat(path, &info) == 0;
    if (!exists)
        BR_TRY(br_check_absent(path, error));
    if (exists && S_ISDIR(info.st_mode))
        return br_cannot_write(path, EISDIR, BITROOF_INVALID_ARGUMENT, error);
    if (!exists || !S_ISREG(info.st_mode) || !realpath(path, file->path))
        snprintf(file->path, sizeof file->path, "%s", path);
    /* A rename would replace a read-only file, which its owner has asked not to happen. */
    if (!exists || access(path, W_OK) == 0)
        file->stream = is_special(path) ? fopen(path, "wbe")
                                        : open_temporary(file, exists ? info.st_mode & 0777
                                                                      : br_apply_umask(0666));
    if (file->stream)
        return BITROOF_OK;
    const bool is_full = errno == ENOSPC || errno == EDQUOT;
    return br_cannot_write(path, errno, is_full ? BITROOF_SYSTEM_ERROR : BITROOF_INVALID_ARGUMENT,
                           error);
}

bitroof_status br_check_output(const char *path, br_error *error)
{
    if (is_special(path)) /* opening and closing a pipe would end it for its reader */
        return access(path, W_OK) == 0
                   ? BITROOF_OK
                   : br_cannot_write(path, errno, BITROOF_INVALID_ARGUMENT, error);
    br_output_file file;
    BR_TRY(br_open_output(&file, path, error));
    br_discard_output(&file);
    return BITROOF_OK;
}

void br_discard_output(br_output_file *file)
{
    if (file->stream)
        fclose(file->stream);
    if (file->temporary[0])
        unlink(file->temporary);
    file->stream = NULL;
    file->temporary[0] = '\0';
}

bitroof_status br_commit_output(br_output_file *file, br_error *error)
{
    const bool renames = file->unnamed || file->temporary[0];
    bool written = fflush(file->stream) == 0 && !ferror(file->stream) &&
                   (!renames || fsync(fileno(file->stream)) == 0) &&
                   (!file->unnamed || name_temporary(file));
    if (written) {
        written =
            fclose(file->stream) == 0 && (!renames || rename(file->temporary, file->path) == 0);
        file->stream = NULL;
    }
    if (written) {
        file->temporary[0] = '\0';
        return BITROOF_OK;
    }
    const int cause = errno ? errno : EIO;
    br_discard_output(file);
    return br_cannot_write(file->path, cause, BITROOF_SYSTEM_ERROR, error);
}
