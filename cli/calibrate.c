#include "catalog/recipe.h"
#include "cli/calibrate_fit.h"
#include "cli/command.h"
#include "core/text.h"
#include "predict/devices.h"
#include "report/text_table.h"

static const br_flag flags[] = {
    {"threads", "N,..",
     "Thread counts. The default is 1, 2, 4 and so on up to all usable ones, or with --fit only "
     "the last.",
     BR_INTO(list, target.threads)},
    {"isa", "ISA,..", "Instruction sets: scalar, avx2, avx512 or neon. The default is the best.",
     BR_INTO(list, target.isas), BR_AMONG(br_isa_names, "instruction set")},
    {"json", NULL, "Print JSON instead of text.", BR_INTO(switch, output.json)},
    {"output", "FILE",
     "Also write a .json device file, for --device on another machine, or an .html report.",
     BR_INTO(text, output.path)},
    {0}};

static void add_roof_row(br_table *table, const br_device *target, const char *roof)
{
    br_add_row(table);
    br_put_target(table, br_device_of(target->context));
    br_put_text(table, "roof", roof);
}

static void add_bandwidth_rows(br_table *table, const br_device *target)
{
    const br_roofs *roofs = &target->roofs;
    for (int i = 0; i <= roofs->cache_count; i++) {
        const br_bandwidth *level = i < roofs->cache_count ? &roofs->caches[i] : &roofs->memory;
        const char cache_name[] = {'L', (char)('0' + level->cache.level), '\0'};
        add_roof_row(table, target, level->cache.level ? cache_name : "memory");
        if (level->cache.level)
            br_put_integer(table, "cache_bytes", level->cache.bytes);
        br_put(table, read_bytes_per_s, level->bytes_per_s[0]);
        br_put(table, write_bytes_per_s, level->bytes_per_s[1]);
        br_put(table, copy_bytes_per_s, level->bytes_per_s[2]);
    }
}

static void add_arithmetic_rows(br_table *table, const br_device *target)
{
    for (br_arithmetic type = 0; type < BR_ARITHMETIC_COUNT; type++) {
        const br_arithmetic_unit *unit = &br_device_of(target->context)->units[type];
        if (!unit->instruction)
            continue;
        add_roof_row(table, target, br_arithmetic_names[type]);
        br_put_real(table, "ops_per_s", target->roofs.ops_per_s[type]);
        br_put_text(table, "instruction", unit->instruction);
        br_put_text(table, "emulated_as",
                    unit->runs_as == type ? NULL : br_arithmetic_names[unit->runs_as]);
    }
}

static bitroof_status open_thread_ladder(br_run *run, br_devices *targets)
{
    const int usable = br_default_threads();
    br_target_options options = run->arguments->options.target;
    if (options.threads.count == 0 && (!options.device || br_same_name(options.device, "cpu")))
        for (int threads = 1; threads < 2 * usable; threads *= 2)
            options.threads.items[options.threads.count++] = br_min(threads, usable);
    return br_open_devices(&options, BR_LOCAL_DEVICE, targets, &run->error);
}

static bitroof_status calibrate(br_run *run, br_devices *targets)
{
    BR_TRY(open_thread_ladder(run, targets));
    BR_TRY(br_remeasure_roofs(targets, &run->error));
    BR_TRY(br_save_calibration(run->arguments, targets));
    const br_device_info *device = br_device_of(targets->items[targets->count - 1].context);
    br_describe_machine(&run->report.machine, device);
    snprintf(run->title, sizeof run->title, "Measured roofs of %s", device->name);
    for (int i = 0; i < targets->count; i++)
        add_bandwidth_rows(&run->report.results, &targets->items[i]);
    for (int i = 0; i < targets->count; i++)
        add_arithmetic_rows(&run->report.results, &targets->items[i]);
    if (targets->cache_path)
        br_tell("kept in %s", targets->cache_path);
    return BITROOF_OK;
}

static bool is_about_fit(const br_run *run)
{
    return br_value(run->arguments, "fit") || br_value(run->arguments, "check");
}

static bitroof_status run_calibrate(br_run *run)
{
    if (is_about_fit(run))
        return br_run_fit(run);
    BR_TRY(br_refuse_flags(run->arguments, br_fit_flags, "applies only with --fit"));
    BR_TRY(br_refuse_flags(run->arguments, br_fit_sweep_flags, "applies only with --fit"));
    br_devices targets = {0};
    const bitroof_status status = calibrate(run, &targets);
    br_close_devices(&targets);
    return status;
}

static void print_roofs(const br_run *run)
{
    static const br_column columns[] = {
        {"isa", "isa", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"threads", "threads", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"roof", "roof", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"cache_bytes", "size", BR_BYTES, BR_IF_KNOWN, NULL},
        {"read_bytes_per_s", "read", BR_GIGA, BR_IF_KNOWN, "GB/s"},
        {"write_bytes_per_s", "write", BR_GIGA, BR_IF_KNOWN, "GB/s"},
        {"copy_bytes_per_s", "copy", BR_GIGA, BR_IF_KNOWN, "GB/s"},
        {"ops_per_s", "TFLOP/s", BR_TERA, BR_IF_KNOWN, NULL},
        {"instruction", "multiplied by", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"emulated_as", "emulated as", BR_AS_IS, BR_IF_KNOWN, NULL},
        {0}};
    const br_table *table = &run->report.results;
    int64_t bandwidth_rows = 0;
    while (bandwidth_rows < table->row_count && !*br_get_text(table, bandwidth_rows, "instruction"))
        bandwidth_rows++;
    br_print_paragraph(stdout, 0, "%s", run->title);
    puts("");
    br_print_table(stdout, table, 0, bandwidth_rows, columns);
    puts("");
    br_print_table(stdout, table, bandwidth_rows, table->row_count - bandwidth_rows, columns);
    puts("\nEach figure is the best that any probe reached. A copy counts bytes read and written.");
}

static void print_calibrate(const br_run *run)
{
    (*br_get_text(&run->report.results, 0, "roof") ? print_roofs : br_print_fit)(run);
}

const br_command br_calibrate_command = {
    .name = "calibrate",
    .summary = "Measure this machine's bandwidths and peaks, or fit its expected times",
    .usage = "[FLAGS]",
    .examples =
        (const char *const[]){
            "calibrate", "calibrate --threads 1 --output my-cpu.json", "calibrate --fit",
            "calibrate --fit --from timings.csv --device h100-sxm --output my-h100.json", NULL},
    .flags =
        (const br_flag *const[]){br_device_flags, flags, br_fit_flags, br_fit_sweep_flags, NULL},
    .own_output = &br_device_output,
    .run = run_calibrate,
    .print = print_calibrate};
