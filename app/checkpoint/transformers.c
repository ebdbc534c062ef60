#include "checkpoint/transformers.h"

#include "io/json_edit.h"

#include <stdlib.h>

#define OLD_KEY "compression_config"
#define TEXT_CONFIG_KEY "text_config"
#define MARK_KEY "bitroof"

static bool has_text(const json_t *object, const char *key, const char *text)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value && strcmp(value, text) == 0;
}

static const json_t *own_quantization(const json_t *config)
{
    const json_t *current = json_object_get(config, BR_QUANTIZATION_KEY);
    const json_t *old = json_object_get(config, OLD_KEY);
    return json_object_size(current) ? current : json_object_size(old) ? old : NULL;
}

static const json_t *quantization_of(const json_t *config)
{
    const json_t *own = own_quantization(config);
    return own ? own : own_quantization(json_object_get(config, TEXT_CONFIG_KEY));
}

bool br_is_marked_unloadable(const json_t *config)
{
    return json_object_get(quantization_of(config), MARK_KEY);
}

bool br_describes_quantization(const json_t *config)
{
    return quantization_of(config) && !br_is_marked_unloadable(config);
}

bitroof_status br_set_quantization(const char *text, const json_t *quantization, char **edited,
                                   br_error *error)
{
    char *cleared;
    bitroof_status status =
        br_set_json_member(text, TEXT_CONFIG_KEY, OLD_KEY, NULL, &cleared, error);
    if (status == BITROOF_OK)
        status = br_set_json_member(cleared, TEXT_CONFIG_KEY, BR_QUANTIZATION_KEY, quantization,
                                    edited, error);
    free(cleared);
    return status;
}

/* transformers passes over a quant_method that it does not know, and loads the codes as weights.
 * It refuses a quantization_config that has none. */
bitroof_status br_mark_config(const char *text, bool is_unloadable, char **edited, br_error *error)
{
    json_t *mark =
        json_pack("{ss}", MARK_KEY, "Run `bitroof dequantize` before loading this model.");
    const bitroof_status status =
        mark ? br_set_quantization(text, is_unloadable ? mark : NULL, edited, error)
             : br_no_memory(error);
    json_decref(mark);
    return status;
}

double br_declared_block(const json_t *config, int axis)
{
    const json_t *quantization = quantization_of(config);
    json_t *groups = json_object_get(quantization, "config_groups");
    const json_t *weights =
        json_object_get(json_object_iter_value(json_object_iter(groups)), "weights");
    const json_t *block = weights ? json_object_get(weights, "block_structure")
                                  : json_object_get(quantization, "weight_block_size");
    if (!json_is_array(block) && axis == 1)
        return json_number_value(json_object_get(weights, "group_size"));
    return json_number_value(json_array_get(block, (size_t)axis));
}

bitroof_format br_declared_dtype(const json_t *config)
{
    static const char *const names[] = {"float32", "float16", "bfloat16"};
    const char *key = json_object_get(config, "dtype") ? "dtype" : "torch_dtype";
    for (int i = 0; i < BR_COUNT(names); i++)
        if (has_text(config, key, names[i]))
            return (bitroof_format)(BITROOF_FP32 + i);
    return 0;
}
