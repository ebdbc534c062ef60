/* What the command line says about an embedding workload. Most values are still text, because
 * they have FBGEMM's syntax. NULL means that the flag was not given. */
#ifndef BR_EMBEDDINGS_OPTIONS_H
#define BR_EMBEDDINGS_OPTIONS_H

#include "io/list.h"

typedef struct br_tbe_options {
    /* A config: a file or the default workload, and the fields that replace its own. */
    const char *config_path;
    const char *T, *E, *D, *B, *L, *Es, *Ds, *Bs, *Ls;
    const char *embedding_specs, *feature_table_map, *max_indices;
    const char *sigma_B, *B_dist, *ranks, *sigma_L, *L_dist;
    const char *hitters, *zipf, *index_dtype, *offset_dtype;
    br_maybe mixed_dim, weighted;

    /* A trace: one file, or one for the indices and one for the offsets. */
    const char *trace_path, *indices_path, *offsets_path;
    const char *tables; /* the features to keep, in this order */
    int64_t max_rows;   /* indices are taken modulo this, unless it is 0 */

    /* How `bench tbe` runs it. */
    br_list dtypes, outputs; /* indices of br_tbe_dtypes */
    const char *pooling, *bounds_check, *op_type, *location, *features_with_gradients;
    const char *passes, *warm_up_passes, *requests, *flush_mib;
    br_maybe row_wise;
    bool no_row_wise, stochastic_rounding, host_mapped;
    bool has_early_flags; /* some flag is from the old FBGEMM, which checked no bounds by default */
    const char *dump_path, *timeline_url;
    bool exports_timeline;

    /* The names under which these were given, for the notes that say they have no effect. */
    struct {
        const char *L, *passes, *flush_mib, *host_mapped;
    } typed;

    /* For `trace generate`. */
    uint64_t seed;
    bool indices_only;
} br_tbe_options;

static inline bool br_names_trace(const br_tbe_options *options)
{
    return options->trace_path || options->indices_path || options->offsets_path;
}

#endif
