/* The roofline's own flags, and torchao's names for them. */
#include "cli/roofline.h"

const br_flag br_roofline_flags[] = {
    {"recipe", "RECIPE,..",
     .help =
         "rowwise (the default), tensorwise, blockwise, mxfp8 or mxfp4. In inference also nvfp4, "
         "nvfp4_static, int8, fp8_weight_only and int8_weight_only; in training also "
         "rowwise_with_gw_hp and tensorwise_delayed."},
    {"mode", "MODE",
     .help = "inference (the default), or training: the forward and the backward pass."},
    {"device", "DEVICE,..",
     "cpu (the default), cuda or cuda:N; or, without --measure, any list of those, presets such as "
     "h100-sxm, and device files. `bitroof devices` lists them.",
     BR_INTO(text, target.device)},
    {"before", "OP",
     .help = "What produces the input: relu, gelu, silu_mul, layernorm or rmsnorm. auto takes each "
             "layer's own from --model or from a file of --shapes, and layers that share an input "
             "share "
             "its cast."},
    {"after", "OP", .help = "What takes the output: sigmoid, relu, gelu or residual."},
    {"unfused", NULL,
     .help = "Keep the cast a kernel of its own, where it could join a neighbour. In training on a "
             "GPU, "
             "cast as eager PyTorch does."},
    {"tp", "N", "Shard the layers of --model over N ranks, as tensor parallelism does.",
     BR_INTO(size, shapes.deployment.ranks)},
    {"fuse-layers", NULL, "Join q, k and v of --model, and gate and up, as serving does.",
     BR_INTO(switch, shapes.deployment.fuses)},
    {"measure", NULL, .help = "Also run each layer, check it, and time it."},
    {"speedups-only", NULL, "Print the speedups and verdicts, without times and advice.",
     BR_INTO(switch, text.speedups_only)},
    {"enable-fusion-modeling", NULL,
     .help =
         "Use torchao's formulas for fusion in its columns. Implies --before relu, or in training "
         "--before layernorm --after sigmoid."},
    {"fp8", "TYPE", .help = "e4m3fn, e5m2, e4m3fnuz or e5m2fnuz. They have one prediction."},
    {"mx-tiles", "OPERANDS",
     .help = "In torchao's columns for mxfp8 training, assume 32x32 tiles of scales for: weight, "
             "or all."},
    {0}};

const br_flag br_verbose_flags[] = {
    {"verbose", NULL,
     "Where a model's recipes or devices are ranked, also print each one's layers.",
     BR_INTO(switch, text.verbose)},
    {0}};

const br_flag br_convolution_flags[] = {
    {"op-name", "OP",
     .help =
         "linear (the default), conv2d or conv3d. A convolution's --M, --K and --N are its batch, "
         "input channels and output channels."},
    {"D", "D", .help = "The depth of a conv3d's input."},
    {"H", "H", .help = "The height of a convolution's input."},
    {"W", "W", .help = "Its width."},
    {"kernel-size", "N", .help = "The filter's size along each axis."},
    {"stride", "N", .help = "The default is 1."},
    {"padding", "N", .help = "On each side. The default is 0."},
    {0}};

const br_alias br_roofline_aliases[] = {
    {"recipe_name", BR_FLAG_ALIAS, "RECIPE", "recipe"},
    {"float8_recipe_name", BR_FLAG_ALIAS, "RECIPE", "recipe mode=training"},
    {"mx_recipe_name", BR_FLAG_ALIAS, "RECIPE", "recipe mode=training"},
    {"recipe", BR_VALUE_ALIAS, "mxfp8_cublas", "mxfp8"},
    {"recipe", BR_VALUE_ALIAS, "mxfp8_rceil", "mxfp8"},
    {"recipe", BR_VALUE_ALIAS, "mxfp8_cublas_rceil", "mxfp8"},
    {"recipe", BR_VALUE_ALIAS, "mxfp8_32x32_weight", "mxfp8 mx-tiles=weight"},
    {"recipe", BR_VALUE_ALIAS, "mxfp8_32x32_flexible_gemm_layout", "mxfp8 mx-tiles=all"},
    {"recipe", BR_VALUE_ALIAS, "mxfp4_cutlass", "mxfp4"},
    {"recipe", BR_VALUE_ALIAS, "nvfp4_no_global_scale", "nvfp4_static"},
    {"outfile", BR_FLAG_ALIAS, "FILE", "output"},
    {"do_benchmarks", BR_FLAG_ALIAS, NULL, "measure"},
    {"skip_printing_detailed_metrics", BR_FLAG_ALIAS, NULL, "speedups-only"},
    {"save_profile_traces", BR_NO_MEANING, NULL, NULL},
    {"gemm_cache_filename", BR_NO_MEANING, "FILE", NULL},
    {0}};

