#include "catalog/device.h"
#include "cli/calibration.h"
#include "cli/ceilings.h"
#include "cli/command.h"
#include "cli/output.h"
#include "report/text_table.h"

#include <math.h>
#include <stdlib.h>

static void add_device_row(br_table *table, const br_device *device)
{
    br_add_row(table);
    br_put_text(table, "device", device->id);
    br_put_text(table, "name", device->name);
    br_put_peaks(table, device);
    br_put_real(table, "bytes_per_s", device->bytes_per_s);
    br_put_count(table, "processors", device->processors);
    br_put_real(table, "l2_bytes", device->l2_bytes > 0 ? device->l2_bytes : NAN);
    br_put_real(table, "capacity_bytes", device->capacity_bytes > 0 ? device->capacity_bytes : NAN);
    br_put_real(table, "compute_efficiency", device->compute_efficiency);
    br_put_real(table, "memory_efficiency", device->memory_efficiency);
    br_put_real(table, "launch_s", device->launch_s);
    br_put_text(table, "source", device->source);
}

static bitroof_status add_local_device(br_run *run, bitroof_context *context)
{
    br_targets targets = {.count = 1, .items[0].context = context};
    br_calibration calibration;
    const bitroof_status status = br_calibrate(&targets, false, &calibration, &run->error);
    free(targets.items[0].fit);
    BR_TRY(status);
    br_device device = br_device_from_roofs(&targets.items[0].roofs, calibration.file.is_gpu);
    device.id = br_device_of(context)->id;
    device.name = br_device_of(context)->name;
    device.processors = br_device_of(context)->processors;
    device.capacity_bytes = (double)br_device_available_bytes(context);
    device.source = calibration.file.source;
    add_device_row(&run->report.results, &device);
    return BITROOF_OK;
}

/* The CPU, and then each GPU until one cannot be opened. */
static bitroof_status add_local_devices(br_run *run)
{
    bitroof_context_options options;
    bitroof_context_options_init(&options, sizeof options);
    for (int gpu = 0;; gpu++) {
        bitroof_context *context;
        const bool opened = bitroof_context_create(&context, &options) == BITROOF_OK;
        const bitroof_status status = opened ? add_local_device(run, context) : BITROOF_OK;
        bitroof_context_destroy(context);
        if (!opened || status != BITROOF_OK)
            return status;
        options.device = BITROOF_DEVICE_CUDA;
        options.device_index = gpu;
    }
}

static bitroof_status run_devices(br_run *run)
{
    const bitroof_status status = add_local_devices(run);
    snprintf(run->title, sizeof run->title, "This machine and the presets");
    for (int i = 0; i < BR_PRESET_COUNT; i++)
        add_device_row(&run->report.results, &br_presets[i]);
    return status;
}

static void print_devices(const br_run *run)
{
    static const br_column figures[] = {{"device", "device", BR_AS_IS, BR_IF_KNOWN, NULL},
                                        {"name", "name", BR_AS_IS, BR_IF_KNOWN, NULL},
                                        {"bf16_ops_per_s", "bf16", BR_TERA, BR_IF_KNOWN, "TFLOP/s"},
                                        {"fp8_ops_per_s", "fp8", BR_TERA, BR_IF_KNOWN, "TFLOP/s"},
                                        {"fp4_ops_per_s", "fp4", BR_TERA, BR_IF_KNOWN, "TFLOP/s"},
                                        {"int8_ops_per_s", "int8", BR_TERA, BR_IF_KNOWN, "TFLOP/s"},
                                        {"bytes_per_s", "GB/s", BR_GIGA, BR_IF_KNOWN, NULL},
                                        {"capacity_bytes", "memory", BR_BYTES, BR_IF_KNOWN, NULL},
                                        {"processors", "SMs", BR_AS_IS, BR_IF_KNOWN, NULL},
                                        {"l2_bytes", "L2", BR_BYTES, BR_IF_KNOWN, NULL},
                                        {"source", "", BR_AS_IS, BR_AS_FOOTNOTES, NULL},
                                        {0}};
    const br_table *table = &run->report.results;
    const int64_t local_rows = table->row_count - BR_PRESET_COUNT;
    puts("This machine, with all usable threads and its free memory (`bitroof calibrate` shows "
         "more):\n");
    br_print_table(stdout, table, 0, local_rows, figures);
    puts("\nPresets for --device:\n");
    br_print_table(stdout, table, local_rows, BR_PRESET_COUNT, figures);
    puts("");
    br_print_paragraph(
        stdout, 0,
        "Peaks are dense, not sparse. The notes name the source of the floating-point "
        "peaks and the bandwidth. torchao's model also applies efficiencies and a "
        "launch floor, which --json shows.");
}

const br_command br_devices_command = {
    .name = "devices",
    .summary = "List this machine and the presets, with the source of each figure",
    .usage = "[FLAGS]",
    .examples = (const char *const[]){"devices", "devices --json", NULL},
    .flags = (const br_flag *const[]){br_output_flags, NULL},
    .run = run_devices,
    .print = print_devices};
