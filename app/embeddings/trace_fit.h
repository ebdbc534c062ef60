/* From a trace to a config that stands in for it, and names none of its rows. */
#ifndef BR_EMBEDDINGS_TRACE_FIT_H
#define BR_EMBEDDINGS_TRACE_FIT_H

#include "embeddings/estimate.h"
#include "embeddings/trace.h"

typedef struct br_bags_fit {
    int64_t bags, empty_bags, longest_bag;
    int64_t indices; /* with the pruned ones, which the estimate leaves out */
    br_rows_estimate rows;
} br_bags_fit;

typedef struct br_trace_fit {
    br_bags_fit *features; /* from malloc */
    br_bags_fit whole;     /* equal indices count as one row here, whatever their table */
} br_trace_fit;

/* Hears how many indices are done, before each feature. */
typedef void br_fit_progress(void *user, int64_t feature, int64_t indices);

/* Free the fit's features even after a failure. */
bitroof_status br_fit_trace(const br_trace *trace, br_fit_progress *progress, void *user,
                            br_trace_fit *fit, br_error *error);

/* Every table gets the dim D. Free the config even after a failure. */
bitroof_status br_fitted_config(const br_trace *trace, const br_trace_fit *fit, int64_t D,
                                br_tbe_config *config, br_error *error);

#endif
