#include "bench/linear.h"
#include "catalog/scheme.h"
#include "catalog/shapes.h"
#include "cli/bench.h"
#include "cli/linear_variants.h"
#include "cli/output.h"
#include "core/text.h"

#include <inttypes.h>
#include <stdlib.h>

static const br_shape_defaults cpu_defaults = {"256", "128,1024", "2048", "2048"};
static const br_shape_defaults gpu_defaults = {"16384", "16384", "4096", "4096"};

/* Every variant in every setting. A step measures them all for one layer. */
typedef struct linear_sweep {
    br_bench bench;
    br_layers layers;
    br_linear_variants variants;
    int case_count;
    br_linear_case *cases;
    br_linear_outcome *outcomes;
} linear_sweep;

static br_linear_group group_of(const linear_sweep *sweep, int64_t step)
{
    return (br_linear_group){sweep->layers.items[step].shape, sweep->cases, sweep->case_count,
                             &sweep->bench.options};
}

static const br_setting *setting_of(const linear_sweep *sweep, int index)
{
    return &sweep->bench.settings[index / sweep->variants.count];
}

static void plan_step(void *user, int64_t step, br_step_plan *plan)
{
    const linear_sweep *sweep = user;
    const br_linear_group group = group_of(sweep, step);
    const br_shape shape = group.shape;
    br_name_step(plan, shape);
    plan->bytes = br_linear_bytes(&group);
    for (int i = 0; i < group.count; i++) {
        const br_cost cost = br_linear_cost(shape, &group.cases[i]);
        plan->seconds +=
            (1 + BR_PARTS_SHARE) * br_candidate_seconds(&sweep->bench, setting_of(sweep, i), &cost);
    }
}

/* The options that tell one variant from another. */
static void put_options(br_table *table, const bitroof_linear_options *options)
{
    static const char *const keys[BR_SCALERS] = {"scaling_type_x", "scaling_type_w",
                                                 "scaling_type_dL_dY"};
    const char *types[BR_SCALERS];
    for (int tensor = 0; tensor < BR_SCALERS; tensor++) {
        types[tensor] = br_scaling_type_names[options->scaling_type[tensor]];
        br_put_text(table, keys[tensor],
                    options->recipe == BITROOF_LINEAR_UNQUANTIZED ? NULL : types[tensor]);
    }
    br_put_text(table, "scaling", NULL);
    if (options->recipe == BITROOF_LINEAR_TENSORWISE)
        br_put_printf(table, "scaling", "%.3s %.3s %.3s", types[0], types[1], types[2]);
    br_put_real(table, "static_scale",
                br_uses_scaling(options, BITROOF_SCALING_STATIC) ? options->static_scale[0] : NAN);
    br_put_count(table, "history",
                 br_uses_scaling(options, BITROOF_SCALING_DELAYED) ? options->history_length : 0);
    br_put_text(table, "mx_scale",
                br_linear_is_mx(options->recipe) ? br_mx_scale_names[options->mx_scale] : NULL);
    br_put_boolean(table, "fast_accum", options->fast_accum);
}

static void put_workload(br_table *table, const br_layer *layer,
                         const bitroof_linear_options *options, const char *setting)
{
    const bitroof_scaling_type *types = options->scaling_type;
    char text[160] = "";
    if (options->recipe == BITROOF_LINEAR_TENSORWISE)
        snprintf(text, sizeof text, " x=%s w=%s dL_dY=%s", br_scaling_type_names[types[0]],
                 br_scaling_type_names[types[1]], br_scaling_type_names[types[2]]);
    if (br_uses_scaling(options, BITROOF_SCALING_STATIC))
        br_append_text(text, sizeof text, "", " static_scale=%.9g", options->static_scale[0]);
    if (br_uses_scaling(options, BITROOF_SCALING_DELAYED))
        br_append_text(text, sizeof text, "", " history=%d", options->history_length);
    if (br_linear_is_mx(options->recipe))
        snprintf(text, sizeof text, " mx_scale=%s", br_mx_scale_names[options->mx_scale]);
    br_put_printf(table, "workload",
                  "linear %s%s%s%s%s M=%" PRId64 " K=%" PRId64 " N=%" PRId64 "%s",
                  br_linear_kernel_name(options), text, options->fast_accum ? " fast_accum" : "",
                  layer->name[0] ? " name=" : "", layer->name, layer->shape.m, layer->shape.k,
                  layer->shape.n, setting);
}

