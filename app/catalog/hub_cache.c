#include "catalog/hub_cache.h"

#include "private.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The first variable that is set counts, as in huggingface_hub. */
static br_path cache_folder(void)
{
    static const char *const places[][2] = {{"HF_HUB_CACHE", "."},
                                            {"HUGGINGFACE_HUB_CACHE", "."},
                                            {"HF_HOME", "hub"},
                                            {"XDG_CACHE_HOME", "huggingface/hub"},
                                            {"HOME", ".cache/huggingface/hub"}};
    for (int i = 0; i < BR_COUNT(places); i++) {
        const char *root = getenv(places[i][0]);
        if (root && *root)
            return br_join_path(root, places[i][1]);
    }
    return (br_path){"."};
}

bool br_find_in_hub_cache(const char *model, const char *file, br_path *path)
{
    const int owner = (int)strcspn(model, "/");
    char part[512], revision[65];
    snprintf(part, sizeof part, "models--%.*s--%s", owner, model, model + owner + 1);
    const br_path folder = br_join_path(cache_folder().text, part);
    FILE *reference = fopen(br_join_path(folder.text, "refs/main").text, "re");
    if (!reference)
        return false;
    const bool has_revision = fscanf(reference, "%64[0-9a-f]", revision) == 1;
    fclose(reference);
    if (!has_revision)
        return false;
    snprintf(part, sizeof part, "snapshots/%s/%s", revision, file);
    *path = br_join_path(folder.text, part);
    return access(path->text, F_OK) == 0;
}
