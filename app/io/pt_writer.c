#include "io/pt_writer.h"

#include "io/file_image.h"
#include "io/memory_stream.h"

#include <minizip/zip.h>
#include <stdlib.h>
#include <string.h>

/* The operations of protocol 2, by their names in Python's pickletools. */
#define PROTO_2 "\x80\x02"
#define GLOBAL(module, name) "c" module "\n" name "\n"
#define MARK "("
#define TUPLE "t"
#define EMPTY_TUPLE ")"
#define REDUCE "R"
#define BINPERSID "Q"
#define BINUNICODE "X"
#define LONG1 "\x8A"
#define NEWFALSE "\x89"
#define STOP "."

static void put_little_endian(FILE *pickle, int64_t value, int bytes)
{
    for (int i = 0; i < bytes; i++)
        fputc((uint8_t)(value >> 8 * i), pickle);
}

static void put_integer(FILE *pickle, int64_t value)
{
    fprintf(pickle, LONG1 "%c", (int)sizeof value);
    put_little_endian(pickle, value, sizeof value);
}

static void put_text(FILE *pickle, const char *text)
{
    fputs(BINUNICODE, pickle);
    put_little_endian(pickle, (int64_t)strlen(text), 4);
    fputs(text, pickle);
}

/* A vector has only the last axis. */
static void put_axes(FILE *pickle, const br_pt_array *array, int64_t first, int64_t last)
{
    fputs(MARK, pickle);
    if (array->rows)
        put_integer(pickle, first);
    put_integer(pickle, last);
    fputs(TUPLE, pickle);
}

static void put_tensor(FILE *pickle, const br_pt_array *array, int number)
{
    const int64_t cols = array->rows ? array->count / array->rows : array->count;
    char key[16];
    snprintf(key, sizeof key, "%d", number);
    fputs(GLOBAL("torch._utils", BR_REBUILD_TENSOR) MARK MARK, pickle);
    put_text(pickle, "storage");
    fprintf(pickle, GLOBAL("torch", "%s"), br_pt_types[array->type].storage);
    put_text(pickle, key);
    put_text(pickle, "cpu");
    put_integer(pickle, array->count);
    fputs(TUPLE BINPERSID, pickle);
    put_integer(pickle, 0);
    put_axes(pickle, array, array->rows, cols);
    put_axes(pickle, array, cols, 1);
    fputs(NEWFALSE GLOBAL("collections", "OrderedDict") EMPTY_TUPLE REDUCE TUPLE REDUCE, pickle);
}

/* PyTorch can map a file only if its storages are aligned, so an extra field pads the header. */
static bool add_member(zipFile zip, const br_file_image *image, const char *name, const void *data,
                       int64_t size)
{
    enum { ALIGNMENT = 64, HEADER_BYTES = 30, ZIP64_BYTES = 20, FIELD_HEADER_BYTES = 4 };
    const bool is_large = size >= UINT32_MAX;
    const int64_t unpadded = image->position + HEADER_BYTES + (int64_t)strlen(name) +
                             (is_large ? ZIP64_BYTES : 0) + FIELD_HEADER_BYTES;
    const uint8_t padding = (uint8_t)(br_round_up(unpadded, ALIGNMENT) - unpadded);
    const uint8_t field[FIELD_HEADER_BYTES + ALIGNMENT] = {'F', 'B', padding};
    const zip_fileinfo dated = {.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
    bool added = zipOpenNewFileInZip64(zip, name, &dated, field, FIELD_HEADER_BYTES + padding, NULL,
                                       0, NULL, 0, 0, is_large) == ZIP_OK;
    for (int64_t done = 0; added && done < size; done += BR_GIB)
        added = zipWriteInFileInZip(zip, (const uint8_t *)data + done,
                                    (unsigned)br_min(size - done, BR_GIB)) == ZIP_OK;
    return added && zipCloseFileInZip(zip) == ZIP_OK;
}

static bool add_pickle(zipFile zip, const br_file_image *image, const br_pt_array *arrays,
                       int count)
{
    char *bytes = NULL;
    size_t size = 0;
    FILE *pickle = br_open_memory_stream(&bytes, &size);
    if (!pickle)
        return false;
    fputs(count > 1 ? PROTO_2 MARK : PROTO_2, pickle);
    for (int i = 0; i < count; i++)
        put_tensor(pickle, &arrays[i], i);
    fputs(count > 1 ? TUPLE STOP : STOP, pickle);
    const bool added =
        fclose(pickle) == 0 && add_member(zip, image, "archive/data.pkl", bytes, (int64_t)size);
    free(bytes);
    return added;
}

static bool make_archive(br_file_image *image, const br_pt_array *arrays, int count)
{
    zlib_filefunc64_def functions = br_image_functions();
    zipFile zip = zipOpen2_64(image, APPEND_STATUS_CREATE, NULL, &functions);
    if (!zip)
        return false;
    bool made = add_pickle(zip, image, arrays, count) &&
                add_member(zip, image, "archive/byteorder", "little", strlen("little")) &&
                add_member(zip, image, "archive/version", "3\n", strlen("3\n"));
    for (int i = 0; made && i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "archive/data/%d", i);
        made = add_member(zip, image, name, arrays[i].data,
                          arrays[i].count * br_pt_types[arrays[i].type].bytes);
    }
    return zipClose(zip, NULL) == ZIP_OK && made;
}

bitroof_status br_write_pt(const char *path, const br_pt_array *arrays, int count, br_error *error)
{
    br_file_image image = {0};
    const bitroof_status status = make_archive(&image, arrays, count)
                                      ? br_save_image(path, &image, error)
                                      : br_no_memory(error);
    br_free_image(&image);
    return status;
}
