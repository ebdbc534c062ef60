#include "catalog/formats.h"
#include "cli/convert.h"
#include "cli/convert_rows.h"
#include "cli/output.h"

static const br_flag flags[] = {
    {"dtype", "DTYPE",
     .help =
         "fp32, fp16 or bf16. The default is what each tensor had, else the model's, else fp32."},
    {"format", "FORMAT",
     .help = "fused8, fused4 or fused2: how to read U8 matrices that PyTorch packed."},
    {0}};

static bitroof_status run_dequantize(br_run *run)
{
    const br_arguments *arguments = run->arguments;
    br_list dtypes, formats;
    BR_TRY(br_name_list(arguments, "dtype", NULL, BR_NAMES(br_dtype_names), "dtype", &dtypes));
    BR_TRY(br_name_list(arguments, "format", NULL, BR_NAMES(br_schemes), "format", &formats));
    if (dtypes.count > 1 || formats.count > 1)
        return br_invalid(&run->error, "--dtype and --format take one value each here");
    br_job job = {.scheme = formats.count ? &br_schemes[formats.items[0]] : NULL,
                  .dtype = dtypes.count ? (bitroof_format)(BITROOF_FP32 + dtypes.items[0]) : 0};
    if (job.scheme && job.scheme->scale_format)
        return br_invalid(&run->error,
                          "--format is only for fused8, fused4 and fused2; bitroof's own files and "
                          "fp8 checkpoints need none");
    return br_run_conversion(run, &job);
}

const br_command br_dequantize_command = {
    .name = "dequantize",
    .summary = "Turn a quantized file or model back into fp32, fp16 or bf16",
    .usage = "IN OUT [FLAGS]",
    .examples =
        (const char *const[]){
            "dequantize small.safetensors restored.safetensors",
            "dequantize my-model-fp8 my-model-bf16 --dtype bf16",
            "dequantize prepacked.safetensors unpacked.safetensors --format fused8", NULL},
    .flags = (const br_flag *const[]){flags, br_convert_flags, br_output_flags, NULL},
    .operands = 2,
    .run = run_dequantize,
    .print = br_print_conversion};