static bitroof_status read_neighbour(const br_arguments *arguments, const char *flag,
                                     br_names names, br_neighbour *neighbour)
{
    int index = -1;
    BR_TRY(br_read_name(arguments, flag, names, "operation", &index));
    if (index >= 0)
        *neighbour =
            br_max(br_find_name(BR_NAMES(br_neighbour_names), br_name_at(names, index)), 0);
    return BITROOF_OK;
}

static bitroof_status read_neighbours(const br_arguments *arguments, br_question *question)
{
    static const char *const producers[] = {"relu",    "gelu", "silu_mul", "layernorm",
                                            "rmsnorm", "auto", "none"};
    static const char *const followers[] = {"sigmoid", "relu", "gelu", "residual", "none"};
    const bool trains = question->mode == BR_TRAINING;
    if (question->torchao.fusion) {
        question->before = trains ? BR_LAYERNORM : BR_RELU;
        question->after = trains ? BR_SIGMOID : BR_NO_NEIGHBOUR;
    }
    BR_TRY(read_neighbour(arguments, "before", BR_NAMES(producers), &question->before));
    BR_TRY(read_neighbour(arguments, "after", BR_NAMES(followers), &question->after));
    const char *before = br_value(arguments, "before");
    question->follows_model = before && br_same_name(before, "auto");
    question->unfused = br_value(arguments, "unfused");
    if (question->follows_model && !br_value(arguments, "model") && !br_value(arguments, "shapes"))
        return br_invalid(
            arguments->error,
            "--before auto needs the architecture: give --model, or --shapes with a column before");
    const char *device = br_value(arguments, "device");
    const bool casts_eagerly = trains && device && strcmp(device, "cpu") != 0;
    if (question->unfused && !casts_eagerly && !question->before && !question->follows_model &&
        !(trains && question->after && question->after != BR_RESIDUAL))
        return br_invalid(arguments->error,
                          "--unfused needs --before; without a producer the cast is alone anyway");
    return BITROOF_OK;
}

static bitroof_status read_extent(const br_arguments *arguments, const char *flag, int64_t *size)
{
    if (!br_value(arguments, flag))
        return br_invalid(arguments->error, "--%s is missing: %s needs it", flag,
                          br_value(arguments, "op-name"));
    return br_read_size(arguments, flag, size);
}

static bitroof_status refuse_with_convolution(const br_arguments *arguments, br_mode mode)
{
    static const br_flag for_linear_layers[] = {{.name = "measure"}, {.name = "model"},
                                                {.name = "before"},  {.name = "after"},
                                                {.name = "unfused"}, {0}};
    if (mode == BR_TRAINING)
        return br_invalid(arguments->error,
                          "--op-name: a convolution is predicted for inference only");
    return br_refuse_flags(arguments, for_linear_layers, "does not apply to a convolution");
}