static void add_row(const linear_sweep *sweep, const br_layer *layer, int index)
{
    static const char *const part_keys[BR_STEP_PART_COUNT] = {"gemm_s", "cast_s", "amax_s",
                                                              "sync_s"};
    static const char *const sqnr_keys[BR_LINEAR_PRODUCTS] = {"sqnr_db", "sqnr_dx_db",
                                                              "sqnr_dw_db"};
    br_table *table = &sweep->bench.run->report.results;
    const br_linear_case *linear = &sweep->cases[index];
    const br_linear_outcome *outcome = &sweep->outcomes[index],
                            *baseline = outcome - index % sweep->variants.count;
    const br_cost cost = br_linear_cost(layer->shape, linear);
    br_add_row(table);
    put_workload(table, layer, &linear->options,
                 br_label_setting(&sweep->bench, setting_of(sweep, index)).text);
    br_put_text(table, "benchmark", "linear");
    br_put_text(table, "kernel", br_linear_kernel_name(&linear->options));
    br_put_text(table, "name", layer->name[0] ? layer->name : NULL);
    br_put_shape(table, layer->shape);
    put_options(table, &linear->options);
    br_put_real(table, "speedup", baseline->timing.time_s.median / outcome->timing.time_s.median);
    for (int i = 0; i < BR_LINEAR_PRODUCTS; i++)
        br_put_real(table, sqnr_keys[i], outcome->sqnr_db[i]);
    for (int part = 0; part < BR_STEP_PART_COUNT; part++)
        br_put_real(table, part_keys[part], outcome->part_s[part]);
    br_put_timing(table, setting_of(sweep, index), &cost, &outcome->timing);
}

static bitroof_status add_rows(void *user)
{
    linear_sweep *sweep = user;
    for (int64_t step = 0; step < sweep->layers.count; step++)
        for (int i = 0; i < sweep->case_count; i++)
            if (br_row_is_due(&sweep->bench.ledger, step))
                add_row(sweep, &sweep->layers.items[step], i);
    return BITROOF_OK;
}

static bitroof_status measure_step(void *user, int64_t step)
{
    const linear_sweep *sweep = user;
    const br_linear_group group = group_of(sweep, step);
    return br_measure_linears(&group, sweep->bench.random, sweep->outcomes,
                              &sweep->bench.run->error);
}

/* Upstream's default is the llama set. A CPU takes that only when asked for one of its layers. */
static bitroof_status choose_layers(br_arguments *arguments, bool on_gpu, br_layers *layers)
{
    const bool given = br_value(arguments, "model") || br_spelling(arguments, "shapes") ||
                       br_value(arguments, "K") || br_value(arguments, "N");
    if (!given && (on_gpu || br_value(arguments, "shape-name-filter")))
        arguments->options.shapes.set = "llama";
    return br_select_layers(&arguments->options.shapes, on_gpu ? &gpu_defaults : &cpu_defaults,
                            layers, arguments->error);
}

static bitroof_status check_shapes(const br_layers *layers, const br_recipe *recipe,
                                   br_error *error)
{
    for (int64_t i = 0; i < layers->count; i++) {
        const br_layer *layer = &layers->items[i];
        if (br_check_multiple(error, recipe, "M", layer->shape.m) ||
            br_check_multiple(error, recipe, "K", layer->shape.k) ||
            br_check_multiple(error, recipe, "N", layer->shape.n)) {
            br_error_prefix(error, "%s", layer->name[0] ? layer->name : "--recipe");
            return BITROOF_INVALID_ARGUMENT;
        }
    }
    return BITROOF_OK;
}

static bitroof_status check_variants(const linear_sweep *sweep, br_error *error)
{
    const br_device_info *device = br_bench_device(&sweep->bench);
    if (!device->units[BR_ARITHMETIC_FP8].instruction)
        return br_fail(error, BITROOF_UNSUPPORTED,
                       "%s cannot train in fp8: it has no fp8 arithmetic", device->name);
    for (int i = 0; i < sweep->variants.count; i++)
        BR_TRY(check_shapes(&sweep->layers, br_linear_recipes[sweep->variants.items[i].recipe],
                            error));
    return BITROOF_OK;
}

static bitroof_status bench_linear(br_run *run, linear_sweep *sweep)
{
    br_bench *bench = &sweep->bench;
    BR_TRY(br_open_bench(run, bench));
    BR_TRY(br_select_linears(run->arguments, br_bench_is_on_gpu(bench), &sweep->variants));
    BR_TRY(choose_layers(run->arguments, br_bench_is_on_gpu(bench), &sweep->layers));
    BR_TRY(check_variants(sweep, &run->error));
    sweep->case_count = bench->setting_count * sweep->variants.count;
    sweep->cases = calloc((size_t)sweep->case_count, sizeof *sweep->cases);
    sweep->outcomes = calloc((size_t)sweep->case_count, sizeof *sweep->outcomes);
    if (!sweep->cases || !sweep->outcomes)
        return br_no_memory(&run->error);
    for (int i = 0; i < sweep->case_count; i++) {
        const br_setting *setting = setting_of(sweep, i);
        sweep->cases[i] =
            (br_linear_case){setting->device->context,
                             sweep->variants.items[i % sweep->variants.count], setting->cache};
    }
    br_set_bench_title(bench, "A training step of one linear layer, measured");
    const br_steps steps = {sweep->layers.count, sweep->layers.count * sweep->case_count, sweep,
                            plan_step, measure_step};
    bench->ledger.maker = (br_row_maker){sweep, add_rows};
    bench->ledger.files_only_list_rows = true;
    return br_run_steps(bench, &steps);
}

