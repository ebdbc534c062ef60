#include "io/claims.h"

#include <glib.h>
#include <sys/stat.h>

static GHashTable *claims; /* the flag that writes each place */

uint64_t br_inputs_digest;

/* Text that is the same for every path to one file. A file that does not exist yet is known by its
 * folder and its name. NULL for a pipe or a device, where nothing is replaced. */
static char *place_of(const char *path)
{
    struct stat info;
    g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(path);
    const bool exists = stat(path, &info) == 0;
    if (exists ? !S_ISREG(info.st_mode) : stat(folder, &info) != 0)
        return NULL;
    return g_strdup_printf("%ju %ju %s", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino,
                           exists ? "" : name);
}

static const char *flag_that_claims(const char *place)
{
    return claims && place ? g_hash_table_lookup(claims, place) : NULL;
}

bitroof_status br_claim_path(const char *flag, const char *path, br_error *error)
{
    g_autofree char *place = place_of(path);
    const char *other = flag_that_claims(place);
    if (other && strcmp(other, flag) != 0)
        return br_invalid(error, "--%s writes %s too; choose another name", other, path);
    if (!claims)
        claims = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (place)
        g_hash_table_insert(claims, g_steal_pointer(&place), (void *)flag);
    return BITROOF_OK;
}

bitroof_status br_check_input(const char *path, br_error *error)
{
    g_autofree char *place = g_file_test(path, G_FILE_TEST_EXISTS) ? place_of(path) : NULL;
    const char *flag = flag_that_claims(place);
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
