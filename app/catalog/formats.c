#include "catalog/formats.h"

const char *const br_dtype_names[3] = {"fp32", "fp16", "bf16"};

void br_add_scheme_variants(br_scheme scheme, const br_format_options *chosen,
                            br_scheme_list *schemes)
{
    const unsigned takes = scheme.options;
    /* No format takes both a block shape and a scale rule. */
    const br_list *second = takes & BR_OPTION_BLOCK      ? &chosen->block
                            : takes & BR_OPTION_MX_SCALE ? &chosen->mx_scale
                                                         : NULL;
    scheme.has_tensor_scale &= !(chosen->no_tensor_scale && takes & BR_OPTION_TENSOR_SCALE);
    scheme.swizzled = chosen->swizzle && takes & BR_OPTION_SWIZZLE;
    for (int i = 0; i < (takes & BR_OPTION_FP8 ? br_max(chosen->fp8.count, 1) : 1); i++) {
        for (int j = 0; j < (second ? br_max(second->count, 1) : 1); j++) {
            if (takes & BR_OPTION_FP8)
                scheme.format = (bitroof_format)(BITROOF_E4M3FN + chosen->fp8.items[i]);
            if (takes & BR_OPTION_BLOCK)
                scheme.block_rows = chosen->block.items[j] ? 1 : 128;
            if (takes & BR_OPTION_MX_SCALE)
                scheme.mx_scale = (bitroof_mx_scale)chosen->mx_scale.items[j];
            schemes->items[schemes->count++] = scheme;
        }
    }
}

bitroof_status br_select_schemes(const br_format_options *chosen, const char *fallback,
                                 br_scheme_list *schemes, br_error *error)
{
    br_list formats = chosen->formats;
    if (formats.count == 0)
        BR_TRY(br_parse_list(fallback, BR_NAMES(br_schemes), "format", false, &formats, error));
    unsigned taken = 0;
    schemes->count = 0;
    for (int i = 0; i < formats.count; i++) {
        br_add_scheme_variants(br_schemes[formats.items[i]], chosen, schemes);
        taken |= br_schemes[formats.items[i]].options;
    }
    return br_refuse_other_options(chosen, taken, "this --format", error);
}

bitroof_status br_refuse_other_options(const br_format_options *chosen, unsigned taken,
                                       const char *what, br_error *error)
{
    const struct {
        br_scheme_option option;
        bool is_given;
        const char *flag, *formats;
    } options[] = {{BR_OPTION_FP8, chosen->fp8.count, "fp8", "fp8 and mxfp8"},
                   {BR_OPTION_BLOCK, chosen->block.count, "block", "blockwise fp8"},
                   {BR_OPTION_MX_SCALE, chosen->mx_scale.count, "mx-scale", "mxfp8 and mxfp4"},
                   {BR_OPTION_TENSOR_SCALE, chosen->no_tensor_scale, "no-tensor-scale", "nvfp4"},
                   {BR_OPTION_SWIZZLE, chosen->swizzle, "swizzle", "mxfp8, mxfp4 and nvfp4"}};
    for (int i = 0; i < BR_COUNT(options); i++)
        if (options[i].is_given && !(taken & options[i].option))
            return br_invalid(error, "--%s does not apply to %s. It is for %s.", options[i].flag,
                              what, options[i].formats);
    return BITROOF_OK;
}

void br_put_scheme(br_table *table, const br_scheme *scheme)
{
    br_put_text(table, "format", scheme->name);
    br_put_options(table, scheme);
}

void br_put_options(br_table *table, const br_scheme *scheme)
{
    const br_option_names chosen = br_name_options(scheme);
    br_put_text(table, "fp8", chosen.fp8);
    br_put_text(table, "block", chosen.block);
    br_put_text(table, "mx_scale", chosen.mx_scale);
    br_put_boolean(table, "tensor_scale", br_scheme_needs_tensor_amax(scheme));
    br_put_boolean(table, "swizzle", scheme->swizzled);
}
