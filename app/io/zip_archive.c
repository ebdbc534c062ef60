/* libarchive reads, because minizip 1.1 cannot find a member past 4 GiB. minizip writes, because
 * libarchive cannot align a member. */
#include "io/zip_archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <inttypes.h>
#include <locale.h>
#include <minizip/zip.h>

/* Both libraries count the bytes of one step in 32 bits. */
#define STEP_BYTES BR_GIB

typedef struct archive zip_reader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(zip_reader, archive_read_free)

/* libarchive drops a name that the locale cannot spell, and torch.save names its folder after the
 * file. */
static int next_member(zip_reader *zip, struct archive_entry **entry)
{
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(utf8);
    const int code = archive_read_next_header(zip, entry);
    uselocale(before);
    return code;
}

/* Reading a stored member copies nothing. torch.serialization.set_crc32_options(False) leaves
 * zeros for checksums, which libarchive tells from wrong ones only in its message. */
static bool passes_checksum(zip_reader *zip)
{
    const void *block;
    size_t size;
    la_int64_t offset;
    int code = ARCHIVE_OK;
    while (code == ARCHIVE_OK)
        code = archive_read_data_block(zip, &block, &size, &offset);
    const char *message = archive_error_string(zip);
    return code == ARCHIVE_EOF || (message && g_str_has_suffix(message, "should be 0x0"));
}

static bitroof_status take_member(zip_reader *zip, struct archive_entry *entry,
                                  const br_file_image *archive, br_zip_member *member,
                                  br_error *error)
{
    const char *name = archive_entry_pathname(entry);
    const int64_t start = archive_filter_bytes(zip, 0), size = archive_entry_size(entry);
    if (archive_entry_is_encrypted(entry) || !strstr(archive_format_name(zip), "uncompressed"))
        return br_invalid(error,
                          "%.200s is compressed or encrypted, which torch.save never does; load "
                          "the file and save it again",
                          name);
    if (size < 0 || size > archive->size - start)
        return br_invalid(
            error, "the zip archive is damaged: %.200s is not where its directory says", name);
    if (!passes_checksum(zip))
        return br_invalid(error, "the zip archive is damaged: %.200s fails its checksum", name);
    member->bytes = archive->bytes + start;
    member->size = size;
    return BITROOF_OK;
}

bitroof_status br_find_member(const br_file_image *archive, const char *name, br_zip_member *member,
                              br_error *error)
{
    *member = (br_zip_member){.name = name};
    g_autofree char *ending = g_strconcat("/", name, NULL);
    g_autoptr(zip_reader) zip = archive_read_new();
    archive_read_support_format_zip_seekable(zip);
    if (archive_read_open_memory2(zip, archive->bytes, (size_t)archive->size, STEP_BYTES) !=
        ARCHIVE_OK)
        return br_invalid(error,
                          "is truncated or damaged: the zip archive ends at byte %" PRId64
                          " without a valid directory",
                          archive->size);
    struct archive_entry *entry;
    for (int code; (code = next_member(zip, &entry)) != ARCHIVE_EOF;) {
        if (code != ARCHIVE_OK && code != ARCHIVE_WARN)
            return br_invalid(error,
                              "the zip archive is damaged: one of the members up to %s is not "
                              "where its directory says",
                              name);
        const char *path = archive_entry_pathname(entry);
        if (path && g_str_has_suffix(path, ending))
            return take_member(zip, entry, archive, member, error);
    }
    return BITROOF_OK;
}

/* minizip goes back to fill in each member's header, so it writes to an image through these. */
typedef struct cursor {
    br_file_image *image;
    int64_t position;
} cursor;

static void *open_cursor(void *self, const void *path, int mode)
{
    (void)path, (void)mode;
    return self;
}

static uLong write_at_cursor(void *self, void *stream, const void *from, uLong size)
{
    (void)stream;
    cursor *at = self;
    if (!br_write_to_image(at->image, at->position, from, (int64_t)size))
        return 0;
    at->position += (int64_t)size;
    return size;
}

static ZPOS64_T tell_cursor(void *self, void *stream)
{
    (void)stream;
    return (ZPOS64_T)((cursor *)self)->position;
}

static long seek_cursor(void *self, void *stream, ZPOS64_T offset, int origin)
{
    (void)stream;
    cursor *at = self;
    const int64_t base = origin == ZLIB_FILEFUNC_SEEK_END   ? at->image->size
                         : origin == ZLIB_FILEFUNC_SEEK_CUR ? at->position
                                                            : 0;
    at->position = base + (int64_t)offset;
    return 0;
}

static int succeed(void *self, void *stream)
{
    (void)self, (void)stream;
    return 0;
}

/* PyTorch can map a file only if its storages are aligned, so an extra field pads the header. */
static bool add_member(zipFile zip, int64_t position, const br_zip_member *member)
{
    enum { ALIGNMENT = 64, HEADER_BYTES = 30, ZIP64_BYTES = 20, FIELD_HEADER_BYTES = 4 };
    const bool is_large = member->size >= UINT32_MAX;
    const int64_t unpadded = position + HEADER_BYTES + (int64_t)strlen(member->name) +
                             (is_large ? ZIP64_BYTES : 0) + FIELD_HEADER_BYTES;
    const uint8_t padding = (uint8_t)(br_round_up(unpadded, ALIGNMENT) - unpadded);
    const uint8_t field[FIELD_HEADER_BYTES + ALIGNMENT] = {'F', 'B', padding};
    const zip_fileinfo dated = {.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
    bool added =
        zipOpenNewFileInZip64(zip, member->name, &dated, field, FIELD_HEADER_BYTES + padding, NULL,
                              0, NULL, 0, 0, is_large) == ZIP_OK;
    for (int64_t done = 0; added && done < member->size; done += STEP_BYTES)
        added = zipWriteInFileInZip(zip, member->bytes + done,
                                    (unsigned)br_min(member->size - done, STEP_BYTES)) == ZIP_OK;
    return added && zipCloseFileInZip(zip) == ZIP_OK;
}

bool br_make_zip(const br_zip_member *members, int count, br_file_image *archive)
{
    cursor at = {archive, 0};
    zlib_filefunc64_def functions = {.zopen64_file = open_cursor,
                                     .zwrite_file = write_at_cursor,
                                     .ztell64_file = tell_cursor,
                                     .zseek64_file = seek_cursor,
                                     .zclose_file = succeed,
                                     .zerror_file = succeed,
                                     .opaque = &at};
    zipFile zip = zipOpen2_64("", APPEND_STATUS_CREATE, NULL, &functions);
    bool made = zip;
    for (int i = 0; made && i < count; i++)
        made = add_member(zip, at.position, &members[i]);
    return zipClose(zip, NULL) == ZIP_OK && made;
}
