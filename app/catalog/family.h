/* What a config's keys cannot tell about a model: what feeds its layers, and what they are called.
 */
#ifndef BR_CATALOG_FAMILY_H
#define BR_CATALOG_FAMILY_H

#include "catalog/shape.h"

/* Each module is a regular expression for the end of its path in a checkpoint. Layers that a
 * checkpoint stores as one matrix have the same one. The names are those of the results' rows. */
typedef struct br_attention_modules {
    const char *q, *k, *v, *output;
    const char *output_name;
} br_attention_modules;

typedef struct br_mlp_modules {
    const char *gate, *up, *down;
    const char *up_name, *down_name;
} br_mlp_modules;

typedef struct br_expert_modules {
    const char *router;
    const br_mlp_modules *routed, *shared;
} br_expert_modules;

typedef struct br_model_family {
    br_neighbour norm;       /* before attention and the MLP. None where it follows them */
    br_neighbour activation; /* the neighbour with the same traffic */
    const br_attention_modules *attention;
    const br_mlp_modules *mlp;
    const br_expert_modules *experts;
    const char *head;
} br_model_family;

static inline bool br_is_gated(const br_model_family *family)
{
    return family->activation == BR_SILU_MUL;
}

/* A `model_type`. `keys` lists, between spaces, the optional keys that its own code reads. KEY=N
 * gives the value that it takes for an absent key, where that is not the usual one. */
typedef struct br_model_type {
    const char *name;
    const br_model_family *family;
    const char *keys;
} br_model_type;

enum { BR_MODEL_TYPE_COUNT = 69 };
extern const br_model_type br_model_types[BR_MODEL_TYPE_COUNT];

/* NULL for an unknown type. */
const br_model_type *br_find_model_type(const char *name);

bool br_type_reads(const br_model_type *type, const char *key);
int64_t br_type_default(const br_model_type *type, const char *key, int64_t usual);

#endif
