/* Writes integer tensors as torch.save does. */
#include "io/pt_file.h"
#include "io/zip_archive.h"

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

static void put_little_endian(GString *pickle, int64_t value, int bytes)
{
    for (int i = 0; i < bytes; i++)
        g_string_append_c(pickle, (char)(value >> 8 * i));
}

static void put_integer(GString *pickle, int64_t value)
{
    g_string_append_printf(pickle, LONG1 "%c", (int)sizeof value);
    put_little_endian(pickle, value, sizeof value);
}

static void put_text(GString *pickle, const char *text)
{
    g_string_append(pickle, BINUNICODE);
    put_little_endian(pickle, (int64_t)strlen(text), 4);
    g_string_append(pickle, text);
}

/* A vector has only the last axis. */
static void put_axes(GString *pickle, const br_pt_array *array, int64_t first, int64_t last)
{
    g_string_append(pickle, MARK);
    if (array->rows)
        put_integer(pickle, first);
    put_integer(pickle, last);
    g_string_append(pickle, TUPLE);
}

static void put_tensor(GString *pickle, const br_pt_array *array, const char *storage_key)
{
    const int64_t cols = array->rows ? array->count / array->rows : array->count;
    g_string_append(pickle, GLOBAL("torch._utils", BR_REBUILD_TENSOR) MARK MARK);
    put_text(pickle, "storage");
    g_string_append_printf(pickle, GLOBAL("torch", "%s"), br_pt_types[array->type].storage);
    put_text(pickle, storage_key);
    put_text(pickle, "cpu");
    put_integer(pickle, array->count);
    g_string_append(pickle, TUPLE BINPERSID);
    put_integer(pickle, 0);
    put_axes(pickle, array, array->rows, cols);
    put_axes(pickle, array, cols, 1);
    g_string_append(pickle,
                    NEWFALSE GLOBAL("collections", "OrderedDict") EMPTY_TUPLE REDUCE TUPLE REDUCE);
}

static br_zip_member text_member(const char *name, const char *text, size_t size)
{
    return (br_zip_member){name, (const uint8_t *)text, (int64_t)size};
}

bitroof_status br_write_pt(const char *path, const br_pt_array *arrays, int count, br_error *error)
{
    enum { PICKLE, ENDIANNESS, VERSION, STORAGES };
    g_autofree br_zip_member *members = g_new(br_zip_member, STORAGES + count);
    g_auto(GStrv) names = g_new0(char *, count + 1);
    g_autoptr(GString) pickle = g_string_new(count > 1 ? PROTO_2 MARK : PROTO_2);
    for (int i = 0; i < count; i++) {
        names[i] = g_strdup_printf("archive/data/%d", i);
        members[STORAGES + i] = (br_zip_member){
            names[i], arrays[i].data, arrays[i].count * br_pt_types[arrays[i].type].bytes};
        put_tensor(pickle, &arrays[i], strrchr(names[i], '/') + 1);
    }
    g_string_append(pickle, count > 1 ? TUPLE STOP : STOP);
    members[PICKLE] = text_member("archive/data.pkl", pickle->str, pickle->len);
    members[ENDIANNESS] = text_member("archive/byteorder", "little", strlen("little"));
    members[VERSION] = text_member("archive/version", "3\n", strlen("3\n"));
    g_auto(br_file_image) image = {0};
    return br_make_zip(members, STORAGES + count, &image) ? br_save_image(path, &image, error)
                                                          : br_no_memory(error);
}
