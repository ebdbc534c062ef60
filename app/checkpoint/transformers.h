/* What transformers expects of a quantized model's config.json. */
#ifndef BR_CHECKPOINT_TRANSFORMERS_H
#define BR_CHECKPOINT_TRANSFORMERS_H

#include "checkpoint/checkpoint.h"

#define BR_QUANTIZATION_KEY "quantization_config"

/* Whether a config tells a loader how its weights are quantized. Any config here may be NULL. */
bool br_describes_quantization(const json_t *config);

/* Whether it has the mark with which bitroof keeps transformers from loading a model. */
bool br_is_marked_unloadable(const json_t *config);

/* Each gives the text of a config with another description of its quantization: `quantization`,
 * the mark, or none. The caller frees *edited, after a failure too. */
bitroof_status br_set_quantization(const char *text, const json_t *quantization, char **edited,
                                   br_error *error);
bitroof_status br_mark_config(const char *text, bool is_unloadable, char **edited, br_error *error);

/* The extent of a block of scales along an axis, or 0 where the config does not say. */
double br_declared_block(const json_t *config, int axis);

/* The dtype that the model runs in, or 0. */
bitroof_format br_declared_dtype(const json_t *config);

#endif
