#include "cli/command.h"
#include "io/number.h"

#include <stdlib.h>

static bitroof_status read_static_scale(const char *text, void *scale, br_error *error)
{
    char *end;
    *(float *)scale = strtof(text, &end);
    return !*end && br_is_usable_scale(*(float *)scale)
               ? BITROOF_OK
               : br_invalid(error, "'%.40s' must be a positive, finite number within fp32's range",
                            text);
}

static bitroof_status read_history(const char *text, void *length, br_error *error)
{
    int64_t steps;
    BR_TRY(br_parse_size(text, &steps, error));
    if (steps > BR_MAX_HISTORY)
        return br_invalid(error, "'%.40s' is more than %d steps", text, BR_MAX_HISTORY);
    *(int *)length = (int)steps;
    return BITROOF_OK;
}

static const char *const truths[] = {"False", "True"};

#define SCALING_TYPE_OF(tensor)                                                                    \
    BR_INTO(list, training.scaling_types[tensor]),                                                 \
        BR_AMONG(br_scaling_type_names, "scaling type"), .fallback = "dynamic"

static const br_flag flags[] = {
    {"recipe", "RECIPE,..", "{names}. The default is tensorwise.", BR_INTO(list, training.recipes),
     .names = BR_QUANTIZED_LAYERS, .what = "training recipe", .fallback = "tensorwise"},
    {"scaling-type-x", "TYPE,..",
     "dynamic (the default), delayed or static, for tensorwise. Lists multiply.",
     SCALING_TYPE_OF(BITROOF_LINEAR_X), BR_TYPED_INTO(typed.scaling_type_x)},
    {"scaling-type-w", "TYPE,..", "The same for the weights.", SCALING_TYPE_OF(BITROOF_LINEAR_W)},
    {"scaling-type-dL-dY", "TYPE,..", "The same for the output's gradient.",
     SCALING_TYPE_OF(BITROOF_LINEAR_DY)},
    {"static-scale", "S", "What static scaling multiplies by before the cast. The default is 1.",
     BR_READ_BY(read_static_scale, training.static_scale)},
    {"history", "N", "How many steps delayed scaling remembers. The default is 16.",
     BR_READ_BY(read_history, training.history)},
    {"mx-scale", "RULE,..", "For mxfp8 and mxfp4: rceil (the default) or floor.",
     BR_INTO(list, training.mx_scales), BR_AMONG(br_mx_scale_names, "scale rule")},
    {"fast-accum-filter", "BOOL",
     "On a GPU: True runs only with fast accumulation in y, and False only without. The default is "
     "both.",
     BR_INTO(list, training.fast_accum), BR_AMONG(truths, "value")},
    {0}};

/* Those of float8_experimental's bench_linear_float8.py, and of its successor in torchao. */
static const br_alias aliases[] = {
    {"scaling_type_input", BR_FLAG_ALIAS, "TYPE", "scaling-type-x"},
    {"scaling_type_weight", BR_FLAG_ALIAS, "TYPE", "scaling-type-w"},
    {"scaling_type_grad_output", BR_FLAG_ALIAS, "TYPE", "scaling-type-dL-dY"},
    {"linear_type_filter", BR_FLAG_ALIAS, "TYPE",
     "scaling-type-x scaling-type-w scaling-type-dL-dY"},
    {"scaling_granularity", BR_FLAG_ALIAS, "RECIPE", "recipe"},
    {"recipe_name", BR_FLAG_ALIAS, "RECIPE", "recipe"},
    {"recipe", BR_VALUE_ALIAS, "axiswise", "rowwise"},
    {"-n", BR_FLAG_ALIAS, "N", "n-limit"},
    {"-o", BR_FLAG_ALIAS, "FILE", "output"},
    {"output_path", BR_FLAG_ALIAS, "FILE", "output"},
    {"compile", BR_NO_MEANING, NULL, NULL},
    {"disable_compile", BR_NO_MEANING, NULL, NULL},
    {0}};

static bitroof_status run_bench_linear(br_run *run, const br_arguments *arguments)
{
    const br_options *options = &arguments->options;
    br_training_options training = options->training;
    training.pairs_scaling_types =
        g_strcmp0(options->typed.scaling_type_x, "linear_type_filter") == 0;
    training.has_custom_shapes = options->typed.shapes;
    return br_bench_linear(run, &options->sweep, &options->shapes, &training);
}

const br_command br_bench_linear_command = {
    .name = "bench linear",
    .summary = "Time a float8 layer's training step against bf16",
    .usage = "[--recipe RECIPE,..] [--M M,.. --K K,.. --N N,..] [FLAGS]",
    .examples =
        (const char *const[]){"bench linear",
                              "bench linear --M 512 --scaling-type-x dynamic,delayed "
                              "--scaling-type-w dynamic,delayed",
                              "bench linear --recipe rowwise,blockwise,mxfp8 --M 1k --K 1k --N 1k",
                              NULL},
    .flags = (const br_flag *const[]){flags, br_device_flags, br_shape_flags, br_cpu_flags,
                                      br_share_flags, br_timing_flags, br_output_flags, NULL},
    .aliases = (const br_alias *const[]){br_shape_aliases, aliases, NULL},
    .run = run_bench_linear,
    .text = &br_bench_linear_text};
