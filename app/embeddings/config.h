/* An embedding workload as FBGEMM's TBEDataConfig describes it, with the same field names. */
#ifndef BR_EMBEDDINGS_CONFIG_H
#define BR_EMBEDDINGS_CONFIG_H

#include "embeddings/request.h"

enum { BR_TBE_UNSET = -1 }; /* an optional number that is absent or null */

/* Every list owns its items. An optional list is unset if it is empty. */
typedef struct br_integers {
    int64_t count, *items;
} br_integers;

typedef struct br_reals {
    int64_t count;
    double *items;
} br_reals;

typedef struct br_tbe_table {
    int64_t rows, dim;
} br_tbe_table;

typedef enum br_tbe_distribution { BR_TBE_NORMAL, BR_TBE_UNIFORM } br_tbe_distribution;
extern const char *const br_tbe_distribution_names[2];

typedef struct br_tbe_batch_params {
    int64_t B, sigma_B;
    br_tbe_distribution vbe_distribution;
    int64_t vbe_num_ranks;
    br_integers Bs;
} br_tbe_batch_params;

typedef struct br_tbe_indices_params {
    br_reals heavy_hitters;
    double zipf_q, zipf_s;
    int index_bits, offset_bits; /* 32 or 64 */
} br_tbe_indices_params;

typedef struct br_tbe_indices_list {
    int64_t count;
    br_tbe_indices_params *items;
} br_tbe_indices_list;

typedef struct br_tbe_pooling_params {
    int64_t L, sigma_L;
    br_tbe_distribution length_distribution;
    br_reals Ls;
    bool varies_around_Ls; /* by sigma_L, as with --pooling-list. No file can say this */
} br_tbe_pooling_params;

typedef struct br_tbe_config {
    int64_t T, E, D;
    bool mixed_dim, weighted, use_cpu;
    br_integers Es, Ds;
    int64_t max_indices;
    struct {
        int64_t count;
        br_tbe_table *items;
    } embedding_specs;
    br_integers feature_table_map;
    br_tbe_batch_params batch_params;
    br_tbe_indices_params indices_params;
    br_tbe_indices_list indices_params_list;
    br_tbe_pooling_params pooling_params;
} br_tbe_config;

/* FBGEMM's default workload. Start from it, since 0 is a value of sigma_B and sigma_L. */
extern const br_tbe_config br_default_tbe_config;

/* Checks that the fields agree with one another. The message starts with a field's name. */
bitroof_status br_check_tbe_config(const br_tbe_config *config, br_error *error);

void br_free_tbe_config(br_tbe_config *config);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(br_tbe_config, br_free_tbe_config)

/* What holds for a feature, from the most specific field that is set. The dim is the one before
 * any is drawn. */
int64_t br_feature_table(const br_tbe_config *config, int64_t feature);
br_tbe_table br_feature_size(const br_tbe_config *config, int64_t feature);
const br_tbe_indices_params *br_feature_params(const br_tbe_config *config, int64_t feature);

int64_t br_tbe_table_count(const br_tbe_config *config);

/* Rounded down. */
int64_t br_mean_of(const br_integers *list);

/* Recorded configs set sigma_B and vbe_num_ranks beside Bs, where they mean nothing. */
static inline bool br_draws_batch_sizes(const br_tbe_batch_params *batch)
{
    return batch->sigma_B != BR_TBE_UNSET && !batch->Bs.count;
}

#endif
