/* Zip archives whose members are stored without compression, as torch.save writes them. An archive
 * is a file image, and its members are used where they lie. Messages do not repeat the path. */
#ifndef BR_IO_ZIP_ARCHIVE_H
#define BR_IO_ZIP_ARCHIVE_H

#include "io/file_image.h"

typedef struct br_zip_member {
    const char *name;
    const uint8_t *bytes; /* NULL for a member that is absent */
    int64_t size;
} br_zip_member;

/* Finds the member with this name inside a folder of any name, and checks its checksum. */
bitroof_status br_find_member(const br_file_image *archive, const char *name, br_zip_member *member,
                              br_error *error);

/* Makes an archive in an empty image. False if it does not fit in memory. */
bool br_make_zip(const br_zip_member *members, int count, br_file_image *archive);

#endif
