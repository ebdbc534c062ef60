#include "embeddings/request.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

bitroof_status br_allocate_ids(br_ids *ids, int64_t count, int bits, br_error *error)
{
    *ids = (br_ids){NULL, count, bits};
    ids->data = malloc((size_t)br_max(br_ids_bytes(ids), 1));
    return ids->data ? BITROOF_OK : br_no_memory(error);
}

/* Each value is moved as bytes, since the two widths share their memory. */
static bitroof_status widen(br_ids *ids, br_error *error)
{
    int64_t *wide = realloc(ids->data, (size_t)(ids->count + 1) * sizeof *wide);
    if (!wide)
        return br_no_memory(error);
    ids->data = wide;
    for (int64_t i = ids->count - 1; i >= 0; i--) {
        const int64_t value = br_id_at(ids, i);
        memcpy(wide + i, &value, sizeof value);
    }
    return BITROOF_OK;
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
    if (bits != ids->bits)
        BR_TRY(bits == 64 ? widen(ids, error) : narrow(ids, error));
    ids->bits = bits;
    return BITROOF_OK;
}

int64_t br_feature_bags(const br_tbe_request *request, int64_t feature)
{
    int64_t bags = 0;
    for (int64_t rank = 0; rank < request->ranks; rank++)
        bags = br_size_sum(bags, request->batch_sizes[feature * request->ranks + rank]);
    return bags;
}

void br_free_tbe_request(br_tbe_request *request)
{
    free(request->batch_sizes);
    free(request->offsets.data);
    free(request->indices.data);
    *request = (br_tbe_request){0};
}
