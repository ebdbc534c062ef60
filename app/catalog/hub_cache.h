/* Files that Hugging Face's tools have downloaded. Nothing here uses a network. */
#ifndef BR_CATALOG_HUB_CACHE_H
#define BR_CATALOG_HUB_CACHE_H

#include "io/folder.h"

/* Finds a file of the main revision of a model, whose name is OWNER/MODEL. */
bool br_find_in_hub_cache(const char *model, const char *file, br_path *path);

#endif
