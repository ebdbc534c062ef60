#include "catalog/scheme.h"

#include "core/text.h"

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
