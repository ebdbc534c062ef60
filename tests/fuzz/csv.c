#include "fuzz.h"

#include "catalog/shapes_csv.h"
#include "catalog/ties.h"
#include "predict/timings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = as_file("input.csv", data, size);
    br_error error = {""};
    br_layers layers = {0};
    if (succeeds(br_read_shapes_csv(path, size % 2, &layers, &error), &error))
        br_group_by_tokens(&layers);
    br_free_layers(&layers);

    error = (br_error){""};
    static const br_list all_recipes;
    g_autoptr(GArray) timings = br_new_timings();
    succeeds(br_read_timings_csv(path, "h200", &all_recipes, timings, &error), &error);
    return 0;
}
