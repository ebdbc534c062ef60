#include "catalog/formats.h"
#include "cli/convert.h"
#include "cli/convert_rows.h"
#include "cli/output.h"

static const br_flag flags[] = {{"format", "FORMAT", BR_FORMAT_NAMES ".",
                                 BR_INTO(list, format.formats), BR_AMONG(br_schemes, "format")},
                                {0}};

static bitroof_status run_quantize(br_run *run)
{
    if (!br_value(run->arguments, "format"))
        return br_invalid(&run->error, "needs --format: " BR_FORMAT_NAMES);
    br_scheme_list schemes;
    BR_TRY(br_select_schemes(&run->arguments->options.format, NULL, &schemes, &run->error));
    if (schemes.count > 1)
        return br_invalid(&run->error, "--format and its options take one value each here");
    return br_run_conversion(run, &(br_job){.quantizes = true, .scheme = &schemes.items[0]});
}

const br_command br_quantize_command = {
    .name = "quantize",
    .summary = "Quantize the matrices of a safetensors file or a model's folder",
    .usage = "IN OUT --format FORMAT [FLAGS]",
    .examples =
        (const char *const[]){
            "quantize model.safetensors packed.safetensors --format fused4 --include '*embed*'",
            "quantize my-model my-model-fp8 --format fp8-rowwise",
            "quantize model.safetensors small.safetensors --format nvfp4 --exclude '*embed*'",
            NULL},
    .flags = (const br_flag *const[]){flags, br_format_option_flags, br_convert_flags,
                                      br_output_flags, NULL},
    .operands = 2,
    .run = run_quantize,
    .print = br_print_conversion};
