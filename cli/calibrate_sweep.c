#include "cli/calibrate_fit.h"
#include "cli/layer_sweep.h"

const br_flag br_fit_sweep_flags[] = {
    {"mode", "MODE,..", .help = "What --fit times: inference (the default), training, or both."},
    {"max-time", "SECONDS", .help = "How long --fit samples each timing. The default is 0.05."},
    {"rotating-size", "BYTES",
     .help = "What --fit cycles through. The default is four times the last-level cache."},
    {"dry-run", NULL, "Say how much memory and time --fit would take.",
     BR_INTO(switch, output.dry_run)},
    {0}};

/* Every range of M gets small and large, wide and deep weights. A CPU's largest are left out where
 * M is large, and a GPU's are scaled up. All suit every recipe's blocks. */
static const br_shape sweep_shapes[] = {
    {1, 512, 512},     {1, 1024, 3072},   {1, 2048, 512},   {1, 4096, 1024},  {1, 4096, 4096},
    {2, 2048, 2048},   {3, 1024, 2048},   {4, 512, 4096},   {4, 3072, 1024},  {6, 2048, 1024},
    {8, 1024, 1024},   {8, 2048, 4096},   {12, 4096, 512},  {16, 512, 512},   {16, 1024, 3072},
    {16, 4096, 2048},  {20, 2048, 1024},  {24, 1024, 1024}, {32, 512, 2048},  {32, 4096, 1024},
    {48, 1024, 512},   {64, 512, 512},    {64, 2048, 2048}, {80, 1024, 2048}, {96, 3072, 512},
    {128, 512, 1024},  {128, 2048, 2048}, {160, 2048, 512}, {192, 512, 2048}, {256, 512, 512},
    {256, 2048, 1024}, {384, 1024, 2048}, {512, 2048, 512}, {640, 512, 512},  {1024, 1024, 1024},
    {2048, 512, 1024}};

/* One for each kind of kernel. The others borrow from these. */
static const int usual_recipes[] = {BR_RECIPE_ROWWISE, BR_RECIPE_INT8, BR_RECIPE_MXFP4,
                                    BR_RECIPE_FP8_WEIGHT_ONLY};

static br_shape shape_at(const br_bench *bench, int index, br_mode mode)
{
    br_shape shape = sweep_shapes[index];
    if (br_bench_is_on_gpu(bench))
        shape = (br_shape){shape.m * (shape.m > 256 ? 8 : 1), 4 * shape.k, 4 * shape.n};
    /* M is a depth in training, so it needs whole blocks. A CPU gets smaller weights for it. */
    if (mode == BR_TRAINING)
        shape = (br_shape){br_round_up(shape.m, 128), shape.k / 2, shape.n / 2};
    return shape;
}

typedef struct plan {
    br_bench *bench;
    int count;
    br_layer_case cases[BR_MAX_CONSTANT_SETS]; /* without their shapes */
} plan;

static bitroof_status choose_cases(plan *sweep, const bool chosen[BR_RECIPE_COUNT])
{
    br_run *run = sweep->bench->run;
    const br_device_info *device = br_bench_device(sweep->bench);
    const bool by_default = !br_value(run->arguments, "recipe");
    bool wanted[BR_RECIPE_COUNT];
    memcpy(wanted, chosen, sizeof wanted);
    for (int i = 0; by_default && i < BR_COUNT(usual_recipes); i++)
        wanted[usual_recipes[i]] = br_check_recipe_device(&br_recipes[usual_recipes[i]], device,
                                                          &run->error) == BITROOF_OK;
    br_list modes;
    BR_TRY(
        br_name_list(run->arguments, "mode", "inference", BR_NAMES(br_mode_names), "mode", &modes));
    for (int recipe = 0; recipe < BR_RECIPE_COUNT; recipe++) {
        const int before = sweep->count;
        for (int i = 0; wanted[recipe] && i < modes.count; i++) {
            const br_layer_case layer = {.mode = (br_mode)modes.items[i],
                                         .recipe = &br_recipes[recipe]};
            if (layer.recipe->has_mode[layer.mode])
                sweep->cases[sweep->count++] = layer;
        }
        if (wanted[recipe] && !by_default && sweep->count == before)
            return br_invalid(&run->error, "--recipe: %s is a recipe for %s only",
                              br_recipes[recipe].name,
                              br_mode_names[br_recipes[recipe].has_mode[BR_TRAINING]]);
    }
    return BITROOF_OK;
}

static br_layer_case case_at(const plan *sweep, int index)
{
    br_layer_case layer = sweep->cases[index % sweep->count];
    layer.shape = shape_at(sweep->bench, index / sweep->count, layer.mode);
    return layer;
}

static bitroof_status measure(const plan *sweep, br_layer_sweep *layers, GArray **timings)
{
    const int count = sweep->count * BR_COUNT(sweep_shapes), settings = sweep->bench->setting_count;
    for (int i = 0; i < count; i++) {
        const br_layer_case layer = case_at(sweep, i);
        BR_TRY(br_add_layer_case(layers, &layer));
    }
    BR_TRY(br_run_layer_sweep(layers, (int64_t)count * settings));
    for (int i = 0; i < count * settings; i++) {
        br_layer_timing timing = {.layer = case_at(sweep, i / settings)};
        br_layer_measurement found;
        if (!br_find_layer_measurement(layers, &timing.layer, i % settings, &found, NULL))
            continue;
        /* Other work on the machine only ever adds time, so take the low end of each interval. */
        timing.bf16_s = found.bf16.spans[BR_SPAN_WHOLE].time_s.low;
        timing.speedup = timing.bf16_s / found.low.spans[BR_SPAN_WHOLE].time_s.low;
        g_array_append_val(timings[i % settings], timing);
    }
    return BITROOF_OK;
}

bitroof_status br_time_fit_sweep(br_bench *bench, const bool chosen[BR_RECIPE_COUNT],
                                 GArray **timings)
{
    plan sweep = {.bench = bench};
    BR_TRY(choose_cases(&sweep, chosen));
    if (!br_value(bench->run->arguments, "max-time"))
        bench->options.max_time_s = 0.05;
    br_layer_sweep layers = {.bench = bench};
    const bitroof_status status = measure(&sweep, &layers, timings);
    br_free_layer_sweep(&layers);
    return status;
}
