#include "fuzz.h"

#include "catalog/shapes_csv.h"
#include "predict/timings_csv.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = as_file("input.csv", data, size);
    br_error error = {""};
    br_layers layers = {0};
    if (succeeds(br_read_shapes_csv(path, size % 2, &layers, &error), &error))
        succeeds(br_group_by_tokens(&layers, &error), &error);
    br_free_layers(&layers);

    error = (br_error){""};
    br_timings timings = {0};
    succeeds(br_read_timings_csv(path, &(br_timings_choice){.device = "h200"}, &timings, &error),
             &error);
    br_free_timings(&timings);
    return 0;
}
