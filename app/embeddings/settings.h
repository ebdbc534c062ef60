/* How an embedding workload is run: FBGEMM's --emb-* and --bench-* flags, checked and typed. */
#ifndef BR_EMBEDDINGS_SETTINGS_H
#define BR_EMBEDDINGS_SETTINGS_H

#include "embeddings/options.h"

#include <bitroof/tables.h>

#define BR_BOUNDS_VARIABLE "FBGEMM_TBE_BOUNDS_CHECK_MODE"

typedef struct br_tbe_dtype {
    const char *name;
    bitroof_format format;
    bool is_fbgemm_fp8; /* 4 exponent bits, a bias of 7, and no NaN */
} br_tbe_dtype;

enum { BR_TBE_DTYPES = 12 };
extern const br_tbe_dtype br_tbe_dtypes[BR_TBE_DTYPES];

/* Only these are trained, and only these can be an output. */
static inline bool br_is_wide_dtype(const br_tbe_dtype *dtype)
{
    return dtype->format && br_format_of(dtype->format)->family == BR_FAMILY_WIDE;
}

extern const char *const br_pooling_names[3], *const br_bounds_check_names[4];

typedef struct br_tbe_settings {
    int dtype_count, output_count;
    const br_tbe_dtype *dtypes[BR_TBE_DTYPES], *outputs[BR_TBE_DTYPES];
    bitroof_pooling pooling;
    bitroof_bounds_check bounds_check;
    bitroof_optimizer optimizer; /* either Adagrad, or dense */
    bitroof_location location;   /* of the rows and their optimizer state */
    bool stochastic_rounding;
    int64_t features_with_gradients; /* of their lookups' weights, or BR_TBE_UNSET for all */
    int64_t requests;                /* distinct ones, or 0 for as many as the cache mode needs */
    int64_t passes;                  /* that will be timed, where that is fixed, or else 0 */
    int64_t warm_up_passes, flush_mib;
} br_tbe_settings;

/* Whether any dtype has a backward pass. */
bool br_trains_tables(const br_tbe_settings *settings);

bitroof_status br_read_tbe_settings(const br_tbe_options *options, bool on_gpu,
                                    br_tbe_settings *settings, br_error *error);

#endif
