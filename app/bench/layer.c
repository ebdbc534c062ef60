#include "bench/layer_job.h"

#include <stdlib.h>

static const br_layer_method *const methods[BR_MODE_COUNT] = {
    [BR_INFERENCE] = &br_inference_method, [BR_TRAINING] = &br_training_method};

static bitroof_status check_neighbours(const br_layer_case *layer, br_error *error)
{
    if (layer->before == BR_RESIDUAL)
        return br_invalid(error, "residual needs to come after the layer");
    if (layer->after == BR_SILU_MUL || layer->after == BR_LAYERNORM || layer->after == BR_RMSNORM)
        return br_invalid(error, "%s needs to come before the layer",
                          br_neighbour_names[layer->after]);
    return BITROOF_OK;
}

bitroof_status br_check_layer_case(const br_layer_case *layer, br_error *error)
{
    const br_recipe *recipe = layer->recipe;
    if (recipe->out_format != BITROOF_BF16)
        return br_invalid(error, "%s needs another baseline than bf16", recipe->name);
    if (!recipe->has_mode[layer->mode])
        return br_invalid(error, "%s needs another mode than %s", recipe->name,
                          br_mode_names[layer->mode]);
    BR_TRY(check_neighbours(layer, error));
    return layer->mode == BR_TRAINING ? br_check_training_case(layer, error)
                                      : br_check_recipe_depth(recipe, layer->shape.k, error);
}

/* The training linear casts its own x, even one that it shares. */
br_layer_case br_simplest_layer_case(br_layer_case layer)
{
    if (layer.shares_input)
        layer.before = BR_NO_NEIGHBOUR;
    layer.shares_input &= layer.mode == BR_INFERENCE;
    layer.unfused &= br_can_fuse(&layer);
    return layer;
}

const char *br_layer_note(const br_layer_case *layer, bool on_gpu)
{
    const br_recipe *recipe = layer->recipe;
    const br_layer_case simplest = br_simplest_layer_case(*layer);
    const bool needs_amax = br_scheme_needs_tensor_amax(recipe->x) && !recipe->static_tensor_scale;
    if (layer->mode == BR_TRAINING && layer->shares_input)
        return "measured with its own cast of the shared x";
    if (layer->mode == BR_TRAINING && layer->unfused && on_gpu && recipe->x->scale_format)
        return "measured with bitroof's cast kernels, which are not eager PyTorch's";
    if (!br_can_fuse(&simplest) || simplest.unfused || !recipe->x->scale_format)
        return NULL;
    if (layer->mode == BR_INFERENCE && needs_amax)
        return "x's scale needs all of x, so its cast is measured as a pass after the producer";
    if (layer->mode == BR_TRAINING && on_gpu && !needs_amax)
        return "measured unfused: on a GPU one kernel casts both ways, after the neighbour";
    return NULL;
}

bool br_layer_span_cost(const br_layer_group *group, int run, br_span span, br_cost *cost)
{
    return methods[group->layer.mode]->span_cost(group, run, span, cost);
}

int64_t br_layer_bytes(const br_layer_group *group)
{
    return br_size_sum(br_layer_job_bytes(&group->layer), methods[group->layer.mode]->bytes(group));
}

/* The last run has the best instruction set and the most threads, as the flags are usually given.
 */
bitroof_status br_measure_layers(const br_layer_group *group, const br_random *random,
                                 br_layer_outcome *outcomes, br_error *error)
{
    bitroof_context *builder = group->runs[group->count - 1].context;
    BR_TRY(br_check_memory(builder, br_layer_bytes(group), error));
    br_layer_job *job = calloc(1, sizeof *job);
    if (!job)
        return br_no_memory(error);
    job->group = group;
    job->builder = builder;
    job->random = *random;
    bitroof_status status = br_open_layer_job(job);
    if (status == BITROOF_OK)
        status = methods[group->layer.mode]->measure(job, outcomes, error);
    else
        *error = *br_error_of(builder);
    for (int run = 0; run < group->count; run++)
        br_layer_span_cost(group, run, BR_SPAN_WHOLE, &outcomes[run].cost);
    br_close_layer_job(job);
    free(job);
    return status;
}
