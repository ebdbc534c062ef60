#include "predict/devices.h"
#include "catalog/device.h"
#include "cli/command.h"
#include "cli/output.h"
#include "report/ceilings.h"
#include "report/text_table.h"

#include <math.h>
#include <stdlib.h>

static void add_device_row(br_table *table, const br_device *device)
{
    br_add_row(table);
    br_put_text(table, "device", device->id);
    br_put_text(table, "name", device->name);
    br_put_peaks(table, device->ops_per_s);
    br_put_real(table, "bytes_per_s", device->bytes_per_s);
    br_put_count(table, "processors", device->processors);
    br_put_real(table, "l2_bytes", device->l2_bytes > 0 ? device->l2_bytes : NAN);
    br_put_real(table, "capacity_bytes", device->capacity_bytes > 0 ? device->capacity_bytes : NAN);
    br_put_real(table, "compute_efficiency", device->compute_efficiency);
    br_put_real(table, "memory_efficiency", device->memory_efficiency);
    br_put_real(table, "launch_s", device->launch_s);
    br_put_text(table, "source", device->source);
}

/* The CPU, and then each GPU until one cannot be opened. */
static bitroof_status add_local_devices(br_run *run)
{
    bitroof_context_options options;
    bitroof_context_options_init(&options, sizeof options);
    for (int gpu = 0;; gpu++) {
        g_auto(br_devices) one = {0};
        br_error absent;
        if (br_add_local_device(&options, &one, &absent) != BITROOF_OK)
            return BITROOF_OK;
        BR_TRY(br_load_roofs(&one, &run->error));
        /* Show what was measured, even where a preset stands for the GPU. */
        bitroof_context *context = one.items[0].context;
        const br_device_info *info = br_device_of(context);
        br_device measured = {info->id,
                              info->name,
                              one.file->items[0].source,
                              .processors = info->processors,
                              .capacity_bytes = (double)br_device_available_bytes(context),
                              .is_cpu = !br_is_gpu(info)};
        br_set_roofs(&measured, &one.items[0].roofs);
        add_device_row(&run->report.results, &measured);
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
