/* One batch of lookups in host memory: CSR, with each feature's bags after the previous one's. */
#ifndef BR_EMBEDDINGS_REQUEST_H
#define BR_EMBEDDINGS_REQUEST_H

#include "io/console.h"

enum { BR_TBE_MAX_FEATURES = 1 << 20 };

/* Indices or offsets. */
typedef struct br_ids {
    void *data;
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

br_ids br_new_ids(int64_t count, int bits);

/* Changes their width in place. Fails, and changes nothing, if a value does not fit. */
bitroof_status br_convert_ids(br_ids *ids, int bits, br_error *error);

/* It owns its arrays. */
typedef struct br_tbe_request {
    int64_t features, ranks; /* there is one rank unless batch sizes were drawn */
    int64_t *batch_sizes;    /* [feature][rank] */
    int64_t *first_bags;     /* one for each feature, and the number of bags */
    br_ids offsets;          /* one for each bag, and the number of indices */
    br_ids indices;
} br_tbe_request;

/* Makes room for the batch sizes, which must then be set in their order. */
void br_shape_request(br_tbe_request *request, int64_t features, int64_t ranks);
void br_set_batch_size(br_tbe_request *request, int64_t position, int64_t size);

/* Whether it needs the variable-batch layout. */
bool br_batch_size_varies(const br_tbe_request *request);

void br_free_tbe_request(br_tbe_request *request);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(br_tbe_request, br_free_tbe_request)

static inline int64_t br_bag_count(const br_tbe_request *request)
{
    return request->offsets.count - 1;
}

static inline int64_t br_bag_length(const br_tbe_request *request, int64_t bag)
{
    return br_id_at(&request->offsets, bag + 1) - br_id_at(&request->offsets, bag);
}

/* Over all ranks. */
static inline int64_t br_feature_bags(const br_tbe_request *request, int64_t feature)
{
    return request->first_bags[feature + 1] - request->first_bags[feature];
}

/* Where a feature's indices start. One feature past the last gives their number. */
static inline int64_t br_first_lookup(const br_tbe_request *request, int64_t feature)
{
    return br_id_at(&request->offsets, request->first_bags[feature]);
}

static inline br_ids br_feature_indices(const br_tbe_request *request, int64_t feature)
{
    const int64_t first = br_first_lookup(request, feature);
    return br_ids_part(&request->indices, first, br_first_lookup(request, feature + 1) - first);
}

#endif
