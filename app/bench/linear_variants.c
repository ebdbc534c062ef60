#include "bench/linear_variants.h"

#include "io/console.h"

static bitroof_status refuse_unused(const br_training_options *chosen, br_error *error)
{
    static const char *const flags[BR_SCALERS] = {"--scaling-type-x", "--scaling-type-w",
                                                  "--scaling-type-dL-dY"};
    const br_list *recipes = &chosen->recipes;
    bool any_static = false, any_delayed = false, any_mx = false;
    for (int tensor = 0; tensor < BR_SCALERS; tensor++) {
        any_static |= br_list_has(&chosen->scaling_types[tensor], BITROOF_SCALING_STATIC);
        any_delayed |= br_list_has(&chosen->scaling_types[tensor], BITROOF_SCALING_DELAYED);
        if ((any_static || any_delayed) && !br_list_has(recipes, BITROOF_LINEAR_TENSORWISE))
            return br_invalid(error,
                              "%s: %s scaling needs --recipe tensorwise; %s is always dynamic",
                              flags[tensor], any_delayed ? "delayed" : "static",
                              br_linear_recipes[recipes->items[0]]->name);
    }
    for (int i = 0; i < recipes->count; i++)
        any_mx |= br_linear_is_mx((bitroof_linear_recipe)recipes->items[i]);
    if (chosen->static_scale > 0 && !any_static)
        return br_invalid(
            error, "--static-scale needs a static scaling type, such as --scaling-type-x static");
    if (chosen->history && !any_delayed)
        return br_invalid(
            error, "--history needs a delayed scaling type, such as --scaling-type-x delayed");
    if (chosen->mx_scales.count && !any_mx)
        return br_invalid(error, "--mx-scale needs --recipe mxfp8 or mxfp4");
    return BITROOF_OK;
}

static void add_variant(const br_training_options *chosen, bitroof_linear_options options,
                        GArray *variants)
{
    for (int i = 0; i < chosen->fast_accum.count; i++) {
        options.fast_accum = (int)chosen->fast_accum.items[i];
        g_array_append_val(variants, options);
    }
}

static void add_scaling_mixes(const br_training_options *chosen, bitroof_linear_options options,
                              GArray *variants)
{
    const br_list *types = chosen->scaling_types;
    bitroof_scaling_type *mixed = options.scaling_type;
    for (int mix = 0; mix < types[0].count * types[1].count * types[2].count; mix++) {
        for (int tensor = BR_SCALERS - 1, rest = mix; tensor >= 0; rest /= types[tensor--].count)
            mixed[tensor] = (bitroof_scaling_type)types[tensor].items[rest % types[tensor].count];
        if (!chosen->pairs_scaling_types || (mixed[0] == mixed[1] && mixed[1] == mixed[2]))
            add_variant(chosen, options, variants);
    }
}

static void add_recipe(const br_training_options *chosen, bitroof_linear_options options,
                       GArray *variants)
{
    if (options.recipe == BITROOF_LINEAR_TENSORWISE) {
        add_scaling_mixes(chosen, options, variants);
        return;
    }
    const int rules = br_linear_is_mx(options.recipe) ? chosen->mx_scales.count : 1;
    for (int rule = 0; rule < rules; rule++) {
        options.mx_scale = (bitroof_mx_scale)chosen->mx_scales.items[rule];
        add_variant(chosen, options, variants);
    }
}

bitroof_status br_list_linear_variants(const br_training_options *chosen, bool on_gpu,
                                       GArray *variants, br_error *error)
{
    br_training_options completed = *chosen;
    if (!on_gpu && chosen->fast_accum.count)
        br_tell("--fast_accum_filter has no meaning on a CPU, and is ignored");
    if (!on_gpu || !chosen->fast_accum.count)
        completed.fast_accum = on_gpu ? (br_list){2, {true, false}} : (br_list){1, {false}};
    if (!chosen->mx_scales.count)
        completed.mx_scales = (br_list){1, {BITROOF_MX_RCEIL}};
    BR_TRY(refuse_unused(chosen, error));
    bitroof_linear_options options;
    bitroof_linear_options_init(&options, sizeof options);
    for (int tensor = 0; chosen->static_scale > 0 && tensor < BR_SCALERS; tensor++)
        options.static_scale[tensor] = chosen->static_scale;
    if (chosen->history)
        options.history_length = chosen->history;
    options.recipe = BITROOF_LINEAR_UNQUANTIZED;
    g_array_append_val(variants, options);
    for (int i = 0; i < chosen->recipes.count; i++) {
        options.recipe = (bitroof_linear_recipe)chosen->recipes.items[i];
        add_recipe(&completed, options, variants);
    }
    return BITROOF_OK;
}
