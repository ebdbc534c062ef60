#include "embeddings/trace_shape.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct shaper {
    br_tbe_request *request;
    int64_t bags, counted_bags;
    br_error *error;
} shaper;

bool br_knows_trace_shape(const br_trace_parts *parts, const br_trace_source *source)
{
    return source->T || source->B || br_part_tensor(parts, BR_TRACE_LENGTHS) ||
           br_part_tensor(parts, BR_TRACE_BATCH_SIZES);
}

/* Gives every feature the same share of the bags. */
static bitroof_status set_shape(const shaper *s, int64_t features, int64_t ranks)
{
    br_tbe_request *request = s->request;
    if (features > BR_TBE_MAX_FEATURES)
        return br_invalid(s->error, "%" PRId64 " tables are more than the limit of %d", features,
                          BR_TBE_MAX_FEATURES);
    request->batch_sizes = calloc((size_t)(features * ranks), sizeof *request->batch_sizes);
    if (!request->batch_sizes)
        return br_no_memory(s->error);
    request->features = features;
    request->ranks = ranks;
    for (int64_t i = 0; i < features * ranks; i++)
        request->batch_sizes[i] = s->bags / (features * ranks);
    return BITROOF_OK;
}

static bitroof_status check_lengths(void *user, int64_t position, int64_t count,
                                    const int64_t *values)
{
    const shaper *s = user;
    const br_ids *offsets = &s->request->offsets;
    for (int64_t bag = position; bag < position + count; bag++) {
        const int64_t length = br_id_at(offsets, bag + 1) - br_id_at(offsets, bag);
        if (values[bag - position] != length)
            return br_invalid(s->error,
                              "position %" PRId64 " holds %" PRId64
                              ", but the offsets give that bag %" PRId64 " indices",
                              bag, values[bag - position], length);
    }
    return BITROOF_OK;
}

static bitroof_status take_batch_sizes(void *user, int64_t position, int64_t count,
                                       const int64_t *values)
{
    shaper *s = user;
    for (int64_t i = 0; i < count; i++) {
        if (values[i] < 1)
            return br_invalid(s->error, "position %" PRId64 " holds %" PRId64 ", which is below 1",
                              position + i, values[i]);
        s->request->batch_sizes[position + i] = values[i];
        s->counted_bags = br_size_sum(s->counted_bags, values[i]);
    }
    return BITROOF_OK;
}

static bitroof_status wrong_count(const shaper *s, int64_t stated)
{
    return br_invalid(s->error, "they describe %" PRId64 " bags, but the offsets describe %" PRId64,
                      stated, s->bags);
}

static bitroof_status read_lengths(shaper *s, br_trace_parts *parts, const br_pt_tensor *lengths)
{
    const bitroof_status status = lengths->count == s->bags ? set_shape(s, lengths->shape[0], 1)
                                                            : wrong_count(s, lengths->count);
    BR_TRY(br_blame_part(parts, BR_TRACE_LENGTHS, status, s->error));
    return br_read_part(parts, BR_TRACE_LENGTHS, check_lengths, s, s->error);
}

static bitroof_status read_batch_sizes(shaper *s, br_trace_parts *parts, const br_pt_tensor *sizes)
{
    bitroof_status status =
        sizes->count >= 1 && sizes->count <= s->bags
            ? set_shape(s, sizes->shape[0], sizes->shape[1])
            : br_invalid(s->error, "there are %" PRId64 " of them for %" PRId64 " bags",
                         sizes->count, s->bags);
    BR_TRY(br_blame_part(parts, BR_TRACE_BATCH_SIZES, status, s->error));
    BR_TRY(br_read_part(parts, BR_TRACE_BATCH_SIZES, take_batch_sizes, s, s->error));
    status = s->counted_bags == s->bags ? BITROOF_OK : wrong_count(s, s->counted_bags);
    return br_blame_part(parts, BR_TRACE_BATCH_SIZES, status, s->error);
}

static bitroof_status divide_bags(const shaper *s, const br_trace_source *source)
{
    const int64_t given = source->B ? source->B : br_max(source->T, 1);
    if (s->bags % given)
        return br_invalid(s->error,
                          "the offsets describe %" PRId64 " bags, which is T x B and so must be a "
                          "multiple of %s = %" PRId64,
                          s->bags, source->B ? "B" : "T", given);
    return set_shape(s, source->B ? s->bags / given : given, 1);
}

/* Beside a list of tables, upstream's T is the length of that list. */
static bitroof_status check_given_shape(const shaper *s, const br_trace_source *source)
{
    const int64_t T = s->request->features;
    if (source->T && source->T != T && source->T != source->tables.count)
        return br_invalid(s->error,
                          "T is given as %" PRId64 ", but the trace's %" PRId64
                          " bags make %" PRId64 " tables",
                          source->T, s->bags, T);
    for (int64_t feature = 0; source->B && feature < T; feature++)
        if (br_feature_bags(s->request, feature) != source->B)
            return br_invalid(
                s->error, "B is given as %" PRId64 ", but table %" PRId64 " has %" PRId64 " bags",
                source->B, feature, br_feature_bags(s->request, feature));
    return BITROOF_OK;
}

bitroof_status br_read_trace_shape(br_trace_parts *parts, const br_trace_source *source,
                                   br_tbe_request *request, br_error *error)
{
    shaper s = {.request = request, .bags = request->offsets.count - 1, .error = error};
    const br_pt_tensor *lengths = br_part_tensor(parts, BR_TRACE_LENGTHS);
    const br_pt_tensor *batch_sizes = br_part_tensor(parts, BR_TRACE_BATCH_SIZES);
    bitroof_status status = BITROOF_OK;
    if (batch_sizes)
        BR_TRY(read_batch_sizes(&s, parts, batch_sizes));
    else if (lengths)
        BR_TRY(read_lengths(&s, parts, lengths));
    else
        status = divide_bags(&s, source);
    if (status == BITROOF_OK)
        status = check_given_shape(&s, source);
    if (status != BITROOF_OK)
        br_error_prefix(error, "%s", source->offsets_path ? source->offsets_path : source->path);
    return status;
}
