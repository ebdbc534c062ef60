/* The layouts of quantized tensors that bitroof reads: its own, and those of other tools, whose
 * coding must be told from their shapes. */
#ifndef BR_CHECKPOINT_LAYOUTS_H
#define BR_CHECKPOINT_LAYOUTS_H

#include "checkpoint/plan.h"

typedef struct br_layout {
    bool (*claims)(const br_plan *plan, const br_entry *entry);
    /* Of a tensor that the layout claims. Fails if its details do not fit. */
    bitroof_status (*find_coding)(const br_plan *plan, const br_entry *entry, br_coding *coding,
                                  br_error *error);
} br_layout;

/* NULL for a tensor that no layout claims. */
const br_layout *br_layout_of(const br_plan *plan, const br_entry *entry);

/* Whether it holds codes, or the like, of a layout that bitroof does not read. */
bool br_is_foreign(const br_checkpoint *checkpoint, const br_entry *entry);

/* Whether PyTorch can have packed every selected U8 matrix, of which there must be one. */
bool br_may_be_packed(const br_plan *plan, const br_scheme *scheme);

#endif
