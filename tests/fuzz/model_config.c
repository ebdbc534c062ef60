#include "fuzz.h"

#include "catalog/model_config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    br_error error = {""};
    br_model_config config;
    if (!succeeds(br_read_model_config(as_file("config.json", data, size), NULL, &config, &error),
                  &error))
        return 0;
    for (int ranks = 1; ranks <= 2; ranks++) {
        br_layers layers = {0};
        const br_deployment deployment = {.ranks = ranks};
        if (succeeds(br_check_ranks(&config.model, ranks, &error), &error))
            succeeds(br_add_model_layers(&config.model, deployment, 16, &layers, &error), &error);
        br_free_layers(&layers);
    }
    return 0;
}
