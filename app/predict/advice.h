/* Which of a model's layers to convert, and what the layers cost together. A checkpoint is
 * converted once, so one choice serves every token count. */
#ifndef BR_PREDICT_ADVICE_H
#define BR_PREDICT_ADVICE_H

#include "catalog/model.h"
#include "catalog/ties.h"
#include "predict/assessment.h"

/* Heads and routers stay in bf16 under each of these. */
typedef enum br_policy {
    BR_CONVERT_NONE,
    BR_CONVERT_ALL, /* that can run */
    BR_CONVERT_AS_ADVISED,
    BR_POLICY_COUNT
} br_policy;

/* Of one layer with all its copies, or of several. */
typedef struct br_outlay {
    double time_s, shortest_s, longest_s; /* expected, and at the ends of the band */
    double weight_bytes;                  /* with their scales */
} br_outlay;

typedef struct br_advised_layer {
    br_outlay bf16, low;
    bool runs; /* by itself, whatever it is tied to */
    bool converted[BR_POLICY_COUNT];
} br_advised_layer;

typedef struct br_advice {
    br_advised_layer *layers;
    bool converts_to_fit; /* some layers are converted for their size, and not for their speed */
} br_advice;

/* Minimises the sum, over the token counts, of the expected time relative to bf16. Where those
 * weights exceed `room_bytes` and converting more would mend that, it converts more. Free
 * advice->layers even after a failure. */
bitroof_status br_advise(const br_assessor *assessor, const br_layers *layers, const br_tie *ties,
                         double room_bytes, br_advice *advice, br_error *error);

typedef struct br_total {
    br_outlay cost;
    int64_t converted;
} br_total;

br_total br_total_of(const br_advised_layer *layers, int64_t count, br_policy policy);

/* The memory that a rank's weights must fit in. NaN where it is not known, and in training, whose
 * gradients, optimizer state and sharding are not counted. */
double br_capacity_for_weights(const br_assessor *assessor);

/* The number of ranks nearest to the deployment's at which every layer that may be converted can
 * run, and its weights fit; fewer ranks come first. 0 if there is none. */
int64_t br_find_working_ranks(const br_assessor *assessor, const br_model *model,
                              br_deployment deployment, int64_t tokens);

#endif
