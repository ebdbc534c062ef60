#include "embeddings/trace.h"

#include <stdlib.h>

bool br_batch_size_varies(const br_tbe_request *request)
{
    bool varies = request->ranks > 1;
    for (int64_t feature = 1; feature < request->features; feature++)
        varies |= request->batch_sizes[feature] != request->batch_sizes[0];
    return varies;
}

static void *replace(void *items, int64_t count, size_t item_bytes)
{
    free(items);
    return calloc((size_t)br_max(count, 1), item_bytes);
}

bitroof_status br_describe_trace(const br_trace *trace, br_tbe_config *config, br_error *error)
{
    const br_tbe_request *request = &trace->request;
    const int64_t T = request->features, bags = request->offsets.count - 1;
    br_tbe_batch_params *batch = &config->batch_params;
    br_tbe_pooling_params *pooling = &config->pooling_params;
    int64_t *Es = replace(config->Es.items, T, sizeof *Es);
    int64_t *Bs = replace(batch->Bs.items, T, sizeof *Bs);
    double *Ls = replace(pooling->Ls.items, T, sizeof *Ls);
    config->T = T;
    config->weighted = trace->has_weights;
    config->Es = (br_integers){T, Es};
    *batch = (br_tbe_batch_params){.B = bags / T,
                                   .sigma_B = BR_TBE_UNSET,
                                   .vbe_num_ranks = BR_TBE_UNSET,
                                   .Bs = {br_batch_size_varies(request) ? T : 0, Bs}};
    *pooling = (br_tbe_pooling_params){.L = br_max((request->indices.count + bags / 2) / bags, 1),
                                       .sigma_L = BR_TBE_UNSET,
                                       .Ls = {T, Ls}};
    if (!Es || !Bs || !Ls)
        return br_no_memory(error);
    int64_t rows = 0;
    for (int64_t feature = 0, bag = 0; feature < T; bag += Bs[feature++]) {
        rows += Es[feature] = trace->Es.items[feature];
        Bs[feature] = br_feature_bags(request, feature);
        Ls[feature] = (double)(br_id_at(&request->offsets, bag + Bs[feature]) -
                               br_id_at(&request->offsets, bag)) /
                      (double)Bs[feature];
    }
    config->E = rows / T;
    config->indices_params.index_bits = request->indices.bits;
    config->indices_params.offset_bits = request->offsets.bits;
    return BITROOF_OK;
}
