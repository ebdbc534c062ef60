#include "cli/layer_sweep.h"

#include "cli/gemm_sweep.h"
#include "core/array.h"

#include <stdlib.h>

typedef struct br_swept_case {
    br_layer_case layer;
    int64_t order; /* in which it was added */
    int64_t step;
} swept_case;

/* The cases that differ only in their recipe. bf16 is the first recipe. */
typedef struct br_layer_step {
    int64_t first_case, order, first_outcome;
    int recipe_count;
    const br_recipe *recipes[BR_RECIPE_COUNT];
} layer_step;

bitroof_status br_add_layer_case(br_layer_sweep *sweep, const br_layer_case *layer)
{
    br_error ignored;
    if (br_check_layer_case(layer, &ignored) != BITROOF_OK)
        return BITROOF_OK;
    swept_case *cases = br_with_room(sweep->cases, sweep->count, &sweep->capacity, sizeof *cases);
    if (!cases)
        return br_no_memory(&sweep->bench->run->error);
    sweep->cases = cases;
    sweep->cases[sweep->count] = (swept_case){br_simplest_layer_case(*layer), sweep->count, 0};
    sweep->count++;
    return BITROOF_OK;
}

static int compare_without_recipes(const void *first, const void *second)
{
    const br_layer_case *a = &((const swept_case *)first)->layer,
                        *b = &((const swept_case *)second)->layer;
    const int64_t keys[][2] = {{a->shape.m, b->shape.m}, {a->shape.k, b->shape.k},
                               {a->shape.n, b->shape.n}, {a->mode, b->mode},
                               {a->before, b->before},   {a->after, b->after},
                               {a->unfused, b->unfused}, {a->shares_input, b->shares_input}};
    for (int i = 0; i < BR_COUNT(keys); i++)
        if (keys[i][0] != keys[i][1])
            return br_order_of(keys[i][0], keys[i][1]);
    return 0;
}

static int compare_steps(const void *a, const void *b)
{
    return br_order_of(((const layer_step *)a)->order, ((const layer_step *)b)->order);
}

/* recipe_count where the step lacks it. */
static int index_of(const layer_step *step, const br_recipe *recipe)
{
    int index = 0;
    while (index < step->recipe_count && step->recipes[index] != recipe)
        index++;
    return index;
}

static bool starts_step(const br_layer_sweep *sweep, int64_t index)
{
    return index == 0 || compare_without_recipes(&sweep->cases[index - 1], &sweep->cases[index]);
}

/* Steps run in the order of their first use, so that an interrupted sweep has the first rows.
 * Returns how many there are. */
static int64_t form_steps(br_layer_sweep *sweep)
{
    int64_t count = 0;
    qsort(sweep->cases, (size_t)sweep->count, sizeof *sweep->cases, compare_without_recipes);
    for (int64_t i = 0; i < sweep->count; i++) {
        const swept_case *each = &sweep->cases[i];
        if (starts_step(sweep, i))
            sweep->steps[count++] =
                (layer_step){i, each->order, 0, 1, {&br_recipes[BR_RECIPE_BF16]}};
        layer_step *step = &sweep->steps[count - 1];
        step->order = br_min(step->order, each->order);
        if (index_of(step, each->layer.recipe) == step->recipe_count)
            step->recipes[step->recipe_count++] = each->layer.recipe;
    }
    qsort(sweep->steps, (size_t)count, sizeof *sweep->steps, compare_steps);
    return count;
}

/* Returns how many outcomes there are. */
static int64_t link_steps(br_layer_sweep *sweep, int64_t count)
{
    int64_t outcomes = 0;
    for (int64_t index = 0; index < count; index++) {
        layer_step *step = &sweep->steps[index];
        step->first_outcome = outcomes;
        outcomes += (int64_t)step->recipe_count * sweep->bench->setting_count;
        int64_t i = step->first_case;
        do
            sweep->cases[i++].step = index;
        while (i < sweep->count && !starts_step(sweep, i));
    }
    return outcomes;
}

