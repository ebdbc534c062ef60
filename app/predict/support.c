#include "predict/support.h"

#include "core/text.h"

#include <inttypes.h>
#include <stdio.h>

/* Training's other two GEMMs sum over N and over M, so those take K's rule too. */
static const struct gpu_rule {
    br_shape inference, training;
    int64_t shard_n; /* so that no block of scales lies on two ranks */
    bool needs_block_scaling;
} gpu_rules[BR_RECIPE_COUNT] = {
    /* clang-format off */
    [BR_RECIPE_TENSORWISE]         = {{1, 16, 16},  {16, 16, 16},    1,   false},
    [BR_RECIPE_TENSORWISE_DELAYED] = {{1, 16, 16},  {16, 16, 16},    1,   false},
    [BR_RECIPE_ROWWISE]            = {{1, 16, 16},  {16, 16, 16},    1,   false},
    [BR_RECIPE_ROWWISE_WITH_GW_HP] = {{1, 16, 16},  {16, 16, 16},    1,   false},
    [BR_RECIPE_BLOCKWISE]          = {{1, 128, 16}, {128, 128, 128}, 128, false},
    [BR_RECIPE_MXFP8]              = {{1, 32, 16},  {32, 32, 32},    1,   true},
    [BR_RECIPE_MXFP4]              = {{1, 32, 16},  {32, 32, 32},    1,   true},
    [BR_RECIPE_NVFP4]              = {{1, 32, 16},  {32, 32, 32},    1,   true},
    [BR_RECIPE_NVFP4_STATIC]       = {{1, 32, 16},  {32, 32, 32},    1,   true},
    [BR_RECIPE_INT8]               = {{1, 16, 16},  {16, 16, 16},    1,   false},
    [BR_RECIPE_FP8_WEIGHT_ONLY]    = {{1, 16, 16},  {16, 16, 16},    1,   false},
    [BR_RECIPE_INT8_WEIGHT_ONLY]   = {{1, 16, 16},  {16, 16, 16},    1,   false},
    /* clang-format on */
};

br_shape br_alignment(const br_recipe *recipe, br_mode mode, bool is_cpu)
{
    const struct gpu_rule *rule = &gpu_rules[recipe - br_recipes];
    if (!is_cpu)
        return mode == BR_TRAINING ? rule->training : rule->inference;
    const int64_t block = br_max(recipe->w->block_cols, 1);
    return mode == BR_TRAINING ? (br_shape){block, block, block} : (br_shape){1, block, 1};
}

/* The tensor cores that apply block scales are those that multiply fp4. */
bool br_device_supports(const br_device *device, bool is_cpu, const br_recipe *recipe,
                        br_reason *reason)
{
    if (!is_cpu && gpu_rules[recipe - br_recipes].needs_block_scaling &&
        device->ops_per_s[BR_ARITHMETIC_FP4] == 0)
        snprintf(reason->text, sizeof reason->text,
                 "it needs block-scaled tensor cores, as on b200, gb200, b300 and rtx5090");
    else if (device->ops_per_s[recipe->arithmetic] == 0)
        snprintf(reason->text, sizeof reason->text, "this device has no %s arithmetic",
                 br_arithmetic_names[recipe->arithmetic]);
    else
        return true;
    return false;
}

static void check_multiple(br_reason *reason, const char *axis, int64_t size, int64_t multiple)
{
    if (size % multiple == 0)
        return;
    const int64_t above = br_round_up(size, multiple);
    char below[32] = "";
    if (above > multiple)
        snprintf(below, sizeof below, "%" PRId64 " or ", above - multiple);
    br_append_text(reason->text, sizeof reason->text, ", ",
                   "%s must be a multiple of %" PRId64 " (nearest: %s%" PRId64 ")", axis, multiple,
                   below, above);
}

bool br_shape_suits(const br_layer *layer, const br_recipe *recipe, br_mode mode, bool is_cpu,
                    br_reason *reason)
{
    const br_shape multiple = br_alignment(recipe, mode, is_cpu);
    const int64_t shard_n = layer->splits_n ? gpu_rules[recipe - br_recipes].shard_n : 1;
    const struct br_layer_part *part = layer->parts;
    while (part < layer->parts + BR_MAX_PARTS && part->n % shard_n == 0)
        part++;
    reason->text[0] = '\0';
    /* An expert's M is only a mean, and a GPU's grouped GEMM pads each expert's rows. */
    check_multiple(reason, "M", layer->shape.m, layer->experts && !is_cpu ? 1 : multiple.m);
    check_multiple(reason, "K", layer->shape.k, multiple.k);
    if (part == layer->parts + BR_MAX_PARTS)
        check_multiple(reason, "N", layer->shape.n, multiple.n);
    else
        check_multiple(reason, layer->parts[1].n ? "each fused part of a shard's N" : "a shard's N",
                       part->n, shard_n);
    br_error too_deep;
    if (is_cpu && !reason->text[0] &&
        br_check_recipe_depth(recipe, layer->shape.k, &too_deep) != BITROOF_OK)
        snprintf(reason->text, sizeof reason->text, "%.200s", too_deep.message);
    return !reason->text[0];
}
