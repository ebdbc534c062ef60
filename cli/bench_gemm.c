#include "catalog/formats.h"
#include "catalog/shapes.h"
#include "cli/gemm_kernels.h"
#include "cli/output.h"
#include "report/text_table.h"

#include <inttypes.h>
#include <math.h>

enum { MAX_REPEATS = 1000 };

static const br_flag flags[] = {
    {"num-iters", "N", .help = "Measure each row N times over, to see how runs differ."}, {0}};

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

static const br_shape_defaults cpu_defaults = {"1,16", "1,16,256", "4096", "4096"};
static const br_shape_defaults gpu_defaults = {"1,16,256,4096", "1,16,256,4096,16384", "4096",
                                               "4096"};

/* Which measurement of which layer. */
typedef struct place {
    const br_layer *layer;
    int64_t repeat;
    const br_setting *setting;
} place;

static double bf16_time_s(const br_gemm_sweep *sweep, const br_gemm_outcome *outcomes)
{
    for (int i = 0; i < sweep->variant_count; i++)
        if (sweep->variants[i].recipe == &br_recipes[BR_RECIPE_BF16])
            return outcomes[i].timing.time_s.median;
    return NAN;
}

static void put_workload(br_table *table, const br_gemm_sweep *sweep, const br_gemm_case *gemm,
                         place at)
{
    const br_shape shape = at.layer->shape;
    char repeat[32] = "";
    if (sweep->repeats > 1)
        snprintf(repeat, sizeof repeat, " repeat=%" PRId64, at.repeat + 1);
    br_put_printf(
        table, "workload",
        "gemm %s%s out_dtype=%s%s%s%s%s%s%s M=%" PRId64 " K=%" PRId64 " N=%" PRId64 "%s%s",
        gemm->recipe->name, br_label_options(&gemm->schemes[BR_TENSOR_W]).text,
        br_format_of(gemm->out_format)->name, gemm->has_bias ? " bias" : "",
        gemm->casts[BR_TENSOR_X] ? " bench_quantize" : "",
        gemm->casts[BR_TENSOR_W] ? " quantize_weights" : "", gemm->fast_accum ? " fast_accum" : "",
        at.layer->name[0] ? " name=" : "", at.layer->name, shape.m, shape.k, shape.n, repeat,
        br_label_setting(sweep->bench, at.setting).text);
}

static void add_row(const br_gemm_sweep *sweep, place at, const br_gemm_outcome *outcomes,
                    int variant)
{
    br_table *table = &sweep->bench->run->report.results;
    const br_gemm_case *gemm = &sweep->variants[variant];
    const br_shape shape = at.layer->shape;
    const br_cost cost = br_gemm_cost(shape, gemm);
    br_add_row(table);
    put_workload(table, sweep, gemm, at);
    br_put_text(table, "benchmark", "gemm");
    br_put_text(table, "kernel", gemm->recipe->name);
    br_put_text(table, "name", at.layer->name[0] ? at.layer->name : NULL);
    br_put_shape(table, shape);
    br_put_options(table, &gemm->schemes[BR_TENSOR_W]);
    br_put_text(table, "out_dtype", br_format_of(gemm->out_format)->name);
    br_put_boolean(table, "bias", gemm->has_bias);
    br_put_boolean(table, "bench_quantize", gemm->casts[BR_TENSOR_X]);
    br_put_boolean(table, "quantize_weights", gemm->casts[BR_TENSOR_W]);
    br_put_boolean(table, "fast_accum", gemm->fast_accum);
    br_put_integer(table, "repeat", at.repeat + 1);
    br_put_real(table, "speedup",
                bf16_time_s(sweep, outcomes) / outcomes[variant].timing.time_s.median);
    br_put_real(table, "sqnr_db", outcomes[variant].sqnr_db);
    br_put_timing(table, at.setting, &cost, &outcomes[variant].timing);
}

static void add_layer_rows(const br_gemm_sweep *sweep, int64_t layer)
{
    for (int64_t repeat = 0; repeat < sweep->repeats; repeat++) {
        const int64_t step = br_step_of_layer(sweep, layer, repeat);
        for (int setting = 0; setting < sweep->bench->setting_count; setting++) {
            const place at = {&sweep->layers->items[layer], repeat,
                              &sweep->bench->settings[setting]};
            for (int variant = 0; variant < sweep->variant_count; variant++)
                if (br_variant_suits(&sweep->variants[variant], at.layer->shape) &&
                    br_row_is_due(&sweep->bench->ledger, step))
                    add_row(sweep, at, br_sweep_outcomes(sweep, step, setting), variant);
        }
    }
}

static bitroof_status add_rows(void *user)
{
    const br_gemm_sweep *sweep = user;
    for (int64_t layer = 0; layer < sweep->layers->count; layer++)
        add_layer_rows(sweep, layer);
    return BITROOF_OK;
}