/* Its runs are in the order of the settings, and last until the next call. */
static br_layer_group group_of(const br_layer_sweep *sweep, const layer_step *step)
{
    const br_bench *bench = sweep->bench;
    const br_layer_group group = {sweep->cases[step->first_case].layer, sweep->runs,
                                  step->recipe_count * bench->setting_count, &bench->options};
    for (int i = 0; i < group.count; i++) {
        const br_setting *setting = &bench->settings[i / step->recipe_count];
        const br_recipe *recipe = step->recipes[i % step->recipe_count];
        sweep->runs[i] = (br_layer_run){setting->device->context, setting->cache, recipe,
                                        br_uses_fast_accum(bench, recipe)};
    }
    return group;
}

static void plan_step(void *user, int64_t index, br_step_plan *plan)
{
    const br_layer_sweep *sweep = user;
    const layer_step *step = &sweep->steps[index];
    const br_layer_group group = group_of(sweep, step);
    br_name_step(plan, group.layer.shape);
    plan->bytes = br_layer_bytes(&group);
    for (int run = 0; run < group.count; run++) {
        const br_setting *setting = &sweep->bench->settings[run / step->recipe_count];
        br_cost cost;
        for (br_span span = 0; span < BR_SPAN_COUNT; span++)
            if (br_layer_span_cost(&group, run, span, &cost))
                plan->seconds += br_candidate_seconds(sweep->bench, setting, &cost);
    }
}

static bitroof_status measure_step(void *user, int64_t index)
{
    const br_layer_sweep *sweep = user;
    const layer_step *step = &sweep->steps[index];
    const br_layer_group group = group_of(sweep, step);
    return br_measure_layers(&group, sweep->bench->random, sweep->outcomes + step->first_outcome,
                             &sweep->bench->run->error);
}

bitroof_status br_run_layer_sweep(br_layer_sweep *sweep, int64_t rows)
{
    br_bench *bench = sweep->bench;
    br_error *error = &bench->run->error;
    for (int64_t i = 0; i < sweep->count; i++)
        BR_TRY(br_check_recipe_device(sweep->cases[i].layer.recipe, br_bench_device(bench), error));
    br_apply_gemm_flags(bench);
    sweep->steps = calloc((size_t)sweep->count + 1, sizeof *sweep->steps);
    sweep->runs = calloc((size_t)bench->setting_count * BR_RECIPE_COUNT, sizeof *sweep->runs);
    if (!sweep->steps || !sweep->runs)
        return br_no_memory(error);
    const br_steps steps = {sweep->count ? form_steps(sweep) : 0, rows, sweep, plan_step,
                            measure_step};
    sweep->outcomes = calloc((size_t)link_steps(sweep, steps.count) + 1, sizeof *sweep->outcomes);
    if (!sweep->outcomes)
        return br_no_memory(error);
    return br_run_steps(bench, &steps);
}

bool br_find_layer_measurement(const br_layer_sweep *sweep, const br_layer_case *layer, int setting,
                               br_layer_measurement *measurement, br_notes *notes)
{
    const swept_case wanted = {.layer = br_simplest_layer_case(*layer)};
    const swept_case *found = sweep->count ? bsearch(&wanted, sweep->cases, (size_t)sweep->count,
                                                     sizeof wanted, compare_without_recipes)
                                           : NULL;
    if (!found || !br_row_is_due(&sweep->bench->ledger, found->step))
        return false;
    const layer_step *step = &sweep->steps[found->step];
    const int recipe = index_of(step, layer->recipe);
    if (recipe == step->recipe_count)
        return false;
    const br_layer_outcome *outcomes =
        sweep->outcomes + step->first_outcome + (int64_t)setting * step->recipe_count;
    *measurement = (br_layer_measurement){outcomes[0], outcomes[recipe],
                                          br_uses_fast_accum(sweep->bench, layer->recipe)};
    if (!notes)
        return true;
    const br_layer_outcome *sides[] = {&measurement->bf16, &measurement->low};
    for (int i = 0; i < BR_COUNT(sides); i++)
        br_note_timing(notes, &sweep->bench->settings[setting], &sides[i]->cost,
                       &sides[i]->spans[BR_SPAN_WHOLE]);
    const char *note = br_layer_note(layer, br_bench_is_on_gpu(sweep->bench));
    if (note)
        br_add_note(notes, "%s", note);
    return true;
}

void br_free_layer_sweep(br_layer_sweep *sweep)
{
    free(sweep->cases);
    free(sweep->steps);
    free(sweep->runs);
    free(sweep->outcomes);
}
