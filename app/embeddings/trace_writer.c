#include "embeddings/trace.h"

#include "embeddings/trace_parts.h"
#include "io/pt_writer.h"

#include <stdlib.h>

static br_pt_array array_of(const br_ids *ids, int64_t rows)
{
    return (br_pt_array){ids->data, ids->bits == 32 ? BR_PT_INT32 : BR_PT_INT64, ids->count, rows};
}

bitroof_status br_save_trace(const char *path, const br_tbe_request *request, br_error *error)
{
    const br_ids *offsets = &request->offsets;
    br_pt_array arrays[BR_TRACE_PART_COUNT] = {array_of(&request->indices, 0)};
    if (offsets->count == 0)
        return br_write_pt(path, arrays, 1, error);
    br_ids lengths;
    BR_TRY(br_allocate_ids(&lengths, offsets->count - 1,
                           request->indices.count > INT32_MAX ? 64 : 32, error));
    for (int64_t bag = 0; bag < lengths.count; bag++)
        br_set_id(&lengths, bag, br_id_at(offsets, bag + 1) - br_id_at(offsets, bag));
    const bool varies = br_batch_size_varies(request);
    arrays[BR_TRACE_OFFSETS] = array_of(offsets, 0);
    arrays[BR_TRACE_LENGTHS] = array_of(&lengths, varies ? 0 : request->features);
    arrays[BR_TRACE_BATCH_SIZES] = (br_pt_array){
        request->batch_sizes, BR_PT_INT64, request->features * request->ranks, request->features};
    const bitroof_status status =
        br_write_pt(path, arrays, varies ? BR_TRACE_PART_COUNT : BR_TRACE_BATCH_SIZES, error);
    free(lengths.data);
    return status;
}
