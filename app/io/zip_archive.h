/* The stored members of a zip archive, where they lie in its image. Messages do not repeat the
 * path. */
#ifndef BR_IO_ZIP_ARCHIVE_H
#define BR_IO_ZIP_ARCHIVE_H

#include "io/file_image.h"

enum { BR_MEMBER_NAME_BYTES = 1024 };

typedef struct br_zip_archive {
    br_file_image image;
    void *directory; /* minizip's, which points to the image, so do not move the archive */
} br_zip_archive;

typedef struct br_zip_member {
    char name[BR_MEMBER_NAME_BYTES];
    const uint8_t *bytes; /* NULL for a member that is absent */
    int64_t size;
} br_zip_member;

/* As br_load_zip_image. Close it even after a failure. Closing a zeroed one does nothing. */
bitroof_status br_open_zip(const char *path, int64_t max_bytes, br_zip_archive *archive,
                           br_error *error);
void br_close_zip(br_zip_archive *archive);

/* Finds the member with this name inside a folder of any name, and checks its checksum. */
bitroof_status br_find_member(br_zip_archive *archive, const char *name, br_zip_member *member,
                              br_error *error);

#endif
