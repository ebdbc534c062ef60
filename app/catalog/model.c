#include "catalog/model.h"

#include <inttypes.h>

static bitroof_status check_axis(const br_weight_axis *axis, int64_t ranks, br_error *error)
{
    if (axis->sharding == BR_SPLIT && axis->units % ranks)
        return br_invalid(error, "%" PRId64 " does not divide %s, which is %" PRId64, ranks,
                          axis->key, axis->units);
    if (axis->sharding == BR_SPLIT_OR_COPY && axis->units % ranks && ranks % axis->units)
        return br_invalid(
            error, "%" PRId64 " neither divides %s, which is %" PRId64 ", nor is a multiple of it",
            ranks, axis->key, axis->units);
    return BITROOF_OK;
}

static bitroof_status check_axes(const br_model *model, int64_t ranks, br_error *error)
{
    for (int i = 0; i < model->block_count; i++) {
        for (const br_weight *weight = model->blocks[i].weights; weight->name; weight++) {
            BR_TRY(check_axis(&weight->k, ranks, error));
            BR_TRY(check_axis(&weight->n, ranks, error));
        }
    }
    return BITROOF_OK;
}

/* No more ranks than this can each have a unit of every axis that is split. */
static int64_t most_ranks(const br_model *model)
{
    int64_t most = INT64_MAX;
    for (int i = 0; i < model->block_count; i++)
        for (const br_weight *weight = model->blocks[i].weights; weight->name; weight++)
            most = weight->n.sharding == BR_SPLIT ? br_min(most, weight->n.units) : most;
    return most;
}

bitroof_status br_check_ranks(const br_model *model, int64_t ranks, br_error *error)
{
    br_error cause, ignored;
    if (check_axes(model, ranks, &cause) == BITROOF_OK)
        return BITROOF_OK;
    const int64_t most = most_ranks(model);
    int64_t fewer = br_min(ranks, most), more = ranks;
    while (fewer > 1 && check_axes(model, fewer, &ignored) != BITROOF_OK)
        fewer--;
    while (more <= most && check_axes(model, more, &ignored) != BITROOF_OK)
        more++;
    if (more > most)
        return br_invalid(error, "%.200s; the most that works is %" PRId64, cause.message, fewer);
    return br_invalid(error, "%.200s; the nearest that work are %" PRId64 " and %" PRId64,
                      cause.message, fewer, more);
}

/* The size of one rank's part. */
static int64_t shard_of(br_weight_axis axis, int64_t ranks)
{
    return br_ceil_div(axis.units, axis.sharding == BR_WHOLE ? 1 : ranks) * axis.unit_size;
}

double br_embedding_bytes(const br_model *model, int64_t ranks)
{
    return (double)(2 * shard_of(model->embedding.k, ranks) * shard_of(model->embedding.n, ranks));
}

/* What all the layers of a block have in common. Tokens are taken to spread evenly, over as many
 * experts as they can reach. */
static br_layer common_part(const br_model_block *block, int64_t tokens)
{
    if (!block->experts)
        return (br_layer){
            .shape.m = tokens, .tokens = tokens, .count = block->layers, .active = block->layers};
    const int64_t routed = tokens * block->experts_per_token;
    const int64_t reached = br_min(routed, block->experts);
    return (br_layer){.shape.m = br_ceil_div(routed, block->experts),
                      .tokens = tokens,
                      .count = block->layers * block->experts,
                      .active = block->layers * reached,
                      .experts = reached};
}

static void add_part(br_layer *layer, const br_weight *weight, int64_t ranks)
{
    struct br_layer_part *part = layer->parts;
    while (part->module)
        part++;
    *part = (struct br_layer_part){weight->module, shard_of(weight->n, ranks)};
    layer->shape.n += part->n;
}

/* An engine runs fused weights as one matrix, and an expert's in one kernel. So each such set has
 * one format, and gets one of the block's decisions. */
static int decision_of(const br_model *model, const br_model_block *block, int weight)
{
    const int first_of_block = 1 + (int)(block - model->blocks) * BR_MAX_BLOCK_WEIGHTS;
    if (block->experts)
        return first_of_block;
    const br_weight *own = &block->weights[weight];
    return own->fused_name ? first_of_block + weight - own->shares_input : 0;
}

static bitroof_status add_block(const br_model *model, const br_model_block *block,
                                br_deployment deployment, int64_t tokens, br_layers *layers,
                                br_error *error)
{
    int64_t layer_of[BR_MAX_BLOCK_WEIGHTS]; /* each weight's index among the layers */
    for (int i = 0; block->weights[i].name; i++) {
        const br_weight *weight = &block->weights[i];
        const bool is_fused = deployment.fuses && weight->fused_name;
        layer_of[i] = layers->count;
        const int64_t first_reader = layer_of[i - weight->shares_input];
        if (is_fused && weight->shares_input) {
            add_part(&layers->items[first_reader], weight, deployment.ranks);
            continue;
        }
        br_layer layer = common_part(block, tokens);
        g_snprintf(layer.name, sizeof layer.name, "%s%s", block->prefix,
                   is_fused ? weight->fused_name : weight->name);
        layer.shape.k = shard_of(weight->k, deployment.ranks);
        layer.producer = weight->producer;
        layer.shares_input = (int)(layers->count - first_reader);
        layer.splits_n = weight->n.sharding != BR_WHOLE && deployment.ranks > 1;
        layer.stays_wide = br_is_head_or_router(layer.name);
        layer.decision = decision_of(model, block, i);
        add_part(&layer, weight, deployment.ranks);
        BR_TRY(br_add_layer(layers, &layer, error));
    }
    return BITROOF_OK;
}

bitroof_status br_add_model_layers(const br_model *model, br_deployment deployment, int64_t tokens,
                                   br_layers *layers, br_error *error)
{
    for (int i = 0; i < model->block_count; i++)
        BR_TRY(add_block(model, &model->blocks[i], deployment, tokens, layers, error));
    return BITROOF_OK;
}
