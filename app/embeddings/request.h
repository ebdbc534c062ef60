/* One batch of lookups in host memory: CSR, with each feature's bags after the previous one's. */
#ifndef BR_EMBEDDINGS_REQUEST_H
#define BR_EMBEDDINGS_REQUEST_H

#include "private.h"

/* Indices or offsets. */
typedef struct br_ids {
    void *data; /* from malloc */
    int64_t count;
    int bits; /* 32 or 64 */
} br_ids;

static inline int64_t br_id_at(const br_ids *ids, int64_t position)
{
    return ids->bits == 32 ? ((const int32_t *)ids->data)[position]
                           : ((const int64_t *)ids->data)[position];
}

static inline void br_set_id(const br_ids *ids, int64_t position, int64_t value)
{
    if (ids->bits == 32)
        ((int32_t *)ids->data)[position] = (int32_t)value;
    else
        ((int64_t *)ids->data)[position] = value;
}

/* A view, which owns nothing. */
static inline br_ids br_ids_part(const br_ids *ids, int64_t first, int64_t count)
{
    return (br_ids){(char *)ids->data + first * (ids->bits / 8), count, ids->bits};
}

static inline int64_t br_ids_bytes(const br_ids *ids)
{
    return br_size_product(ids->count, ids->bits / 8);
}

bitroof_status br_allocate_ids(br_ids *ids, int64_t count, int bits, br_error *error);

/* Changes their width in place. Fails, and changes nothing, if a value does not fit. */
bitroof_status br_convert_ids(br_ids *ids, int bits, br_error *error);

/* It owns its three arrays. */
typedef struct br_tbe_request {
    int64_t features, ranks; /* there is one rank unless batch sizes were drawn */
    int64_t *batch_sizes;    /* [feature][rank], from malloc */
    br_ids offsets;          /* one for each bag, and the number of indices */
    br_ids indices;
} br_tbe_request;

/* The feature's bags, over all ranks. */
int64_t br_feature_bags(const br_tbe_request *request, int64_t feature);

void br_free_tbe_request(br_tbe_request *request);

#endif
