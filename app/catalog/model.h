/* A model is blocks of weight matrices. Each matrix knows its module's path, how tensor parallelism
 * shards it, and what an engine fuses it with. So one rank's layers follow from this data alone. */
#ifndef BR_CATALOG_MODEL_H
#define BR_CATALOG_MODEL_H

#include "catalog/shape.h"

/* How the ranks share out an axis of a matrix. */
typedef enum br_sharding {
    BR_WHOLE,         /* each has all of it */
    BR_SPLIT,         /* each has the same number of its units */
    BR_SPLIT_OR_COPY, /* the same, but several ranks copy a unit where there are more ranks */
    BR_SPLIT_AND_PAD  /* it is padded until they divide it */
} br_sharding;

/* An axis is made of units that no rank may cut, such as attention heads. */
typedef struct br_weight_axis {
    int64_t units, unit_size;
    br_sharding sharding;
    const char *key; /* what a config calls the number of units */
} br_weight_axis;

typedef struct br_weight {
    const char *name;   /* in the results */
    const char *module; /* a regular expression for the end of its path in a checkpoint */
    br_weight_axis k, n;
    br_neighbour producer;
    int shares_input; /* how many weights earlier in the block its input was first read, or 0 */
    /* An engine joins the weights that have this name and share an input, or NULL. */
    const char *fused_name;
} br_weight;

enum { BR_MAX_BLOCK_WEIGHTS = 8, BR_MAX_MODEL_BLOCKS = 8 };

/* Weights that occur together, such as those of attention or of one expert. */
typedef struct br_model_block {
    const char *prefix; /* of its weights' names */
    int64_t layers;     /* how many of the model's layers have it */
    /* Each such layer has so many copies, and a token uses some of them. Both are 0 without. */
    int64_t experts, experts_per_token;
    br_weight weights[BR_MAX_BLOCK_WEIGHTS]; /* up to the first without a name */
} br_model_block;

typedef struct br_model {
    int block_count; /* 0 where there is no model */
    br_model_block blocks[BR_MAX_MODEL_BLOCKS];
    br_weight embedding; /* all zeros where it is the head's matrix */
    bool multimodal;     /* it has encoders too, which are not among the blocks */
    bool uses_conv1d;    /* Transformers builds its layers as Conv1D, and not as nn.Linear */
    br_notes caveats;    /* what was assumed or left out in reading it */
} br_model;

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
