#include "cli/ceilings.h"

#include "private.h"

#include <math.h>

static const char *const peak_keys[BR_ARITHMETIC_COUNT] = {
    "fp32_ops_per_s", "bf16_ops_per_s", "fp8_ops_per_s", "fp4_ops_per_s", "int8_ops_per_s"};

void br_put_peaks(br_table *table, const br_device *device)
{
    for (br_arithmetic type = 0; type < BR_ARITHMETIC_COUNT; type++)
        br_put_real(table, peak_keys[type],
                    device->ops_per_s[type] > 0 ? device->ops_per_s[type] : NAN);
}

static void put_rates(br_table *table, const br_device *device)
{
    br_put_real(table, "bytes_per_s", device->bytes_per_s);
    br_put_peaks(table, device);
}

void br_add_target_ceilings(br_table *table, const br_targets *targets)
{
    for (const br_target *target = targets->items; target < targets->items + targets->count;
         target++) {
        const br_device_info *info = br_device_of(target->context);
        const br_device device = br_device_from_roofs(&target->roofs, br_is_gpu(info));
        br_add_row(table);
        br_put_target(table, info);
        put_rates(table, &device);
    }
}

void br_add_recipe_ceilings(br_table *table, const br_subject *subject, const br_recipe *recipe)
{
    br_add_row(table);
    br_put_text(table, "device", subject->label);
    br_put_text(table, "isa", subject->isa);
    br_put_count(table, "threads", subject->threads);
    put_rates(table, &subject->device);
    br_put_constant(table, "recipe", recipe->name);
    br_put_constant(table, "arithmetic", br_arithmetic_names[recipe->arithmetic]);
    br_put_integer(table, "x_bits", br_format_of(recipe->x->format)->bits);
    br_put_integer(table, "w_bits", br_format_of(recipe->w->format)->bits);
}
