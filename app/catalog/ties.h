/* What binds a list of layers together, whatever the device and the recipe. */
#ifndef BR_CATALOG_TIES_H
#define BR_CATALOG_TIES_H

#include "catalog/shape.h"

/* Each member is the index of the first layer of a set that this layer belongs to. */
typedef struct br_tie {
    int64_t pass;     /* the layers of one token count */
    int64_t module;   /* one matrix, at every token count */
    int64_t decision; /* the modules that are all converted, or all left in bf16 */
} br_tie;

/* One for each layer, to be freed. With `shares_casts`, the layers of each
 * token count must be together, and those that read one input get one decision too. */
br_tie *br_tie_layers(const br_layers *layers, bool shares_casts);

/* Brings the layers of each token count together, and keeps the order of first appearance. */
void br_group_by_tokens(br_layers *layers);

#endif
