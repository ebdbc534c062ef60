/* A whole file in memory, without its gzip. Reading or writing a zip archive takes seeking,
 * which neither gzip nor a pipe allows. */
#ifndef BR_IO_FILE_IMAGE_H
#define BR_IO_FILE_IMAGE_H

#include "private.h"

#include <glib.h>

/* Zero is empty. */
typedef struct br_file_image {
    uint8_t *bytes;
    int64_t size, capacity;
} br_file_image;

/* Refuses a file that is not a zip archive, or that unpacks to more than `max_bytes`. Messages do
 * not repeat the path. Free the image even after a failure. */
bitroof_status br_load_zip_image(const char *path, int64_t max_bytes, br_file_image *image,
                                 br_error *error);

/* Whole or not at all, and with gzip if the name ends in .gz. */
bitroof_status br_save_image(const char *path, const br_file_image *image, br_error *error);

/* Grows the image as needed. False if it does not fit in memory. */
bool br_write_to_image(br_file_image *image, int64_t position, const void *from, int64_t bytes);

/* Gives back the memory of the huge pages inside a part of an image, which then read as zeros.
 * Returns the `start` for the next call. */
const uint8_t *br_forget_image_part(const uint8_t *start, const uint8_t *end);

void br_free_image(br_file_image *image);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(br_file_image, br_free_image)

#endif
