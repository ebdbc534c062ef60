#include "catalog/shape.h"

#include "core/array.h"

#include <stdio.h>
#include <stdlib.h>

bitroof_status br_add_layer(br_layers *layers, const br_layer *layer, br_error *error)
{
    if (layers->count == BR_MAX_LAYERS)
        return br_invalid(error, "more than %d shapes; split the sweep", BR_MAX_LAYERS);
    br_layer *items = br_with_room(layers->items, layers->count, &layers->capacity, sizeof *items);
    if (!items)
        return br_no_memory(error);
    layers->items = items;
    layers->items[layers->count++] = *layer;
    return BITROOF_OK;
}

bitroof_status br_add_shape(br_layers *layers, const char *name, br_shape shape, br_error *error)
{
    br_layer layer = {.shape = shape, .tokens = shape.m, .count = 1, .active = 1};
    snprintf(layer.name, sizeof layer.name, "%s", name ? name : "");
    return br_add_layer(layers, &layer, error);
}

typedef struct place {
    int64_t key, index;
} place;

static int compare_places(const void *first, const void *second)
{
    const place *a = first, *b = second;
    return a->key == b->key ? br_order_of(a->index, b->index) : br_order_of(a->key, b->key);
}

static void order_by_first_appearance(const br_layers *layers, place *places)
{
    for (int64_t i = 0; i < layers->count; i++)
        places[i] = (place){layers->items[i].tokens, i};
    qsort(places, (size_t)layers->count, sizeof *places, compare_places);
    place first = places[0];
    for (int64_t i = 0; i < layers->count; i++) {
        first = places[i].key == first.key ? first : places[i];
        places[i].key = first.index;
    }
    qsort(places, (size_t)layers->count, sizeof *places, compare_places);
}

bitroof_status br_group_by_tokens(br_layers *layers, br_error *error)
{
    place *places = calloc((size_t)layers->count, sizeof *places);
    br_layer *grouped = calloc((size_t)layers->count, sizeof *grouped);
    if (!places || !grouped) {
        free(places);
        free(grouped);
        return br_no_memory(error);
    }
    order_by_first_appearance(layers, places);
    for (int64_t i = 0; i < layers->count; i++)
        grouped[i] = layers->items[places[i].index];
    free(places);
    free(layers->items);
    *layers = (br_layers){grouped, layers->count, layers->count};
    return BITROOF_OK;
}

void br_free_layers(br_layers *layers)
{
    free(layers->items);
    *layers = (br_layers){0};
}

/* The sets, and their layers' names, are those of torchao's benchmarks. */
typedef struct br_named_weights {
    const char *name;
    int64_t k, n;
} br_named_weights;

static const br_named_weights llama_2_70b_on_8_gpus[] = {{"attn.wqkv", 8192, 1280},
                                                         {"attn.w0", 1024, 8192},
                                                         {"ffn.w13", 8192, 7168},
                                                         {"ffn.w2", 3584, 8192},
                                                         {0}};

static const br_named_weights deepseek_v3[] = {{"attn.wq_a", 7168, 1536},
                                               {"attn.wq_b", 1536, 24576},
                                               {"attn.wo", 16384, 7168},
                                               {"attn.wkv_a", 7168, 576},
                                               {"attn.wkv_b", 512, 32768},
                                               {"ffn.w1", 7168, 18432},
                                               {"ffn.w2", 18432, 7168},
                                               {"ffn.w3", 7168, 18432},
                                               {"moe.shared_experts.w1", 7168, 2048},
                                               {"moe.shared_experts.w2", 2048, 7168},
                                               {"moe.shared_experts.w3", 7168, 2048},
                                               {0}};

static bitroof_status add_named(const br_shape_set *set, int64_t m, br_layers *layers,
                                br_error *error)
{
    for (const br_named_weights *weights = set->weights; weights->name; weights++)
        BR_TRY(br_add_shape(layers, weights->name, (br_shape){m, weights->k, weights->n}, error));
    return BITROOF_OK;
}

static bitroof_status add_cubes(int halves, br_layers *layers, br_error *error)
{
    for (int64_t power = 1024; power <= 16384; power *= 2)
        for (int64_t size = power; size <= power * halves / 2; size += power / 2)
            BR_TRY(br_add_shape(layers, NULL, (br_shape){size, size, size}, error));
    return BITROOF_OK;
}

static bitroof_status add_powers(const br_shape_set *set, int64_t m, br_layers *layers,
                                 br_error *error)
{
    (void)set, (void)m;
    return add_cubes(2, layers, error);
}

static bitroof_status add_powers_and_halves(const br_shape_set *set, int64_t m, br_layers *layers,
                                            br_error *error)
{
    (void)set, (void)m;
    return add_cubes(3, layers, error);
}

static bitroof_status add_sweep(const br_shape_set *set, int64_t unused, br_layers *layers,
                                br_error *error)
{
    (void)set, (void)unused;
    for (int64_t m = 256; m <= 32768; m *= 2)
        for (int64_t k = 256; k <= 32768; k *= 2)
            for (int64_t n = 256; n <= 32768; n *= 2)
                BR_TRY(br_add_shape(layers, NULL, (br_shape){m, k, n}, error));
    return BITROOF_OK;
}

const br_shape_set br_shape_sets[BR_SHAPE_SET_COUNT] = {
    {"llama", add_named, 16384, llama_2_70b_on_8_gpus},
    {"dsv3-671b", add_named, 81920, deepseek_v3},
    {"pow2", add_powers, 0, NULL},
    {"pow2_extended", add_powers_and_halves, 0, NULL},
    {"sweep", add_sweep, 0, NULL},
};
