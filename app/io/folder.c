#include "io/folder.h"

#include <errno.h>
#include <fts.h>
#include <stdlib.h>

bool br_is_folder(const char *path)
{
    return g_file_test(path, G_FILE_TEST_IS_DIR);
}

bool br_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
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

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FTS, fts_close)

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

bitroof_status br_walk_folder(const char *root, br_visit *visit, void *user, br_error *error)
{
    /* The last slash makes the walk follow a root that is a link. */
    g_autofree char *top = g_strconcat(root, g_str_has_suffix(root, "/") ? "" : "/", NULL);
    g_autoptr(FTS) walk = fts_open((char *[]){top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
    for (FTSENT *found; walk && (found = fts_read(walk));) {
        const int kind = found->fts_info;
        if (kind == FTS_DNR || kind == FTS_NS || kind == FTS_ERR || kind == FTS_DC)
            return br_invalid(error, "cannot read %s: %s", found->fts_path,
                              strerror(kind == FTS_DC ? ELOOP : found->fts_errno));
        br_folder_item item = {.kind = kind == FTS_D    ? BR_ENTERING
                                       : kind == FTS_DP ? BR_LEAVING
                                                        : BR_FILE,
                               .path = found->fts_path,
                               .relative_path =
                                   found->fts_level ? found->fts_path + strlen(top) : "",
                               .name = found->fts_level ? found->fts_name : "",
                               .depth = found->fts_level,
                               .info = found->fts_statp};
        BR_TRY(visit(user, &item, error));
        if (item.skip)
            fts_set(walk, found, FTS_SKIP);
    }
    return walk && !errno ? BITROOF_OK
                          : br_invalid(error, "cannot read %s: %s", top, strerror(errno));
}
