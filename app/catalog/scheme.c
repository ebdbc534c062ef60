#include "catalog/scheme.h"

#include "core/text.h"

enum {
    FP8 = BR_OPTION_FP8,
    MX = BR_OPTION_MX_SCALE | BR_OPTION_SWIZZLE,
    WHOLE = BITROOF_WHOLE_AXIS
};

/* clang-format off */
const br_scheme br_schemes[BR_SCHEME_COUNT] = {
    {"fused8",         BITROOF_FUSED8, 0,              1,     WHOLE, .options = 0},
    {"fused4",         BITROOF_FUSED4, 0,              1,     WHOLE, .options = 0},
    {"fused2",         BITROOF_FUSED2, 0,              1,     WHOLE, .options = 0},
    {"fp8-tensorwise", BITROOF_E4M3FN, BITROOF_FP32,   WHOLE, WHOLE, .options = FP8},
    {"fp8-rowwise",    BITROOF_E4M3FN, BITROOF_FP32,   1,     WHOLE, .options = FP8},
    {"fp8-blockwise",  BITROOF_E4M3FN, BITROOF_FP32,   128,   128,   .options = FP8 | BR_OPTION_BLOCK},
    {"int8-rowwise",   BITROOF_INT8,   BITROOF_FP32,   1,     WHOLE, .options = 0},
    {"mxfp8",          BITROOF_E4M3FN, BITROOF_E8M0,   1,     32,    .options = FP8 | MX},
    {"mxfp4",          BITROOF_E2M1,   BITROOF_E8M0,   1,     32,    .options = MX},
    {"nvfp4",          BITROOF_E2M1,   BITROOF_E4M3FN, 1,     16,
     .options = BR_OPTION_TENSOR_SCALE | BR_OPTION_SWIZZLE, .has_tensor_scale = true},
};
/* clang-format on */

const char *const br_fp8_names[4] = {"e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz"};
const char *const br_block_names[2] = {"128x128", "1x128"};
const char *const br_mx_scale_names[2] = {"floor", "rceil"};

br_option_names br_name_options(const br_scheme *scheme)
{
    const unsigned takes = scheme->options;
    return (br_option_names){
        takes & BR_OPTION_FP8 ? br_format_of(scheme->format)->name : NULL,
        takes & BR_OPTION_BLOCK ? br_block_names[scheme->block_rows == 1] : NULL,
        takes & BR_OPTION_MX_SCALE ? br_mx_scale_names[scheme->mx_scale] : NULL};
}

static void add_to_label(br_scheme_label *label, const char *key, const char *value)
{
    if (value)
        br_append_text(label->text, sizeof label->text, "", "%s%s", key, value);
}

static br_scheme_label label_after(const char *name, const br_scheme *scheme)
{
    const br_option_names chosen = br_name_options(scheme);
    const bool lacks_tensor_scale =
        scheme->options & BR_OPTION_TENSOR_SCALE && !scheme->has_tensor_scale;
    br_scheme_label label = {""};
    add_to_label(&label, "", name);
    add_to_label(&label, " fp8=", chosen.fp8);
    add_to_label(&label, " block=", chosen.block);
    add_to_label(&label, " mx_scale=", chosen.mx_scale);
    add_to_label(&label, " ", lacks_tensor_scale ? "no_tensor_scale" : NULL);
    add_to_label(&label, " ", scheme->swizzled ? "swizzle" : NULL);
    return label;
}

br_scheme_label br_label_scheme(const br_scheme *scheme)
{
    return label_after(scheme->name, scheme);
}

br_scheme_label br_label_options(const br_scheme *scheme)
{
    return label_after("", scheme);
}

bool br_same_scheme(const br_scheme *a, const br_scheme *b)
{
    return a->format == b->format && a->scale_format == b->scale_format &&
           a->block_rows == b->block_rows && a->block_cols == b->block_cols &&
           a->mx_scale == b->mx_scale && a->has_tensor_scale == b->has_tensor_scale &&
           a->swizzled == b->swizzled;
}

int64_t br_scheme_width_multiple(const br_scheme *scheme)
{
    return scheme->scale_format && scheme->scale_format != BITROOF_FP32 ? scheme->block_cols : 1;
}

bool br_scheme_needs_tensor_amax(const br_scheme *scheme)
{
    return scheme->block_rows == WHOLE || scheme->has_tensor_scale;
}

int64_t br_wide_bytes(bitroof_format format, int64_t rows, int64_t cols)
{
    return br_size_product(br_size_product(rows, cols), br_format_of(format)->bits / 8);
}

br_scheme_layout br_lay_out_scheme(const br_scheme *scheme, int64_t rows, int64_t cols)
{
    const int64_t stride = bitroof_dense_stride(scheme->format, cols);
    br_scheme_layout layout = {.row_bytes = scheme->format == BITROOF_E2M1 ? stride / 2 : stride};
    layout.data_bytes = br_size_product(rows, layout.row_bytes);
    if (!scheme->scale_format)
        return layout;
    layout.scale_rows = scheme->block_rows ? br_ceil_div(rows, scheme->block_rows) : 1;
    layout.scale_cols = scheme->block_cols ? br_ceil_div(cols, scheme->block_cols) : 1;
    if (scheme->swizzled) {
        layout.scale_rows = br_round_up(layout.scale_rows, 128);
        layout.scale_cols = br_round_up(layout.scale_cols, 4);
    }
    layout.scale_bytes = br_wide_bytes(scheme->scale_format, layout.scale_rows, layout.scale_cols);
    return layout;
}

bitroof_matrix br_scheme_matrix(const br_scheme *scheme, int64_t rows, int64_t cols, void *data,
                                void *scales, float *tensor_scale)
{
    bitroof_matrix matrix = bitroof_dense(data, scheme->format, rows, cols);
    if (!scheme->scale_format)
        return matrix;
    matrix = bitroof_scaled(matrix, scales, scheme->scale_format, scheme->block_rows,
                            scheme->block_cols);
    matrix.scale_layout = scheme->swizzled ? BITROOF_SCALES_SWIZZLED : BITROOF_SCALES_ROW_MAJOR;
    matrix.tensor_scale = scheme->has_tensor_scale ? tensor_scale : NULL;
    return matrix;
}

bitroof_quantize_options br_scheme_quantize_options(const br_scheme *scheme)
{
    return (bitroof_quantize_options){.size = sizeof(bitroof_quantize_options),
                                      .mx_scale = scheme->mx_scale};
}
