#include "embeddings/request.h"

#include <inttypes.h>

br_ids br_new_ids(int64_t count, int bits)
{
    return (br_ids){g_malloc((size_t)br_max(br_size_product(count, bits / 8), 1)), count, bits};
}

/* Each value is moved as bytes, since the two widths share their memory. */
static void widen(br_ids *ids)
{
    int64_t *wide = ids->data = g_renew(int64_t, ids->data, (size_t)ids->count + 1);
    for (int64_t i = ids->count - 1; i >= 0; i--) {
        const int64_t value = br_id_at(ids, i);
        memcpy(wide + i, &value, sizeof value);
    }
}

static bitroof_status narrow(const br_ids *ids, br_error *error)
{
    for (int64_t i = 0; i < ids->count; i++)
        if (br_id_at(ids, i) > INT32_MAX)
            return br_invalid(error, "32 bits cannot hold the %" PRId64 " at position %" PRId64,
                              br_id_at(ids, i), i);
    for (int64_t i = 0; i < ids->count; i++) {
        const int32_t value = (int32_t)br_id_at(ids, i);
        memcpy((char *)ids->data + i * (int64_t)sizeof value, &value, sizeof value);
    }
    return BITROOF_OK;
}

bitroof_status br_convert_ids(br_ids *ids, int bits, br_error *error)
{
    if (bits > ids->bits)
        widen(ids);
    else if (bits < ids->bits)
        BR_TRY(narrow(ids, error));
    ids->bits = bits;
    return BITROOF_OK;
}

void br_shape_request(br_tbe_request *request, int64_t features, int64_t ranks)
{
    request->features = features;
    request->ranks = ranks;
    request->batch_sizes = g_new(int64_t, (size_t)(features * ranks));
    request->first_bags = g_new0(int64_t, (size_t)features + 1);
}

void br_set_batch_size(br_tbe_request *request, int64_t position, int64_t size)
{
    int64_t *end = &request->first_bags[position / request->ranks + 1];
    *end = br_size_sum(position % request->ranks ? *end : end[-1], size);
    request->batch_sizes[position] = size;
}

bool br_batch_size_varies(const br_tbe_request *request)
{
    bool varies = request->ranks > 1;
    for (int64_t feature = 1; feature < request->features; feature++)
        varies |= request->batch_sizes[feature] != request->batch_sizes[0];
    return varies;
}

void br_free_tbe_request(br_tbe_request *request)
{
    g_free(request->batch_sizes);
    g_free(request->first_bags);
    g_free(request->offsets.data);
    g_free(request->indices.data);
    *request = (br_tbe_request){0};
}
