#include "checkpoint/coding.h"

#include "io/json.h"

#define VERSION_KEY "bitroof.format_version"
#define RECORDS_KEY "bitroof.tensors"
#define VERSION "1"
enum { NEXT_VERSION = 2 };

/* compressed-tensors' weight_global_scale divides. NVFP4's tensor scale multiplies, as the
 * weight_scale_2 of NVIDIA's checkpoints does. */
const char *const br_part_suffixes[BR_PART_COUNT] = {"", "_scale", "_scale_2"};

int br_count_parts(const br_scheme *scheme)
{
    return 1 + (scheme->scale_format != 0) + scheme->has_tensor_scale;
}

br_tensor br_describe_part(const br_coding *coding, br_part part)
{
    const br_scheme *scheme = &coding->scheme;
    const br_scheme_layout layout = br_lay_out_scheme(scheme, coding->rows, coding->cols);
    if (part == BR_CODES)
        return (br_tensor){
            .dtype = br_dtype_of(scheme->format),
            .rank = 2,
            .shape = {coding->rows, scheme->scale_format ? coding->cols : layout.row_bytes},
            .bytes = layout.data_bytes};
    if (part == BR_TENSOR_SCALE || scheme->block_rows == BITROOF_WHOLE_AXIS)
        return (br_tensor){
            .dtype = br_dtype_of(BITROOF_FP32), .rank = 1, .shape = {1}, .bytes = sizeof(float)};
    return (br_tensor){.dtype = br_dtype_of(scheme->scale_format),
                       .rank = 2,
                       .shape = {layout.scale_rows, layout.scale_cols},
                       .bytes = layout.scale_bytes};
}

static const br_scheme *scheme_named(const char *name)
{
    for (int i = 0; i < BR_SCHEME_COUNT; i++)
        if (strcmp(br_schemes[i].name, name) == 0)
            return &br_schemes[i];
    return NULL;
}

static json_t *record_of(const br_coding *coding)
{
    const br_scheme *scheme = &coding->scheme;
    const unsigned takes = scheme->options;
    const br_option_names chosen = br_name_options(scheme);
    return json_pack("{ss s[II] ss ss* ss* ss* so* so*}", "format", scheme->name, "shape",
                     (json_int_t)coding->rows, (json_int_t)coding->cols, "dtype",
                     br_format_of(coding->dtype)->name, "fp8", chosen.fp8, "block", chosen.block,
                     "mx_scale", chosen.mx_scale, "tensor_scale",
                     takes & BR_OPTION_TENSOR_SCALE ? json_boolean(scheme->has_tensor_scale) : NULL,
                     "swizzle", takes & BR_OPTION_SWIZZLE ? json_boolean(scheme->swizzled) : NULL);
}

static const char *text_of(const json_t *record, const char *key)
{
    const char *text = json_string_value(json_object_get(record, key));
    return text ? text : "";
}

/* The readers leave a default where the record has no valid value. */
static void read_format(const json_t *record, const char *key, br_family family,
                        bitroof_format *format)
{
    for (bitroof_format id = BITROOF_FP32; br_format_of(id); id++)
        if (br_format_of(id)->family == family &&
            strcmp(br_format_of(id)->name, text_of(record, key)) == 0)
            *format = id;
}

static void read_options(const json_t *record, br_scheme *scheme)
{
    const unsigned takes = scheme->options;
    if (takes & BR_OPTION_FP8)
        read_format(record, "fp8", BR_FAMILY_FP8, &scheme->format);
    if (takes & BR_OPTION_BLOCK && strcmp(text_of(record, "block"), br_block_names[1]) == 0)
        scheme->block_rows = 1;
    if (strcmp(text_of(record, "mx_scale"), br_mx_scale_names[BITROOF_MX_RCEIL]) == 0)
        scheme->mx_scale = BITROOF_MX_RCEIL;
    scheme->has_tensor_scale &= json_is_true(json_object_get(record, "tensor_scale"));
    scheme->swizzled =
        takes & BR_OPTION_SWIZZLE && json_is_true(json_object_get(record, "swizzle"));
}

static void read_extent(const json_t *record, size_t axis, int64_t *extent)
{
    const int64_t value =
        json_integer_value(json_array_get(json_object_get(record, "shape"), axis));
    if (value > 0 && value < INT64_MAX / 64)
        *extent = value;
}

/* A record is valid if it has every member that writing its coding would give. */
bitroof_status br_parse_record(const json_t *record, br_coding *coding, br_error *error)
{
    const br_scheme *scheme = scheme_named(text_of(record, "format"));
    if (!scheme)
        return br_invalid(error, "its record has the format '%.40s', which bitroof %s lacks",
                          text_of(record, "format"), BITROOF_VERSION);
    *coding = (br_coding){*scheme, 1, 1, BITROOF_FP32};
    read_options(record, &coding->scheme);
    read_format(record, "dtype", BR_FAMILY_WIDE, &coding->dtype);
    read_extent(record, 0, &coding->rows);
    read_extent(record, 1, &coding->cols);
    coding->cols = br_round_up(coding->cols, br_scheme_width_multiple(scheme));
    json_auto_t *expected = record_of(coding);
    const char *key, *invalid = NULL;
    json_t *value;
    json_object_foreach (expected, key, value)
        if (!json_equal(value, json_object_get(record, key)))
            invalid = key;
    return invalid ? br_invalid(error, "its record in the metadata has no valid '%s'", invalid)
                   : BITROOF_OK;
}

bitroof_status br_load_records(const json_t *metadata, json_t **records, br_error *error)
{
    *records = NULL;
    if (!json_object_get(metadata, VERSION_KEY) && !json_object_get(metadata, RECORDS_KEY))
        return BITROOF_OK;
    const char *version = text_of(metadata, VERSION_KEY);
    if (strcmp(version, VERSION) != 0) {
        if (!g_ascii_string_to_unsigned(version, 10, NEXT_VERSION, UINT64_MAX, NULL, NULL))
            return br_invalid(error, "the metadata has no valid " VERSION_KEY);
        return br_invalid(error,
                          "has format version %.20s, and bitroof %s reads version " VERSION
                          "; use a newer bitroof",
                          version, BITROOF_VERSION);
    }
    *records = json_loads(text_of(metadata, RECORDS_KEY), JSON_REJECT_DUPLICATES, NULL);
    return json_is_object(*records)
               ? BITROOF_OK
               : br_invalid(error, "the metadata's " RECORDS_KEY " is not a JSON object");
}

void br_append_record(GString *members, const char *name, const br_coding *coding)
{
    json_auto_t *member = json_pack("{so}", name, record_of(coding));
    g_string_append(members, members->len ? "," : "");
    br_append_json(members, member, JSON_COMPACT | JSON_EMBED);
}

void br_store_records(json_t *metadata, const char *members)
{
    json_object_del(metadata, VERSION_KEY);
    json_object_del(metadata, RECORDS_KEY);
    if (!members)
        return;
    json_object_set_new(metadata, VERSION_KEY, json_string(VERSION));
    json_object_set_new(metadata, RECORDS_KEY, json_pack("s++", "{", members, "}"));
}
