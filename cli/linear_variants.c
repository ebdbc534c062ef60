#include "cli/linear_variants.h"
#include "catalog/recipe.h"

#include "catalog/scheme.h"
#include "cli/command.h"
#include "io/number.h"

#include <stdlib.h>

const br_flag br_linear_flags[] = {
    {"recipe", "RECIPE,..",
     .help = "tensorwise (the default), rowwise, rowwise_with_gw_hp, blockwise, mxfp8 or mxfp4."},
    {"scaling-type-x", "TYPE,..",
     .help = "dynamic (the default), delayed or static, for tensorwise. Lists multiply."},
    {"scaling-type-w", "TYPE,..", .help = "The same for the weights."},
    {"scaling-type-dL-dY", "TYPE,..", .help = "The same for the output's gradient."},
    {"static-scale", "S",
     .help = "What static scaling multiplies by before the cast. The default is 1."},
    {"history", "N", .help = "How many steps delayed scaling remembers. The default is 16."},
    {"mx-scale", "RULE,..", .help = "For mxfp8 and mxfp4: rceil (the default) or floor."},
    {"fast-accum-filter", "BOOL",
     .help = "On a GPU: True runs only with fast accumulation in y, and False only without. The "
             "default is "
             "both."},
    {0}};

/* Those of float8_experimental's bench_linear_float8.py, and of its successor in torchao. */
const br_alias br_linear_aliases[] = {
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

static const char *const type_flags[BR_SCALERS] = {"scaling-type-x", "scaling-type-w",
                                                   "scaling-type-dL-dY"};

typedef struct choices {
    br_list recipes, types[BR_SCALERS], mx_scales, fast_accum;
    bitroof_linear_options common;
} choices;

static bitroof_status parse_scale(const char *text, float *scale, br_error *error)
{
    char *end;
    *scale = strtof(text, &end);
    return !*end && br_is_usable_scale(*scale)
               ? BITROOF_OK
               : br_invalid(error, "'%.40s' must be a positive, finite number within fp32's range",
                            text);
}

static bitroof_status parse_history(const char *text, int *length, br_error *error)
{
    int64_t steps;
    BR_TRY(br_parse_size(text, &steps, error));
    *length = (int)br_min(steps, BR_MAX_HISTORY);
    return steps <= BR_MAX_HISTORY
               ? BITROOF_OK
               : br_invalid(error, "'%.40s' is more than %d steps", text, BR_MAX_HISTORY);
}

static bitroof_status read_numbers(const br_arguments *arguments, bitroof_linear_options *common)
{
    const char *scale = br_value(arguments, "static-scale"),
               *history = br_value(arguments, "history");
    bitroof_linear_options_init(common, sizeof *common);
    if (scale)
        BR_TRY(br_blame_argument(arguments, "static-scale",
                                 parse_scale(scale, common->static_scale, arguments->error)));
    common->static_scale[2] = common->static_scale[1] = common->static_scale[0];
    return history ? br_blame_argument(
                         arguments, "history",
                         parse_history(history, &common->history_length, arguments->error))
                   : BITROOF_OK;
}

static bitroof_status read_choices(const br_arguments *arguments, bool on_gpu, choices *chosen)
{
    static const char *const truths[] = {"False", "True"};
    const br_names quantized = BR_QUANTIZED_LAYERS;
    BR_TRY(br_name_list(arguments, "recipe", "tensorwise", quantized, "training recipe",
                        &chosen->recipes));
    for (int tensor = 0; tensor < BR_SCALERS; tensor++)
        BR_TRY(br_name_list(arguments, type_flags[tensor], "dynamic",
                            BR_NAMES(br_scaling_type_names), "scaling type",
                            &chosen->types[tensor]));
    BR_TRY(br_name_list(arguments, "mx-scale", "rceil", BR_NAMES(br_mx_scale_names), "scale rule",
                        &chosen->mx_scales));
    BR_TRY(br_name_list(arguments, "fast-accum-filter", "True,False", BR_NAMES(truths), "value",
                        &chosen->fast_accum));
    if (!on_gpu && br_value(arguments, "fast-accum-filter"))
        br_tell("--fast_accum_filter has no meaning on a CPU, and is ignored");
    if (!on_gpu)
        chosen->fast_accum = (br_list){1, {false}};
    return read_numbers(arguments, &chosen->common);
}

static bitroof_status refuse_unused(const br_arguments *arguments, const choices *chosen)
{
    br_error *error = arguments->error;
    bool any_static = false, any_delayed = false;
    for (int tensor = 0; tensor < BR_SCALERS; tensor++) {
        any_static |= br_list_has(&chosen->types[tensor], BITROOF_SCALING_STATIC);
        any_delayed |= br_list_has(&chosen->types[tensor], BITROOF_SCALING_DELAYED);
        if ((any_static || any_delayed) &&
            !br_list_has(&chosen->recipes, BITROOF_LINEAR_TENSORWISE))
            return br_blame_argument(
                arguments, type_flags[tensor],
                br_invalid(error, "%s scaling needs --recipe tensorwise; %s is always dynamic",
                           any_delayed ? "delayed" : "static",
                           br_linear_recipes[chosen->recipes.items[0]]->name));
    }
    if (br_value(arguments, "static-scale") && !any_static)
        return br_invalid(
            error, "--static-scale needs a static scaling type, such as --scaling-type-x static");
    if (br_value(arguments, "history") && !any_delayed)
        return br_invalid(
            error, "--history needs a delayed scaling type, such as --scaling-type-x delayed");
    if (br_value(arguments, "mx-scale") && !br_list_has(&chosen->recipes, BITROOF_LINEAR_MXFP8) &&
        !br_list_has(&chosen->recipes, BITROOF_LINEAR_MXFP4))
        return br_invalid(error, "--mx-scale needs --recipe mxfp8 or mxfp4");
    return BITROOF_OK;
}

static void add_variant(const choices *chosen, bitroof_linear_options options,
                        br_linear_variants *variants)
{
    for (int i = 0; i < chosen->fast_accum.count; i++) {
        options.fast_accum = (int)chosen->fast_accum.items[i];
        variants->items[variants->count++] = options;
    }
}

/* Upstream's flag for all three types pairs them, where the separate flags multiply. */
static void add_mixes(const choices *chosen, bool all_alike, bitroof_linear_options options,
                      br_linear_variants *variants)
{
    const br_list *types = chosen->types;
    for (int mix = 0; mix < types[0].count * types[1].count * types[2].count; mix++) {
        for (int tensor = BR_SCALERS - 1, rest = mix; tensor >= 0; rest /= types[tensor--].count)
            options.scaling_type[tensor] =
                (bitroof_scaling_type)types[tensor].items[rest % types[tensor].count];
        const bitroof_scaling_type *mixed = options.scaling_type;
        if (!all_alike || (mixed[0] == mixed[1] && mixed[1] == mixed[2]))
            add_variant(chosen, options, variants);
    }
}

bitroof_status br_select_linears(const br_arguments *arguments, bool on_gpu,
                                 br_linear_variants *variants)
{
    choices chosen;
    BR_TRY(read_choices(arguments, on_gpu, &chosen));
    BR_TRY(refuse_unused(arguments, &chosen));
    const char *spelling = br_spelling(arguments, type_flags[0]);
    bitroof_linear_options options = chosen.common;
    options.recipe = BITROOF_LINEAR_UNQUANTIZED;
    variants->items[0] = options;
    variants->count = 1;
    for (int i = 0; i < chosen.recipes.count; i++) {
        options.recipe = (bitroof_linear_recipe)chosen.recipes.items[i];
        if (options.recipe == BITROOF_LINEAR_TENSORWISE) {
            add_mixes(&chosen, spelling && br_same_name(spelling, "linear_type_filter"), options,
                      variants);
            continue;
        }
        const int rules = br_linear_is_mx(options.recipe) ? chosen.mx_scales.count : 1;
        for (int rule = 0; rule < rules; rule++) {
            options.mx_scale = (bitroof_mx_scale)chosen.mx_scales.items[rule];
            add_variant(&chosen, options, variants);
        }
    }
    return BITROOF_OK;
}