static bitroof_status run_bench_linear(br_run *run)
{
    linear_sweep sweep = {0};
    const bitroof_status status = bench_linear(run, &sweep);
    free(sweep.cases);
    free(sweep.outcomes);
    br_free_layers(&sweep.layers);
    br_close_bench(&sweep.bench);
    return status;
}

/* clang-format off */
#define ROW_COLUMNS                                                                                \
    {"name", "layer", BR_AS_IS, BR_IF_KNOWN, NULL},                                                \
    {"M", "M", BR_AS_IS, BR_IF_KNOWN, NULL},                                                       \
    {"K", "K", BR_AS_IS, BR_IF_KNOWN, NULL},                                                       \
    {"N", "N", BR_AS_IS, BR_IF_KNOWN, NULL},                                                       \
    {"isa", "isa", BR_AS_IS, BR_IF_VARIED, NULL},                                                  \
    {"threads", "threads", BR_AS_IS, BR_IF_VARIED, NULL},                                          \
    {"cache", "cache", BR_AS_IS, BR_IF_VARIED, NULL},                                              \
    {"kernel", "kernel", BR_AS_IS, BR_IF_KNOWN, NULL},                                             \
    {"scaling", "x   w   dY", BR_AS_IS, BR_IF_KNOWN, NULL},                                        \
    {"mx_scale", "scale", BR_AS_IS, BR_IF_VARIED, NULL},                                           \
    {"fast_accum", "fast", BR_AS_IS, BR_IF_VARIED, NULL}
/* clang-format on */

static bool loses_by_emulation(const br_table *table)
{
    for (int64_t row = 0; row < table->row_count; row++)
        if (br_get_real(table, row, "speedup") < 1 &&
            strstr(br_get_text(table, row, "notes"), "fp8 is multiplied as"))
            return true;
    return false;
}

static void print_bench_linear(const br_run *run)
{
    static const br_column steps[] = {ROW_COLUMNS,
                                      {"time_s", "step", BR_SECONDS, BR_IF_KNOWN, NULL},
                                      {"speedup", "speedup", BR_SPEEDUP, BR_IF_KNOWN, NULL},
                                      {"sqnr_db", "y", BR_TENTHS, BR_IF_KNOWN, "SQNR dB"},
                                      {"sqnr_dx_db", "dx", BR_TENTHS, BR_IF_KNOWN, "SQNR dB"},
                                      {"sqnr_dw_db", "dw", BR_TENTHS, BR_IF_KNOWN, "SQNR dB"},
                                      {"notes", "", BR_AS_IS, BR_AS_FOOTNOTES, NULL},
                                      {0}};
    static const br_column parts[] = {ROW_COLUMNS,
                                      {"gemm_s", "GEMM", BR_SECONDS, BR_IF_KNOWN, NULL},
                                      {"cast_s", "cast", BR_SECONDS, BR_IF_KNOWN, NULL},
                                      {"amax_s", "amax", BR_SECONDS, BR_IF_KNOWN, NULL},
                                      {"sync_s", "sync", BR_SECONDS, BR_IF_KNOWN, NULL},
                                      {0}};
    const br_table *table = &run->report.results;
    br_print_bench(run, steps);
    if (table->row_count == 0)
        return;
    puts("");
    br_print_paragraph(
        stdout, 0,
        "The parts of a step, timed in further steps. amax is the extra pass of dynamic tensorwise "
        "scaling; the other casts find their maxima themselves. bf16's casts only transpose.");
    puts("");
    br_print_table(stdout, table, 0, table->row_count, parts);
    if (!loses_by_emulation(table))
        return;
    puts("");
    br_print_paragraph(
        stdout, 0,
        "fp8 loses where the device has no fp8 arithmetic: its GEMMs widen the codes and multiply "
        "at bf16's rate, and the casts come on top. A training step also reads the bf16 weights to "
        "cast them, so it saves no memory traffic either.");
}

const br_command br_bench_linear_command = {
    .name = "bench linear",
    .summary = "Time a float8 layer's training step against bf16",
    .usage = "[--recipe RECIPE,..] [--M M,.. --K K,.. --N N,..] [FLAGS]",
    .examples =
        (const char *const[]){"bench linear",
                              "bench linear --M 512 --scaling-type-x dynamic,delayed "
                              "--scaling-type-w dynamic,delayed",
                              "bench linear --recipe rowwise,blockwise,mxfp8 --M 1k --K 1k --N 1k",
                              NULL},
    .flags = (const br_flag *const[]){br_linear_flags, br_device_flags, br_shape_flags,
                                      br_cpu_flags, br_measure_flags, br_output_flags, NULL},
    .aliases = (const br_alias *const[]){br_shape_aliases, br_linear_aliases, NULL},
    .run = run_bench_linear,
    .print = print_bench_linear};
