#include "cli/gemm_kernels.h"

#include "catalog/formats.h"

#include <inttypes.h>

const br_flag br_kernel_flags[] = {
    {"kernels", "KERNEL,..",
     .help = "fp32, bf16, tensorwise, rowwise, blockwise, mxfp8, mxfp4, nvfp4, nvfp4_static, int8, "
             "fp8_weight_only or int8_weight_only. The default is all but fp32."},
    {"bench-quantize", NULL,
     .help = "Also time quantizing the activation from bf16, as serving must."},
    {"quantize-weights", NULL, .help = "Also time quantizing both the activation and the weights."},
    {"bias", NULL, .help = "Add a bias, in the output's type."},
    {"out-dtype", "DTYPE",
     .help = "fp32, fp16 or bf16. The default is bf16, and fp32 for the fp32 kernel."},
    {0}};

static bitroof_status check_suited(const br_arguments *arguments, const br_gemm_sweep *sweep,
                                   const br_recipe *recipe, bool *runs)
{
    const br_layers *layers = sweep->layers;
    const bool is_named = br_value(arguments, "kernels");
    br_error why;
    const bitroof_status status =
        br_check_recipe_device(recipe, br_bench_device(sweep->bench), &why);
    if (status != BITROOF_OK && is_named)
        return br_fail(arguments->error, status, "--kernels: %s", why.message);
    int64_t unsuited = status == BITROOF_OK ? 0 : layers->count;
    for (int64_t i = 0; i < layers->count && status == BITROOF_OK; i++) {
        const int64_t k = layers->items[i].shape.k;
        unsuited += br_check_recipe_depth(recipe, k, &why) != BITROOF_OK;
        if (unsuited && is_named)
            return br_invalid(arguments->error, "--kernels: %s, and a shape has K = %" PRId64,
                              why.message, k);
    }
    *runs = unsuited < layers->count;
    if (!*runs)
        br_caveat("%s, so it is skipped", why.message);
    else if (unsuited)
        br_caveat("%s, so it skips %" PRId64 " of the %" PRId64 " shapes", why.message, unsuited,
                  layers->count);
    return BITROOF_OK;
}

static bitroof_status add_kernel(const br_arguments *arguments, const br_recipe *recipe,
                                 const br_format_options *chosen, br_gemm_sweep *sweep)
{
    const bool cast_w = br_value(arguments, "quantize-weights"),
               cast_x = cast_w || br_value(arguments, "bench-quantize");
    int dtype = (int)(recipe->out_format - BITROOF_FP32);
    BR_TRY(br_read_name(arguments, "out-dtype", BR_NAMES(br_dtype_names), "dtype", &dtype));
    br_scheme w = *recipe->w;
    w.options = br_recipe_options(recipe);
    br_scheme_list schemes = {0};
    br_add_scheme_variants(w, chosen, &schemes);
    for (int i = 0; i < schemes.count; i++) {
        br_gemm_case variant = br_make_gemm_case(recipe, &schemes.items[i], cast_x, cast_w);
        variant.out_format = (bitroof_format)(BITROOF_FP32 + dtype);
        variant.has_bias = br_value(arguments, "bias");
        br_add_variant(sweep, variant);
    }
    return BITROOF_OK;
}

static bitroof_status refuse_unused_flags(const br_arguments *arguments, const br_gemm_sweep *sweep)
{
    unsigned options = 0;
    bool casts = false;
    for (const br_gemm_case *gemm = sweep->variants; gemm < sweep->variants + sweep->variant_count;
         gemm++) {
        options |= br_recipe_options(gemm->recipe);
        casts |= gemm->casts[BR_TENSOR_X] || gemm->casts[BR_TENSOR_W];
    }
    if (!casts && br_value(arguments, "quantize-weights"))
        return br_invalid(arguments->error,
                          "--quantize-weights needs a quantized recipe among --kernels");
    if (!casts && br_value(arguments, "bench-quantize"))
        return br_invalid(arguments->error, "--bench-quantize needs a quantized recipe among "
                                            "--kernels, other than a weight-only one");
    return br_refuse_other_options(&arguments->options.format, options, "these kernels",
                                   arguments->error);
}

bitroof_status br_choose_kernels(const br_arguments *arguments, br_gemm_sweep *sweep)
{
    br_list kernels;
    const br_names names = BR_SERVING_RECIPES;
    BR_TRY(br_name_list(arguments, "kernels", NULL, names, "kernel", &kernels));
    if (kernels.count == 0)
        for (int recipe = BR_RECIPE_BF16; recipe < BR_INFERENCE_RECIPE_COUNT; recipe++)
            kernels.items[kernels.count++] = recipe;
    for (int i = 0; i < kernels.count; i++) {
        const br_recipe *recipe = &br_recipes[kernels.items[i]];
        bool runs = false;
        BR_TRY(check_suited(arguments, sweep, recipe, &runs));
        if (runs)
            BR_TRY(add_kernel(arguments, recipe, &arguments->options.format, sweep));
    }
    return refuse_unused_flags(arguments, sweep);
}
