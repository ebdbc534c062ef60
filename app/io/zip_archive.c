#include "io/zip_archive.h"

#include "io/folder.h"

#include <errno.h>
#include <inttypes.h>
#include <minizip/unzip.h>
#include <string.h>

/* Places in a directory entry and in a local header, from PKWARE's APPNOTE. */
enum { ENTRY_PACKED_SIZE = 20, ENTRY_SIZE = 24, ENTRY_HEADER = 42, ENTRY_BYTES = 46 };
enum { HEADER_NAME_BYTES = 26, HEADER_EXTRA_BYTES = 28, HEADER_BYTES = 30 };
enum { HEADER_SIGNATURE = 0x04034B50, ZIP64_FIELD = 1, FIELD_HEADER_BYTES = 4 };

bitroof_status br_open_zip(const char *path, int64_t max_bytes, br_zip_archive *archive,
                           br_error *error)
{
    *archive = (br_zip_archive){0};
    BR_TRY(br_load_zip_image(path, max_bytes, &archive->image, error));
    zlib_filefunc64_def functions = br_image_functions();
    errno = 0;
    archive->directory = unzOpen2_64(&archive->image, &functions);
    if (!archive->directory && errno == ENOMEM)
        return br_no_memory(error);
    if (!archive->directory)
        return br_invalid(error,
                          "is truncated or damaged: the zip archive ends at byte %" PRId64
                          " without a valid directory",
                          archive->image.size);
    return BITROOF_OK;
}

void br_close_zip(br_zip_archive *archive)
{
    if (archive->directory)
        unzClose(archive->directory);
    archive->directory = NULL;
    br_free_image(&archive->image);
}

/* A little-endian number, or INT64_MAX where it or its place is out of range. */
static int64_t number_at(const br_file_image *image, int64_t place, int bytes)
{
    uint64_t value = 0;
    if (place < 0 || place > image->size - bytes)
        return INT64_MAX;
    memcpy(&value, image->bytes + place, (size_t)bytes);
    return value > INT64_MAX ? INT64_MAX : (int64_t)value;
}

static int64_t find_zip64_values(const br_file_image *image, int64_t field, int64_t end)
{
    while (field < end && number_at(image, field, 2) != ZIP64_FIELD)
        field = br_size_sum(field + FIELD_HEADER_BYTES, number_at(image, field + 2, 2));
    return field < end ? field + FIELD_HEADER_BYTES : image->size;
}

/* minizip 1.1, which Debian 12 has, overlooks an entry's zip64 field on 64-bit systems, and so
 * cannot open a member past 4 GiB. That field holds, in order, each number that was too large. */
static bool locate_member(const br_zip_archive *archive, const unz_file_info64 *info,
                          br_zip_member *member)
{
    enum { SIZE, PACKED_SIZE, HEADER };
    const br_file_image *image = &archive->image;
    const int64_t entry = (int64_t)unzGetOffset64(archive->directory);
    if (entry < 0 || entry > image->size)
        return false;
    const int64_t extra = entry + ENTRY_BYTES + (int64_t)info->size_filename;
    int64_t wide = find_zip64_values(image, extra, extra + (int64_t)info->size_file_extra);
    int64_t numbers[] = {ENTRY_SIZE, ENTRY_PACKED_SIZE, ENTRY_HEADER};
    for (int i = 0; i < BR_COUNT(numbers); i++) {
        numbers[i] = number_at(image, entry + numbers[i], 4);
        if (numbers[i] == UINT32_MAX) {
            numbers[i] = number_at(image, wide, 8);
            wide += 8;
        }
    }
    const int64_t header = numbers[HEADER];
    if (header > image->size - HEADER_BYTES || number_at(image, header, 4) != HEADER_SIGNATURE)
        return false;
    const int64_t start = header + HEADER_BYTES + number_at(image, header + HEADER_NAME_BYTES, 2) +
                          number_at(image, header + HEADER_EXTRA_BYTES, 2);
    if (numbers[SIZE] != numbers[PACKED_SIZE] || numbers[SIZE] > image->size - start)
        return false;
    member->bytes = image->bytes + start;
    member->size = numbers[SIZE];
    return true;
}

/* torch.serialization.set_crc32_options(False) leaves zeros for checksums. */
static bitroof_status take_member(const br_zip_archive *archive, const unz_file_info64 *info,
                                  br_zip_member *member, br_error *error)
{
    const bool is_encrypted = info->flag & 1;
    if (is_encrypted || info->compression_method != 0)
        return br_invalid(error,
                          "%.200s is compressed or encrypted, which torch.save never does; load "
                          "the file and save it again",
                          member->name);
    if (!locate_member(archive, info, member))
        return br_invalid(error,
                          "the zip archive is damaged: %.200s is not where its directory says",
                          member->name);
    if (info->crc != 0 && info->crc != crc32_z(0, member->bytes, (size_t)member->size))
        return br_invalid(error, "the zip archive is damaged: %.200s fails its checksum",
                          member->name);
    return BITROOF_OK;
}

bitroof_status br_find_member(br_zip_archive *archive, const char *name, br_zip_member *member,
                              br_error *error)
{
    char ending[BR_MEMBER_NAME_BYTES];
    snprintf(ending, sizeof ending, "/%s", name);
    *member = (br_zip_member){0};
    unz_file_info64 info;
    int code = unzGoToFirstFile(archive->directory);
    for (; code == UNZ_OK; code = unzGoToNextFile(archive->directory))
        if (unzGetCurrentFileInfo64(archive->directory, &info, member->name,
                                    sizeof member->name - 1, NULL, 0, NULL, 0) == UNZ_OK &&
            br_ends_with(member->name, ending))
            return take_member(archive, &info, member, error);
    return BITROOF_OK;
}
