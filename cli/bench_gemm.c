#include "cli/command.h"

static const br_flag kernel_flags[] = {
    {"kernels", "KERNEL,..", "{names}. The default is all but fp32.", BR_INTO(list, gemm.kernels),
     .names = BR_SERVING_RECIPES, .what = "kernel"},
    {"bench-quantize", NULL, "Also time quantizing the activation from bf16, as serving must.",
     BR_INTO(switch, gemm.bench_quantize)},
    {"quantize-weights", NULL, "Also time quantizing both the activation and the weights.",
     BR_INTO(switch, gemm.quantize_weights)},
    {"bias", NULL, "Add a bias, in the output's type.", BR_INTO(switch, gemm.bias)},
    {"out-dtype", "DTYPE", "fp32, fp16 or bf16. The default is bf16, and fp32 for the fp32 kernel.",
     BR_INTO(choice, gemm.out_dtype), BR_AMONG(br_dtype_names, "dtype")},
    {0}};

static const br_flag repeat_flags[] = {{"num-iters", "N",
                                        "Measure each row N times over, to see how runs differ.",
                                        BR_INTO(size, gemm.repeats), .fallback = "1"},
                                       {0}};

#define USE_SHAPES "list the layers with --model or --shapes"

/* Those of FBGEMM's quantize_bench.py. */
static const br_alias aliases[] = {
    {"use_rotating_buffer_bench", BR_FLAG_ALIAS, NULL, "cache=rotate"},
    {"kernels", BR_STAND_IN, "bf16_baseline", "bf16"},
    {"kernels", BR_STAND_IN, "scaled_mm", "tensorwise"},
    {"kernels", BR_STAND_IN, "cutlass_tensorwise", "tensorwise"},
    {"kernels", BR_STAND_IN, "cublas_rowwise", "rowwise"},
    {"kernels", BR_STAND_IN, "cutlass_rowwise", "rowwise"},
    {"kernels", BR_STAND_IN, "ck_rowwise", "rowwise"},
    {"kernels", BR_STAND_IN, "triton_rowwise", "rowwise"},
    {"kernels", BR_STAND_IN, "cublas_blockwise", "blockwise"},
    {"kernels", BR_STAND_IN, "cutlass_blockwise", "blockwise"},
    {"kernels", BR_STAND_IN, "ck_blockwise", "blockwise"},
    {"kernels", BR_STAND_IN, "triton_blockwise", "blockwise"},
    {"enable_amd_env_vars", BR_NO_MEANING, NULL, NULL},
    {"torch-compile", BR_NO_MEANING, NULL, NULL},
    {"trace", BR_NO_MEANING, NULL, NULL},
    {"B", BR_REFUSED, "B,..", USE_SHAPES},
    {"grouped", BR_REFUSED, NULL, USE_SHAPES},
    {"groups", BR_REFUSED, "G,..", USE_SHAPES},
    {"total-M", BR_REFUSED, "M,..", USE_SHAPES},
    {"total-K", BR_REFUSED, "K,..", USE_SHAPES},
    {"use-llama-shapes", BR_REFUSED, NULL, "use --model llama-3.1-70b or --shapes llama"},
    {"use-ldm-shapes", BR_REFUSED, NULL, USE_SHAPES},
    {0}};

static bitroof_status run_bench_gemm(br_run *run, const br_arguments *arguments)
{
    const br_options *options = &arguments->options;
    return br_bench_gemm(run, &options->sweep, &options->shapes, &options->format, &options->gemm);
}

const br_command br_bench_gemm_command = {
    .name = "bench gemm",
    .summary = "Time matrix products in bf16, fp8, int8, MX and NVFP4",
    .usage = "[--M M,.. --K K,.. --N N,.. | --shapes SET | --model MODEL] [FLAGS]",
    .examples =
        (const char *const[]){
            "bench gemm", "bench gemm --M 1,16 --kernels bf16,rowwise --bench-quantize",
            "bench gemm --model qwen3-0.6b --kernels bf16,int8,mxfp4 --bias",
            "bench gemm --M 1 --K 1k --N 1k --threads 1 --cache hot,rotate,flush", NULL},
    .flags =
        (const br_flag *const[]){br_shape_flags, kernel_flags, br_format_option_flags, repeat_flags,
                                 br_device_flags, br_cpu_flags, br_share_flags, br_timing_flags,
                                 br_gemm_flags, br_output_flags, br_export_flags, NULL},
    .aliases = (const br_alias *const[]){br_shape_aliases, aliases, NULL},
    .run = run_bench_gemm,
    .text = &br_bench_gemm_text};
