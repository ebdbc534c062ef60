#include "io/pt_file.h"

#include "io/zip_archive.h"

#include <inttypes.h>
#include <math.h>

bitroof_status br_open_pt(const char *path, int64_t max_bytes, br_pt_file *file, br_error *error)
{
    *file = (br_pt_file){0};
    br_zip_member pickle, order;
    BR_TRY(br_load_zip_image(path, max_bytes, &file->archive, error));
    BR_TRY(br_find_member(&file->archive, "data.pkl", &pickle, error));
    BR_TRY(br_find_member(&file->archive, "byteorder", &order, error));
    if (order.size > 0 && order.bytes[0] == 'b')
        return br_invalid(error, "is big-endian; load it and save it again on this machine");
    if (!pickle.bytes)
        return br_invalid(
            error, "the zip archive has no data.pkl, so it is damaged or not from torch.save");
    return br_parse_pickle(pickle.bytes, pickle.size, br_is_pt_name, &file->pickle, error);
}

void br_close_pt(br_pt_file *file)
{
    br_free_pickle(&file->pickle);
    br_free_image(&file->archive);
}

/* Whether row-major order never steps back in the storage, as it does in a transpose. */
static bool only_advances(const br_pt_tensor *tensor)
{
    int64_t reach = 0;
    for (int i = tensor->rank - 1; i >= 0 && tensor->count; i--) {
        if (tensor->shape[i] > 1 && tensor->strides[i] < reach)
            return false;
        reach += (tensor->shape[i] - 1) * tensor->strides[i];
    }
    return true;
}

bitroof_status br_start_reading(br_pt_file *file, const br_pt_tensor *tensor, bool is_last_use,
                                br_pt_reader *reader, br_error *error)
{
    g_autofree char *name = g_strconcat("data/", tensor->storage, NULL);
    br_zip_member member;
    BR_TRY(br_find_member(&file->archive, name, &member, error));
    if (!member.bytes)
        return br_invalid(error, "the zip archive is damaged: %s is missing", name);
    const int64_t stated = tensor->storage_count * br_pt_types[tensor->type].bytes;
    if (member.size != stated)
        return br_invalid(error, "%s has %" PRId64 " bytes, but the pickle states %" PRId64, name,
                          member.size, stated);
    *reader = (br_pt_reader){.tensor = tensor,
                             .storage = member.bytes,
                             .kept = is_last_use && only_advances(tensor) ? member.bytes : NULL};
    return BITROOF_OK;
}

static const uint8_t *next_element(const br_pt_reader *reader)
{
    const br_pt_tensor *tensor = reader->tensor;
    int64_t place = tensor->offset, rest = reader->next;
    for (int i = tensor->rank - 1; i >= 0; rest /= tensor->shape[i--])
        place += rest % tensor->shape[i] * tensor->strides[i];
    return reader->storage + place * br_pt_types[tensor->type].bytes;
}

/* Only torch.save itself aligns its storages. */
typedef union __attribute__((packed, may_alias)) element {
    int64_t int64;
    int32_t int32;
    int16_t int16;
    int8_t int8;
    uint8_t uint8;
    double float64;
    float float32;
} element;

static double real_of(const element *stored, br_pt_type type)
{
    return type == BR_PT_FLOAT32 ? stored->float32 : stored->float64;
}

/* False for a value that is not a whole number of 64 bits. */
static bool integer_of(const element *stored, br_pt_type type, int64_t *value)
{
    switch (type) {
    case BR_PT_INT64: *value = stored->int64; return true;
    case BR_PT_INT32: *value = stored->int32; return true;
    case BR_PT_INT16: *value = stored->int16; return true;
    case BR_PT_INT8: *value = (int64_t)stored->int8; return true;
    case BR_PT_UINT8: *value = stored->uint8; return true;
    default: break;
    }
    const double real = real_of(stored, type);
    *value = fabs(real) < 0x1p63 ? (int64_t)real : 0;
    return (double)*value == real;
}

/* It goes in runs along the last axis. */
bitroof_status br_read_integers(br_pt_reader *reader, int64_t count, int64_t *values,
                                br_error *error)
{
    const br_pt_tensor *tensor = reader->tensor;
    const br_pt_type type = tensor->type;
    const int64_t width = tensor->rank ? tensor->shape[tensor->rank - 1] : 1;
    const int64_t stride_bytes =
        tensor->rank ? tensor->strides[tensor->rank - 1] * br_pt_types[type].bytes : 0;
    while (count > 0) {
        const uint8_t *first = next_element(reader);
        if (reader->kept)
            reader->kept = br_forget_image_part(reader->kept, first);
        const int64_t run = br_min(count, width - reader->next % width);
        for (int64_t i = 0; i < run; i++) {
            const element *stored = (const element *)(first + i * stride_bytes);
            if (!integer_of(stored, type, &values[i]))
                return br_invalid(error, "position %" PRId64 " holds %.15g, not a whole number",
                                  reader->next + i, real_of(stored, type));
        }
        reader->next += run;
        values += run;
        count -= run;
    }
    return BITROOF_OK;
}
