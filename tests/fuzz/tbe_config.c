#include "fuzz.h"

#include "embeddings/config_file.h"
#include "embeddings/draw.h"

/* What was read can be dumped and read again, and drawn from if it is small. */
static void use(const br_tbe_config *config, br_error *error)
{
    json_t *dumped = br_tbe_config_json(config);
    br_tbe_config again;
    require(br_parse_tbe_config(dumped, &again, error) == BITROOF_OK, error);
    br_free_tbe_config(&again);
    json_decref(dumped);
    if (br_tbe_drawing_bytes(config) > 64 * BR_KIB)
        return;
    br_tbe_request request;
    if (succeeds(br_draw_tbe_bags(config, 0, &request, error), error))
        br_draw_tbe_indices(config, 0, 0, &request);
    br_free_tbe_request(&request);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = as_file(size && data[0] == '{' ? "input.json" : "input.yaml", data, size);
    br_error error = {""};
    json_t *root;
    if (!succeeds(br_read_tbe_document(path, &root, &error), &error))
        return 0;
    br_tbe_config config;
    if (succeeds(br_parse_tbe_config(root, &config, &error), &error))
        use(&config, &error);
    br_free_tbe_config(&config);
    json_decref(root);
    return 0;
}
