/* A decoder model's hyperparameters, and the linear layers that they imply. */
#ifndef BR_CATALOG_MODEL_H
#define BR_CATALOG_MODEL_H

#include "catalog/family.h"

/* No hyperparameter is larger, so a product of two, times the tokens, cannot overflow. */
#define BR_MAX_HYPERPARAMETER (INT64_C(1) << 22)

typedef struct br_latent_attention {
    int64_t q_rank;  /* 0: q is projected in one step */
    int64_t kv_rank; /* 0: ordinary attention */
    int64_t nope_dim, rope_dim, v_dim;
} br_latent_attention;

typedef struct br_experts {
    int64_t layers; /* that have experts in place of a dense MLP */
    int64_t count, per_token, width;
    int64_t shared_width; /* 0: no shared expert */
    bool gates_shared;    /* a linear layer with one output weighs it */
} br_experts;

typedef struct br_model {
    const char *id; /* of a preset */
    int64_t layers, hidden, heads, kv_heads, head_dim, mlp_width, vocabulary;
    const char *model_type; /* one of br_model_types */
    br_experts experts;
    br_latent_attention latent;
    bool tied; /* the head and the embedding are one matrix */
    bool multimodal;
} br_model;

enum { BR_MODEL_PRESET_COUNT = 11 };
extern const br_model br_model_presets[BR_MODEL_PRESET_COUNT];

/* How a model is run. */
typedef struct br_deployment {
    int64_t ranks; /* of tensor parallelism */
    bool fuses;    /* q, k and v, and gate and up */
} br_deployment;

/* Fails, naming the config's key, where the ranks do not divide the model. */
bitroof_status br_check_ranks(const br_model *model, int64_t ranks, br_error *error);

/* One rank's embedding in bf16, or 0 where it is the head's matrix. */
double br_embedding_bytes(const br_model *model, int64_t ranks);

/* Adds one rank's layers as `tokens` tokens use them. The head comes last. */
bitroof_status br_add_model_layers(const br_model *model, br_deployment deployment, int64_t tokens,
                                   br_layers *layers, br_error *error);

#endif
