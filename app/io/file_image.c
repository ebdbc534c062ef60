#include "io/file_image.h"

#include "io/claims.h"
#include "io/file_kind.h"
#include "io/folder.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#define STEP_BYTES (2 * BR_MIB) /* a huge page */

enum { GZIP_BUFFER_BYTES = 1 << 17 };

/* A mapping grows without a copy, and can give back pages from its middle. */
static bool reserve(br_file_image *image, int64_t bytes)
{
    if (bytes <= image->capacity)
        return true;
    const int64_t capacity = br_round_up(bytes + bytes / 8, STEP_BYTES);
    void *memory = image->bytes ? mremap(image->bytes, (size_t)image->capacity, (size_t)capacity,
                                         MREMAP_MAYMOVE)
                                : mmap(NULL, (size_t)capacity, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    if (capacity > 8 * STEP_BYTES)
        madvise(memory, (size_t)capacity, MADV_HUGEPAGE); /* only advice: small pages work too */
    image->bytes = memory;
    image->capacity = capacity;
    return true;
}

bool br_write_to_image(br_file_image *image, int64_t position, const void *from, int64_t bytes)
{
    if (!reserve(image, position + bytes))
        return false;
    memcpy(image->bytes + position, from, (size_t)bytes);
    image->size = br_max(image->size, position + bytes);
    return true;
}

const uint8_t *br_forget_image_part(const uint8_t *start, const uint8_t *end)
{
    const int64_t before = (int64_t)(-(uintptr_t)start % STEP_BYTES);
    const int64_t bytes = (end - start - before) / STEP_BYTES * STEP_BYTES;
    if (bytes <= 0)
        return start;
    madvise((void *)(start + before), (size_t)bytes, MADV_DONTNEED);
    return start + before + bytes;
}

void br_free_image(br_file_image *image)
{
    if (image->bytes)
        munmap(image->bytes, (size_t)image->capacity);
    *image = (br_file_image){0};
}

static bitroof_status check_gzip(gzFile file, br_error *error)
{
    int code;
    gzerror(file, &code);
    switch (code) {
    case Z_OK: return BITROOF_OK;
    case Z_ERRNO: return br_invalid(error, "%s", strerror(errno));
    case Z_BUF_ERROR:
        return br_invalid(error, "is truncated: its gzip stream ends early, at byte %" PRId64,
                          (int64_t)gzoffset(file));
    default:
        return br_invalid(error, "its gzip stream is damaged at or before byte %" PRId64,
                          (int64_t)gzoffset(file));
    }
}

static bitroof_status check_signature(const br_file_image *image, br_error *error)
{
    if (image->size >= 2 && memcmp(image->bytes, "PK", 2) == 0)
        return BITROOF_OK;
    const char *kind = br_describe_foreign_trace(image->bytes, (size_t)image->size);
    if (!kind)
        kind = image->size ? "not a file from torch.save, which is a zip archive" : "empty";
    return br_invalid(error, "is %s", kind);
}

/* zlib passes a file without gzip through. */
static bitroof_status unpack(gzFile file, int64_t max_bytes, br_file_image *image, br_error *error)
{
    gzbuffer(file, GZIP_BUFFER_BYTES);
    do {
        if (image->size > max_bytes || !reserve(image, image->size + STEP_BYTES))
            return br_fail(error, BITROOF_OUT_OF_MEMORY,
                           "does not fit in memory: it unpacks to more than %" PRId64 " MiB",
                           image->size / BR_MIB);
        image->size += br_max(gzread(file, image->bytes + image->size, STEP_BYTES), 0);
        BR_TRY(check_gzip(file, error));
        BR_TRY(check_signature(image, error));
    } while (!gzeof(file));
    br_inputs_digest = br_digest_bytes(br_inputs_digest, image->bytes, (size_t)image->size);
    return BITROOF_OK;
}

bitroof_status br_load_zip_image(const char *path, int64_t max_bytes, br_file_image *image,
                                 br_error *error)
{
    *image = (br_file_image){0};
    BR_TRY(br_check_input(path, error));
    gzFile file = gzopen(path, "rbe");
    if (!file)
        return br_invalid(error, "%s", strerror(errno));
    const bitroof_status status = unpack(file, max_bytes, image, error);
    gzclose(file);
    return status;
}

/* The fastest level: random indices gain little from the others. */
static bool write_gzip(FILE *stream, const br_file_image *image)
{
    gzFile file = gzdopen(dup(fileno(stream)), "wb1");
    if (!file)
        return false;
    gzbuffer(file, GZIP_BUFFER_BYTES);
    const bool written = gzfwrite(image->bytes, (size_t)image->size, 1, file) == 1;
    return gzclose(file) == Z_OK && written;
}

bitroof_status br_save_image(const char *path, const br_file_image *image, br_error *error)
{
    g_auto(br_output_file) file = {0};
    BR_TRY(br_open_output(&file, path, error));
    if (g_str_has_suffix(path, ".gz")
            ? write_gzip(file.stream, image)
            : fwrite(image->bytes, (size_t)image->size, 1, file.stream) == 1)
        return br_commit_output(&file, error);
    return br_cannot_write(path, errno, BITROOF_SYSTEM_ERROR, error);
}
