/* What a config's keys do not tell: what feeds a model's layers, and what they are called. */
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

extern const br_expert_modules br_usual_experts;

/* A family of models, which a config names as its `model_type`. */
typedef struct br_model_type {
    const char *name;
    br_neighbour norm;       /* before attention and the MLP. None where it follows them */
    br_neighbour activation; /* the neighbour with the same traffic */
    const br_attention_modules *attention;
    const br_mlp_modules *mlp;
    /* The optional keys that the type's own code reads, with spaces between them. KEY=N gives the
     * value that it takes for an absent key, where that is not the usual one. */
    const char *keys;

    /* Most types leave the rest out. */
    const br_expert_modules *experts; /* NULL for the usual ones */
    const char *head;                 /* NULL for lm_head */
    int shared_experts;               /* that it has without a key that says so */
    enum {
        BR_TIED_BY_EITHER_KEY, /* tie_word_embeddings, in the config or in its text_config */
        BR_TIED_BY_OUTER_KEY,  /* the inner one is a true that means nothing */
        BR_NEVER_TIED          /* the embedding has more rows than the head */
    } tying;
    bool uses_conv1d;
} br_model_type;

static inline bool br_is_gated(const br_model_type *type)
{
    return type->activation == BR_SILU_MUL;
}

/* By its exact name, as in a config. NULL for an unknown type. */
const br_model_type *br_find_model_type(const char *name);

/* By a name that the user typed. */
bitroof_status br_choose_model_type(const char *typed, const br_model_type **type, br_error *error);

bool br_type_reads(const br_model_type *type, const char *key);
int64_t br_type_default(const br_model_type *type, const char *key, int64_t usual);

#endif
