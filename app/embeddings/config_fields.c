#include "embeddings/config_fields.h"

#include "embeddings/config.h"

#include <string.h>
#include <strings.h>

#define MEMBER(type, name) #name, offsetof(type, name)

const char *const br_tbe_distribution_names[2] = {"normal", "uniform"};
const char *const br_tbe_dtype_names[2] = {"torch.int32", "torch.int64"};

static const br_field batch_fields[] = {
    {MEMBER(br_tbe_batch_params, B), BR_FIELD_INTEGER, BR_REQUIRED, NULL},
    {MEMBER(br_tbe_batch_params, sigma_B), BR_FIELD_INTEGER, BR_MAY_BE_ZERO, NULL},
    {MEMBER(br_tbe_batch_params, vbe_distribution), BR_FIELD_DISTRIBUTION, 0, NULL},
    {MEMBER(br_tbe_batch_params, vbe_num_ranks), BR_FIELD_INTEGER, 0, NULL},
    {MEMBER(br_tbe_batch_params, Bs), BR_FIELD_INTEGERS, 0, NULL},
    {0}};

const br_field br_tbe_indices_fields[] = {
    {MEMBER(br_tbe_indices_params, heavy_hitters), BR_FIELD_REALS, BR_REQUIRED | BR_MAY_BE_ZERO,
     NULL},
    {MEMBER(br_tbe_indices_params, zipf_q), BR_FIELD_REAL, BR_REQUIRED, NULL},
    {MEMBER(br_tbe_indices_params, zipf_s), BR_FIELD_REAL, BR_REQUIRED, NULL},
    {"index_dtype", offsetof(br_tbe_indices_params, index_bits), BR_FIELD_DTYPE, 0, NULL},
    {"offset_dtype", offsetof(br_tbe_indices_params, offset_bits), BR_FIELD_DTYPE, 0, NULL},
    {0}};

static const br_field pooling_fields[] = {
    {MEMBER(br_tbe_pooling_params, L), BR_FIELD_INTEGER, BR_REQUIRED, NULL},
    {MEMBER(br_tbe_pooling_params, sigma_L), BR_FIELD_INTEGER, BR_MAY_BE_ZERO, NULL},
    {MEMBER(br_tbe_pooling_params, length_distribution), BR_FIELD_DISTRIBUTION, 0, NULL},
    {MEMBER(br_tbe_pooling_params, Ls), BR_FIELD_REALS, BR_MAY_BE_ZERO, NULL},
    {0}};

const br_field br_tbe_fields[] = {
    {MEMBER(br_tbe_config, T), BR_FIELD_INTEGER, BR_REQUIRED, NULL},
    {MEMBER(br_tbe_config, E), BR_FIELD_INTEGER, BR_REQUIRED, NULL},
    {MEMBER(br_tbe_config, D), BR_FIELD_INTEGER, BR_REQUIRED, NULL},
    {MEMBER(br_tbe_config, mixed_dim), BR_FIELD_SWITCH, BR_REQUIRED, NULL},
    {MEMBER(br_tbe_config, weighted), BR_FIELD_SWITCH, BR_REQUIRED, NULL},
    {MEMBER(br_tbe_config, batch_params), BR_FIELD_OBJECT, BR_REQUIRED, batch_fields},
    {MEMBER(br_tbe_config, indices_params), BR_FIELD_OBJECT, BR_REQUIRED, br_tbe_indices_fields},
    {MEMBER(br_tbe_config, pooling_params), BR_FIELD_OBJECT, BR_REQUIRED, pooling_fields},
    {MEMBER(br_tbe_config, use_cpu), BR_FIELD_SWITCH, 0, NULL},
    {MEMBER(br_tbe_config, Es), BR_FIELD_INTEGERS, 0, NULL},
    {MEMBER(br_tbe_config, Ds), BR_FIELD_INTEGERS, 0, NULL},
    {MEMBER(br_tbe_config, max_indices), BR_FIELD_INTEGER, BR_MAY_BE_ZERO, NULL},
    {MEMBER(br_tbe_config, embedding_specs), BR_FIELD_PAIRS, 0, NULL},
    {MEMBER(br_tbe_config, feature_table_map), BR_FIELD_INTEGERS, BR_MAY_BE_ZERO, NULL},
    {MEMBER(br_tbe_config, indices_params_list), BR_FIELD_INDICES_LIST, 0, br_tbe_indices_fields},
    {0}};

bool br_names_yaml_file(const char *path)
{
    const char *extension = strrchr(path, '.');
    return extension && (strcasecmp(extension, ".yaml") == 0 || strcasecmp(extension, ".yml") == 0);
}
