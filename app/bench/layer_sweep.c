#include "bench/layer_sweep.h"

#include <inttypes.h>

static br_layer_group group_of(const br_step *step)
{
    const br_layer_list *list = step->user;
    br_layer_run *runs = g_new(br_layer_run, step->count);
    for (int i = 0; i < step->count; i++) {
        const br_case *each = &step->cases[i];
        const br_recipe *recipe = &br_recipes[each->variant];
        runs[i] = (br_layer_run){each->context, each->setting->cache, recipe,
                                 br_accumulates_fast(step->rig, recipe)};
    }
    return (br_layer_group){br_simplest_layer_case(list->layers[step->subject]), runs, step->count,
                            &step->rig->options};
}

static char *name_step(const br_step *step)
{
    const br_layer_list *list = step->user;
    return br_name_shape(list->layers[step->subject].shape);
}

static void lay_out(br_step *step)
{
    const br_layer_group group = group_of(step);
    br_count_memory(&step->memory, br_layer_bytes(&group));
    for (int i = 0; i < step->count; i++) {
        br_cost cost;
        br_layer_span_cost(&group, i, BR_SPAN_WHOLE, &step->cases[i].cost);
        for (br_span span = 0; span < BR_SPAN_COUNT; span++)
            if (br_layer_span_cost(&group, i, span, &cost))
                step->seconds += br_seconds_to_measure(step->rig, step->cases[i].setting, &cost);
    }
    g_free((void *)group.runs);
}

static bitroof_status measure(br_step *step)
{
    const br_layer_group group = group_of(step);
    g_autofree br_layer_outcome *outcomes = g_new0(br_layer_outcome, step->count);
    const bitroof_status status =
        br_measure_layers(&group, step->rig->random, outcomes, step->rig->error);
    for (int i = 0; i < step->count; i++) {
        memcpy(step->cases[i].state, outcomes[i].spans, sizeof outcomes[i].spans);
        step->cases[i].timing = outcomes[i].spans[BR_SPAN_WHOLE];
        step->cases[i].sqnr_db = outcomes[i].sqnr_db;
    }
    g_free((void *)group.runs);
    return status;
}

const br_workload br_layer_workload = {.case_bytes = sizeof(br_timing[BR_SPAN_COUNT]),
                                       .name = name_step,
                                       .lay_out = lay_out,
                                       .measure = measure};

int64_t br_list_layer_row(br_sweep *sweep, int64_t index, const br_recipe *recipe, int64_t item,
                          int setting)
{
    const br_layer_list *list = sweep->user;
    br_layer_case layer = br_simplest_layer_case(list->layers[index]);
    layer.recipe = recipe;
    int64_t step = BR_NO_STEP;
    br_error ignored;
    if (br_check_layer_case(&layer, &ignored) == BITROOF_OK) {
        step = br_add_step_once(sweep, index, "%" PRId64 " %" PRId64 " %" PRId64 " %d %d %d %d %d",
                                layer.shape.m, layer.shape.k, layer.shape.n, layer.mode,
                                layer.before, layer.after, layer.unfused, layer.shares_input);
        br_add_variant_to(sweep, step, BR_RECIPE_BF16);
    }
    br_list_row(sweep, step, item, (int)(recipe - br_recipes), setting);
    return step;
}

typedef struct timed_layers {
    int count;
    int64_t *steps; /* of each layer */
    br_layer_times *times;
} timed_layers;

static bitroof_status measure_and_keep(br_step *step)
{
    const br_layer_list *list = step->user;
    const timed_layers *timed = list->user;
    const int settings = step->rig->setting_count;
    BR_TRY(br_layer_workload.measure(step));
    for (int i = 0; i < timed->count * settings; i++) {
        const br_setting *setting = &step->rig->settings[i % settings];
        const int variant = (int)(list->layers[i / settings].recipe - br_recipes);
        if (timed->steps[i / settings] == timed->steps[step->subject])
            timed->times[i] = (br_layer_times){br_find_case(step, BR_RECIPE_BF16, setting)->timing,
                                               br_find_case(step, variant, setting)->timing};
    }
    return BITROOF_OK;
}

bitroof_status br_time_layers(br_sweep *sweep, const br_layer_case *layers, int count,
                              br_layer_times *times)
{
    g_autofree int64_t *steps = g_new(int64_t, count);
    br_layer_list list = {layers, &(timed_layers){count, steps, times}};
    br_workload workload = br_layer_workload;
    workload.measure = measure_and_keep;
    sweep->workload = &workload;
    sweep->user = &list;
    for (int i = 0; i < count; i++) {
        BR_TRY(br_check_recipe_device(layers[i].recipe, br_rig_device(&sweep->rig),
                                      &sweep->run->error));
        for (int setting = 0; setting < sweep->rig.setting_count; setting++)
            steps[i] = br_list_layer_row(sweep, i, layers[i].recipe, i, setting);
    }
    return br_run_sweep(sweep);
}
