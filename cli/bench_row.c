/* The part of a result row that all benchmarks share. */
#include "catalog/recipe.h"
#include "cli/bench.h"

#include <inttypes.h>

/* Where the command can name the flag or the command that helps. */
static const char *const advice[BR_DOUBT_COUNT] = {
    [BR_FEW_SAMPLES] = "too few samples for a 95% interval, so raise --max-time",
    [BR_ABOVE_ROOF] = "above the roof, so run bitroof calibrate on a quiet machine",
    [BR_SMALL_ROTATION] = "--rotating-size is too small to leave the cache"};

static br_measurement measurement_of(const br_setting *setting, const br_cost *cost,
                                     const br_timing *timing)
{
    return (br_measurement){br_device_of(setting->target->context), &setting->target->roofs,
                            setting->cache, cost, timing};
}

static void note_emulation(br_notes *notes, const br_device_info *device, const br_cost *cost)
{
    const br_arithmetic runs_as = br_runs_as(device, cost->arithmetic, cost->block_scales);
    if (cost->flops > 0 && runs_as != cost->arithmetic)
        br_add_note(notes, "emulated: %s is multiplied as %s",
                    br_arithmetic_names[cost->arithmetic], br_arithmetic_names[runs_as]);
}

static const char *note_for(br_doubt doubt, const br_cost *cost, const br_timing *timing)
{
    if (timing->had_fixed_samples && (doubt == BR_ONE_SAMPLE || doubt == BR_FEW_SAMPLES))
        return "too few iterations for a 95% interval";
    if (doubt == BR_ABOVE_ROOF && cost->own_roof_s > 0)
        return "above the roof that was timed beside it";
    return advice[doubt] ? advice[doubt] : br_doubt_notes[doubt];
}

void br_note_timing(br_notes *notes, const br_setting *setting, const br_cost *cost,
                    const br_timing *timing)
{
    const br_measurement measurement = measurement_of(setting, cost, timing);
    note_emulation(notes, measurement.device, cost);
    if (measurement.device->threads > br_default_threads())
        br_add_note(notes, "more threads than this process may use, so they took turns");
    for (br_doubt doubt = 0; doubt < BR_DOUBT_COUNT; doubt++)
        if (br_has_doubt(&measurement, doubt))
            br_add_note(notes, "%s", note_for(doubt, cost, timing));
}

br_conditions br_label_setting(const br_bench *bench, const br_setting *setting)
{
    return br_label_conditions(br_device_of(setting->target->context), setting->cache,
                               &bench->options);
}

void br_put_shape(br_table *table, br_shape shape)
{
    br_put_integer(table, "M", shape.m);
    br_put_integer(table, "K", shape.k);
    br_put_integer(table, "N", shape.n);
}

void br_put_timing(br_table *table, const br_setting *setting, const br_cost *cost,
                   const br_timing *timing)
{
    const br_measurement measurement = measurement_of(setting, cost, timing);
    br_notes notes = {""};
    br_note_timing(&notes, setting, cost, timing);
    br_put_measurement(table, &measurement);
    br_put_boolean(table, "verified", true); /* the harness times nothing that failed its check */
    br_put_text(table, "notes", notes.text);
}

void br_print_bench(const br_run *run, const br_column *columns)
{
    br_print_paragraph(stdout, 0, "%s", run->title);
    puts("");
    br_print_table(stdout, &run->report.results, 0, run->report.results.row_count, columns);
    br_print_cache_modes(&run->report.results, columns);
    puts("\nEvery result was checked before it was timed. Times are medians; --json has their "
         "intervals.");
}
