/* The part of a result row that all benchmarks share. */
#include "catalog/recipe.h"
#include "cli/bench.h"

br_conditions br_label_setting(const br_bench *bench, const br_setting *setting)
{
    return br_label_conditions(br_device_of(setting->device->context), setting->cache,
                               &bench->options);
}

void br_put_shape(br_table *table, br_shape shape)
{
    br_put_integer(table, "M", shape.m);
    br_put_integer(table, "K", shape.k);
    br_put_integer(table, "N", shape.n);
}

void br_print_bench(const br_run *run, const br_column *columns)
{
    br_print_timings(&run->sink, &run->report, columns);
}