static bitroof_status read_convolution(const br_arguments *arguments, br_question *question)
{
    static const char *const operations[] = {"linear", "conv2d", "conv3d"};
    br_convolution *convolution = &question->convolution;
    int operation = 0;
    BR_TRY(br_read_name(arguments, "op-name", BR_NAMES(operations), "operation", &operation));
    if (operation == 0)
        return br_refuse_flags(arguments, br_convolution_flags + 1,
                               "needs --op-name conv2d or conv3d");
    BR_TRY(refuse_with_convolution(arguments, question->mode));
    *convolution = (br_convolution){.axes = operation + 1, .stride = 1};
    if (convolution->axes < BR_SPATIAL_AXES && br_value(arguments, "D"))
        return br_invalid(arguments->error, "--D needs --op-name conv3d");
    for (int axis = BR_SPATIAL_AXES - convolution->axes; axis < BR_SPATIAL_AXES; axis++)
        BR_TRY(read_extent(arguments, br_spatial_axis_names[axis], &convolution->extent[axis]));
    BR_TRY(read_extent(arguments, "kernel-size", &convolution->kernel_size));
    BR_TRY(br_read_size(arguments, "stride", &convolution->stride));
    const char *padding = br_value(arguments, "padding");
    if (padding && strcmp(padding, "0") != 0)
        BR_TRY(read_extent(arguments, "padding", &convolution->padding));
    if (question->torchao.fusion)
        br_tell("--enable-fusion-modeling has no meaning for a convolution, and is ignored");
    question->torchao.fusion = false;
    return BITROOF_OK;
}

static bitroof_status read_recipes(const br_arguments *arguments, br_roofline_request *request)
{
    const br_recipe *first = &br_recipes[BR_FIRST_QUANTIZED_RECIPE];
    const br_question *question = &request->question;
    const bool convolves = question->convolution.axes;
    br_list chosen;
    BR_TRY(br_name_list(arguments, "recipe", convolves ? "tensorwise" : "rowwise",
                        (br_names)BR_QUANTIZED_RECIPES, "recipe", &chosen));
    for (int i = 0; i < chosen.count; i++) {
        const br_recipe *recipe = first + chosen.items[i];
        const char *other_mode = br_mode_names[!question->mode];
        if (convolves && recipe != &br_recipes[BR_RECIPE_TENSORWISE])
            return br_invalid(arguments->error, "--%s: a convolution takes only tensorwise",
                              br_spelling(arguments, "recipe"));
        if (!recipe->has_mode[question->mode])
            return br_invalid(arguments->error, "--%s: %s is a recipe for %s only; use --mode %s",
                              br_spelling(arguments, "recipe"), recipe->name, other_mode,
                              other_mode);
        request->recipes[request->recipe_count++] = recipe;
    }
    return BITROOF_OK;
}

static bitroof_status read_tiles(const br_arguments *arguments, br_roofline_request *request)
{
    static const char *const operands[] = {"weight", "all"};
    int index = -1;
    BR_TRY(br_read_name(arguments, "mx-tiles", BR_NAMES(operands), "choice", &index));
    request->question.torchao.tiles = BR_WEIGHT_TILES + index;
    bool applies = false;
    for (int i = 0; i < request->recipe_count; i++)
        applies |= request->recipes[i] == &br_recipes[BR_RECIPE_MXFP8];
    if (index >= 0 && (!applies || request->question.mode != BR_TRAINING))
        return br_invalid(arguments->error, "--%s: 32x32 tiles need mxfp8 and --mode training",
                          br_spelling(arguments, "mx-tiles"));
    return BITROOF_OK;
}

static bitroof_status read_fp8(const br_arguments *arguments)
{
    int index = 0;
    BR_TRY(br_read_name(arguments, "fp8", BR_NAMES(br_fp8_names), "fp8 type", &index));
    if (index > 0 && br_value(arguments, "measure"))
        return br_invalid(arguments->error,
                          "--fp8: --measure runs each recipe's own types; `bitroof bench gemm "
                          "--fp8 %s` measures this one",
                          br_fp8_names[index]);
    if (index > 0)
        br_caveat("%s moves as many bytes as e4m3fn, so the predictions are the same",
                  br_fp8_names[index]);
    return BITROOF_OK;
}

bitroof_status br_read_request(const br_arguments *arguments, br_roofline_request *request)
{
    br_question *question = &request->question;
    int mode = BR_INFERENCE;
    BR_TRY(br_read_name(arguments, "mode", BR_NAMES(br_mode_names), "mode", &mode));
    question->mode = mode;
    question->torchao.fusion = br_value(arguments, "enable-fusion-modeling");
    BR_TRY(read_convolution(arguments, question));
    BR_TRY(read_neighbours(arguments, question));
    BR_TRY(read_recipes(arguments, request));
    BR_TRY(read_fp8(arguments));
    return read_tiles(arguments, request);
}
