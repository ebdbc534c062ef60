#include "cli/gemm_sweep.h"

#include "core/array.h"

#include <stdlib.h>

/* Scales along K interrupt the sum, which leaves nothing for fast accumulation to skip. */
bool br_uses_fast_accum(const br_bench *bench, const br_recipe *recipe)
{
    return br_bench_is_on_gpu(bench) && recipe->arithmetic == BR_ARITHMETIC_FP8 &&
           recipe->w->block_cols == BITROOF_WHOLE_AXIS &&
           !br_value(bench->run->arguments, "disable-fast-accum");
}

void br_apply_gemm_flags(br_bench *bench)
{
    const br_arguments *arguments = bench->run->arguments;
    for (const br_flag *flag = br_gemm_flags; flag->name && !br_bench_is_on_gpu(bench); flag++)
        if (br_value(arguments, flag->name))
            br_tell("--%s has no meaning on a CPU, and is ignored", flag->name);
    bench->options.with_launches =
        br_bench_is_on_gpu(bench) && br_value(arguments, "no-cuda-graph");
}

int br_add_variant(br_gemm_sweep *sweep, br_gemm_case variant)
{
    variant.fast_accum = br_uses_fast_accum(sweep->bench, variant.recipe);
    sweep->variants[sweep->variant_count] = variant;
    return sweep->variant_count++;
}

bool br_variant_suits(const br_gemm_case *variant, br_shape shape)
{
    br_error ignored;
    return br_check_recipe_depth(variant->recipe, shape.k, &ignored) == BITROOF_OK;
}

static int case_count(const br_gemm_sweep *sweep)
{
    return sweep->bench->setting_count * sweep->variant_count;
}

/* Its cases are in the order of the settings, and last until the next call. */
static br_gemm_group group_of(const br_gemm_sweep *sweep, int64_t step)
{
    const br_layer *layer = &sweep->layers->items[sweep->layer_of_shape[step / sweep->repeats]];
    br_gemm_group group = {layer->shape, sweep->step_cases, 0, &sweep->bench->options};
    for (int i = 0; i < case_count(sweep); i++) {
        const br_setting *setting = &sweep->bench->settings[i / sweep->variant_count];
        br_gemm_case gemm = sweep->variants[i % sweep->variant_count];
        gemm.context = setting->device->context;
        gemm.cache = setting->cache;
        if (br_variant_suits(&gemm, group.shape))
            sweep->step_cases[group.count++] = gemm;
    }
    return group;
}

static void plan_step(void *user, int64_t step, br_step_plan *plan)
{
    const br_gemm_sweep *sweep = user;
    const br_gemm_group group = group_of(sweep, step);
    const br_bench *bench = sweep->bench;
    br_name_step(plan, group.shape);
    plan->bytes = br_gemm_bytes(&group);
    for (int i = 0; i < group.count; i++) {
        const br_cost cost = br_gemm_cost(group.shape, &group.cases[i]);
        plan->seconds += br_candidate_seconds(
            bench, &bench->settings[i * bench->setting_count / group.count], &cost);
    }
}

static bitroof_status measure_step(void *user, int64_t step)
{
    const br_gemm_sweep *sweep = user;
    const br_gemm_group group = group_of(sweep, step);
    BR_TRY(br_measure_gemms(&group, sweep->bench->random, sweep->step_outcomes,
                            &sweep->bench->run->error));
    const br_gemm_outcome *next = sweep->step_outcomes;
    for (int i = 0; i < case_count(sweep); i++)
        if (br_variant_suits(&sweep->variants[i % sweep->variant_count], group.shape))
            sweep->outcomes[step * case_count(sweep) + i] = *next++;
    return BITROOF_OK;
}

/* Any order will do, as long as equal shapes are neighbours with the first of them in front. */
static int compare_layers(const void *a, const void *b, void *layers)
{
    const int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    const br_layer *items = layers;
    const int order = memcmp(&items[first].shape, &items[second].shape, sizeof(br_shape));
    return order ? order : br_order_of(first, second);
}

/* Numbers the distinct shapes in the order of their first use, and returns how many there are. */
static int64_t number_shapes(br_gemm_sweep *sweep)
{
    const br_layers *layers = sweep->layers;
    int64_t *sorted = sweep->layer_of_shape, *first_alike = sweep->shape_of_layer, shapes = 0;
    for (int64_t i = 0; i < layers->count; i++)
        sorted[i] = i;
    qsort_r(sorted, (size_t)layers->count, sizeof *sorted, compare_layers, layers->items);
    for (int64_t i = 0; i < layers->count; i++) {
        const bool repeats = i > 0 && br_same_shape(layers->items[sorted[i]].shape,
                                                    layers->items[sorted[i - 1]].shape);
        first_alike[sorted[i]] = repeats ? first_alike[sorted[i - 1]] : sorted[i];
    }
    for (int64_t layer = 0; layer < layers->count; layer++) {
        const int64_t first = first_alike[layer];
        if (first == layer)
            sweep->layer_of_shape[shapes] = layer;
        sweep->shape_of_layer[layer] = first == layer ? shapes++ : sweep->shape_of_layer[first];
    }
    return shapes;
}

bitroof_status br_run_gemm_sweep(br_gemm_sweep *sweep, int64_t rows)
{
    br_bench *bench = sweep->bench;
    for (int i = 0; i < sweep->variant_count; i++)
        BR_TRY(br_check_recipe_device(sweep->variants[i].recipe, br_bench_device(bench),
                                      &bench->run->error));
    br_apply_gemm_flags(bench);
    const size_t layers = (size_t)sweep->layers->count, cases = (size_t)case_count(sweep);
    sweep->shape_of_layer = calloc(layers, sizeof(int64_t));
    sweep->layer_of_shape = calloc(layers, sizeof(int64_t));
    sweep->outcomes = calloc(layers * (size_t)sweep->repeats, cases * sizeof *sweep->outcomes);
    sweep->step_cases = calloc(cases, sizeof *sweep->step_cases);
    sweep->step_outcomes = calloc(cases, sizeof *sweep->step_outcomes);
    if (!sweep->shape_of_layer || !sweep->layer_of_shape || !sweep->outcomes ||
        !sweep->step_cases || !sweep->step_outcomes)
        return br_no_memory(&bench->run->error);
    const br_steps steps = {number_shapes(sweep) * sweep->repeats, rows, sweep, plan_step,
                            measure_step};
    return br_run_steps(bench, &steps);
}

int64_t br_step_of_layer(const br_gemm_sweep *sweep, int64_t layer, int64_t repeat)
{
    return sweep->shape_of_layer[layer] * sweep->repeats + repeat;
}

const br_gemm_outcome *br_sweep_outcomes(const br_gemm_sweep *sweep, int64_t step, int setting)
{
    return sweep->outcomes + step * case_count(sweep) + (int64_t)setting * sweep->variant_count;
}

void br_free_gemm_sweep(br_gemm_sweep *sweep)
{
    free(sweep->shape_of_layer);
    free(sweep->layer_of_shape);
    free(sweep->outcomes);
    free(sweep->step_cases);
    free(sweep->step_outcomes);
}