static int64_t count_rows(const br_gemm_sweep *sweep)
{
    int64_t suited = 0;
    for (int64_t layer = 0; layer < sweep->layers->count; layer++)
        for (int variant = 0; variant < sweep->variant_count; variant++)
            suited +=
                br_variant_suits(&sweep->variants[variant], sweep->layers->items[layer].shape);
    return suited * sweep->repeats * sweep->bench->setting_count;
}

static bitroof_status read_repeats(const br_arguments *arguments, int64_t *repeats)
{
    *repeats = 1;
    BR_TRY(br_read_size(arguments, "num-iters", repeats));
    return *repeats > MAX_REPEATS
               ? br_invalid(arguments->error, "--num-iters: the limit is %d", MAX_REPEATS)
               : BITROOF_OK;
}

static void set_title(const br_bench *bench)
{
    const br_arguments *arguments = bench->run->arguments;
    char what[64];
    snprintf(what, sizeof what, "GEMM%s%s, measured",
             br_value(arguments, "bias") ? " and bias" : "",
             br_value(arguments, "quantize-weights") ? " with both operands' casts"
             : br_value(arguments, "bench-quantize") ? " with the activation's cast"
                                                     : "");
    br_set_bench_title(bench, what);
}

static bitroof_status bench_gemm(br_run *run, br_gemm_sweep *sweep, br_layers *layers)
{
    br_bench *bench = sweep->bench;
    BR_TRY(br_open_bench(run, bench));
    BR_TRY(read_repeats(run->arguments, &sweep->repeats));
    BR_TRY(br_select_layers(&run->arguments->options.shapes,
                            br_bench_is_on_gpu(bench) ? &gpu_defaults : &cpu_defaults, layers,
                            &run->error));
    BR_TRY(br_choose_kernels(run->arguments, sweep));
    set_title(bench);
    bench->ledger.maker = (br_row_maker){sweep, add_rows};
    bench->ledger.files_only_list_rows = true;
    return br_run_gemm_sweep(sweep, count_rows(sweep));
}

static bitroof_status run_bench_gemm(br_run *run)
{
    br_bench bench = {0};
    br_layers layers = {0};
    br_gemm_sweep sweep = {.bench = &bench, .layers = &layers};
    const bitroof_status status = bench_gemm(run, &sweep, &layers);
    br_free_gemm_sweep(&sweep);
    br_free_layers(&layers);
    br_close_bench(&bench);
    return status;
}

static void print_bench_gemm(const br_run *run)
{
    static const br_column columns[] = {{"name", "layer", BR_AS_IS, BR_IF_KNOWN, NULL},
                                        {"M", "M", BR_AS_IS, BR_IF_KNOWN, NULL},
                                        {"K", "K", BR_AS_IS, BR_IF_KNOWN, NULL},
                                        {"N", "N", BR_AS_IS, BR_IF_KNOWN, NULL},
                                        {"repeat", "repeat", BR_AS_IS, BR_IF_VARIED, NULL},
                                        {"isa", "isa", BR_AS_IS, BR_IF_VARIED, NULL},
                                        {"threads", "threads", BR_AS_IS, BR_IF_VARIED, NULL},
                                        {"cache", "cache", BR_AS_IS, BR_IF_VARIED, NULL},
                                        {"kernel", "kernel", BR_AS_IS, BR_IF_KNOWN, NULL},
                                        {"fp8", "fp8", BR_AS_IS, BR_IF_VARIED, NULL},
                                        {"block", "block", BR_AS_IS, BR_IF_VARIED, NULL},
                                        {"mx_scale", "scale", BR_AS_IS, BR_IF_VARIED, NULL},
                                        {"time_s", "time", BR_SECONDS, BR_IF_KNOWN, NULL},
                                        {"flops_per_s", "TFLOP/s", BR_TERA, BR_IF_KNOWN, NULL},
                                        {"bytes_per_s", "GB/s", BR_GIGA, BR_IF_KNOWN, NULL},
                                        {"roof_share", "roof", BR_PERCENT, BR_IF_KNOWN, NULL},
                                        {"speedup", "speedup", BR_SPEEDUP, BR_IF_KNOWN, NULL},
                                        {"sqnr_db", "SQNR dB", BR_TENTHS, BR_IF_KNOWN, NULL},
                                        {"notes", "", BR_AS_IS, BR_AS_FOOTNOTES, NULL},
                                        {0}};
    br_print_bench(run, columns);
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
    .flags = (const br_flag *const[]){br_shape_flags, br_kernel_flags, br_format_option_flags,
                                      flags, br_device_flags, br_cpu_flags, br_measure_flags,
                                      br_gemm_flags, br_output_flags, br_export_flags, NULL},
    .aliases = (const br_alias *const[]){br_shape_aliases, aliases, NULL},
    .run = run_bench_gemm,
    .print = print_bench_gemm};
