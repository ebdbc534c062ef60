#include "io/claims.h"

#include "private.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_CLAIMS = 8 };

/* A file that does not exist yet is known by its folder and its name. */
typedef struct place {
    dev_t device;
    ino_t inode;
    char name[NAME_MAX + 1];
} place;

static struct claim {
    const char *flag;
    place where;
} claims[MOST_CLAIMS];
static int claim_count;

uint64_t br_inputs_digest;

/* False for a pipe or a device, where nothing is replaced. */
static bool find_place(const char *path, place *found)
{
    struct stat info;
    *found = (place){0};
    if (stat(path, &info) != 0) {
        char folder[PATH_MAX + 1];
        const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
        snprintf(folder, sizeof folder, "%.*s.", (int)(name - path), path);
        snprintf(found->name, sizeof found->name, "%s", name);
        if (stat(folder, &info) != 0)
            return false;
    } else if (!S_ISREG(info.st_mode)) {
        return false;
    }
    found->device = info.st_dev;
    found->inode = info.st_ino;
    return true;
}

static const char *flag_that_claims(const place *where)
{
    for (const struct claim *claim = claims; claim < claims + claim_count; claim++)
        if (claim->where.device == where->device && claim->where.inode == where->inode &&
            strcmp(claim->where.name, where->name) == 0)
            return claim->flag;
    return NULL;
}

bitroof_status br_claim_path(const char *flag, const char *path, br_error *error)
{
    place where;
    if (!find_place(path, &where))
        return BITROOF_OK;
    const char *other = flag_that_claims(&where);
    if (other && strcmp(other, flag) != 0)
        return br_invalid(error, "--%s writes %s too; choose another name", other, path);
    if (claim_count == MOST_CLAIMS)
        return br_invalid(error, "one command writes at most %d files", MOST_CLAIMS);
    claims[claim_count++] = (struct claim){flag, where};
    return BITROOF_OK;
}

bitroof_status br_check_input(const char *path, br_error *error)
{
    place where;
    const char *flag =
        claim_count && find_place(path, &where) && !*where.name ? flag_that_claims(&where) : NULL;
    return flag ? br_invalid(error, "is an input, and --%s would replace it; choose another name",
                             flag)
                : BITROOF_OK;
}

static uint64_t mix(uint64_t digest, uint64_t word)
{
    digest = (digest ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    digest = (digest ^ digest >> 32) * UINT64_C(0x9E3779B97F4A7C15);
    return digest ^ digest >> 32;
}

uint64_t br_digest_bytes(uint64_t digest, const void *bytes, size_t size)
{
    const char *at = bytes, *end = at + size;
    uint64_t word;
    for (; end - at >= (ptrdiff_t)sizeof word; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        digest = mix(digest, word);
    }
    word = 0;
    memcpy(&word, at, (size_t)(end - at));
    return mix(mix(digest, word), size + 1);
}

uint64_t br_digest_text(uint64_t digest, const char *text)
{
    return br_digest_bytes(digest, text, strlen(text));
}
