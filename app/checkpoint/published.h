/* Quantized tensors that other tools wrote, whose coding must be told from their shapes. */
#ifndef BR_CHECKPOINT_PUBLISHED_H
#define BR_CHECKPOINT_PUBLISHED_H

#include "checkpoint/checkpoint.h"

/* Sets the coding of an fp8 tensor that has scales. They count as fp32, whatever they are stored
 * as. The config may be NULL. */
bitroof_status br_infer_fp8_coding(const json_t *config, br_entry *entry, br_error *error);

/* Whether it holds codes, or the like, of a layout that bitroof does not read. */
bool br_is_foreign(const br_checkpoint *checkpoint, const br_entry *entry);

/* Sets the coding of a U8 matrix of fused rows. False if packing cannot have made its rows. */
bool br_infer_fused_coding(const br_scheme *scheme, br_entry *entry);

#endif
