#include "embeddings/trace.h"

#include "cpu/system.h"
#include "embeddings/trace_shape.h"
#include "io/number.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { PRUNED = -1, DROPPED = -1 };

/* One of the file's features. */
typedef struct feature {
    int64_t first_bag, first_index;
    int64_t place; /* among the request's features, or DROPPED */
    int64_t shift; /* from an index's position in the file to that in the request */
    bool was_folded;
} feature;

typedef struct loader {
    const br_trace_source *source;
    br_trace *trace;
    br_error *error;
    int64_t available_bytes;
    br_trace_parts parts;
    br_tbe_request whole; /* the file's bags, until the trace has those that it keeps */
    feature *features;    /* and one more, where the last one ends */
    feature *current;     /* while the indices are read */
} loader;

static bitroof_status blame(const loader *l, br_trace_part part, bitroof_status status)
{
    br_blame_part(&l->parts, part, status, l->error);
    return status;
}

static int bits_of(const br_pt_tensor *tensor)
{
    return br_pt_types[tensor->type].bytes == 8 ? 64 : 32;
}

/* An array replaces its part of the file, so it is held against the memory that was free before. */
static bitroof_status allocate(loader *l, br_trace_part part, br_ids *ids, int64_t count, int bits)
{
    const int64_t bytes = br_size_product(count, bits / 8);
    if (bytes > l->available_bytes)
        return blame(l, part,
                     br_fail(l->error, BITROOF_OUT_OF_MEMORY,
                             "they need %.4g GiB of memory, and %.4g GiB is free",
                             (double)bytes / BR_GIB, (double)l->available_bytes / BR_GIB));
    l->available_bytes -= bytes;
    return br_allocate_ids(ids, count, bits, l->error);
}

static bitroof_status take_offsets(void *user, int64_t position, int64_t count,
                                   const int64_t *values)
{
    const loader *l = user;
    const br_ids *offsets = &l->whole.offsets;
    if (position == 0 && values[0] != 0)
        return br_invalid(l->error, "position 0 holds %" PRId64 ", but they must start at 0",
                          values[0]);
    int64_t previous = position ? br_id_at(offsets, position - 1) : 0;
    for (int64_t i = 0; i < count; previous = values[i++]) {
        if (values[i] < previous)
            return br_invalid(
                l->error, "they run backward at position %" PRId64 ", from %" PRId64 " to %" PRId64,
                position + i, previous, values[i]);
        if (values[i] > l->whole.indices.count)
            return br_invalid(l->error,
                              "position %" PRId64 " holds %" PRId64 ", but there are only %" PRId64
                              " indices",
                              position + i, values[i], l->whole.indices.count);
        br_set_id(offsets, position + i, values[i]);
    }
    if (position + count == offsets->count && previous != l->whole.indices.count)
        return br_invalid(l->error,
                          "position %" PRId64 " holds %" PRId64
                          ", but the last offset must be the number of indices, %" PRId64,
                          offsets->count - 1, previous, l->whole.indices.count);
    return BITROOF_OK;
}

static bitroof_status make_one_bag(loader *l)
{
    if (!l->source->may_lack_offsets || l->source->T || l->source->B)
        return br_invalid(l->error,
                          "%s: holds indices without offsets; name both files, with "
                          "--indices-file and --offsets-file",
                          l->source->path);
    l->trace->lacks_offsets = true;
    BR_TRY(br_allocate_ids(&l->whole.offsets, 2, 64, l->error));
    return take_offsets(l, 0, 2, (const int64_t[]){0, l->whole.indices.count});
}

static bitroof_status read_offsets(loader *l)
{
    const br_pt_tensor *tensor = br_part_tensor(&l->parts, BR_TRACE_OFFSETS);
    if (!tensor)
        return make_one_bag(l);
    if (tensor->count < 2)
        return blame(l, BR_TRACE_OFFSETS,
                     br_invalid(l->error, "there must be one for each bag and one more, so at "
                                          "least 2"));
    BR_TRY(allocate(l, BR_TRACE_OFFSETS, &l->whole.offsets, tensor->count,
                    l->whole.indices.count > INT32_MAX ? 64 : bits_of(tensor)));
    return br_read_part(&l->parts, BR_TRACE_OFFSETS, take_offsets, l, l->error);
}

static bitroof_status keep_tables(loader *l)
{
    const br_integers *wanted = &l->source->tables;
    br_integers *kept = &l->trace->tables;
    const int64_t T = l->whole.features, count = wanted->count ? wanted->count : T;
    l->features = calloc((size_t)T + 1, sizeof *l->features);
    *kept = (br_integers){count, calloc((size_t)count, sizeof *kept->items)};
    if (!l->features || !kept->items)
        return br_no_memory(l->error);
    for (int64_t i = 0; i < T; i++) {
        feature *f = &l->features[i];
        f->place = DROPPED;
        f[1].first_bag = f->first_bag + br_feature_bags(&l->whole, i);
        f[1].first_index = br_id_at(&l->whole.offsets, f[1].first_bag);
    }
    for (int64_t place = 0; place < count; place++) {
        const int64_t table = kept->items[place] = wanted->count ? wanted->items[place] : place;
        if (table < 0 || table >= T)
            return br_invalid(l->error,
                              "%s: --tables names table %" PRId64
                              ", but the trace has tables 0 to %" PRId64,
                              l->source->path, table, T - 1);
        if (l->features[table].place != DROPPED)
            return br_invalid(l->error, "%s: --tables names table %" PRId64 " twice",
                              l->source->path, table);
        l->features[table].place = place;
    }
    return BITROOF_OK;
}

static bitroof_status copy_kept_bags(loader *l)
{
    const br_integers *kept = &l->trace->tables;
    br_tbe_request *request = &l->trace->request;
    const int64_t ranks = l->whole.ranks;
    int64_t bags = 0;
    for (int64_t place = 0; place < kept->count; place++)
        bags += br_feature_bags(&l->whole, kept->items[place]);
    *request =
        (br_tbe_request){.features = kept->count,
                         .ranks = ranks,
                         .batch_sizes = calloc((size_t)(kept->count * ranks), sizeof(int64_t))};
    if (!request->batch_sizes)
        return br_no_memory(l->error);
    BR_TRY(allocate(l, BR_TRACE_INDICES, &request->offsets, bags + 1, l->whole.offsets.bits));
    for (int64_t place = 0, bag = 0; place < kept->count; place++) {
        feature *f = &l->features[kept->items[place]];
        memcpy(request->batch_sizes + place * ranks,
               l->whole.batch_sizes + kept->items[place] * ranks, (size_t)ranks * sizeof(int64_t));
        f->shift = request->indices.count - f->first_index;
        for (int64_t from = f->first_bag; from < f[1].first_bag; from++)
            br_set_id(&request->offsets, bag++, br_id_at(&l->whole.offsets, from) + f->shift);
        request->indices.count = f[1].first_index + f->shift;
    }
    br_set_id(&request->offsets, bags, request->indices.count);
    br_free_tbe_request(&l->whole);
    return BITROOF_OK;
}

static bitroof_status store_indices(const loader *l, feature *f, int64_t position, int64_t count,
                                    const int64_t *values)
{
    const br_ids indices = l->trace->request.indices;
    const int64_t max_rows = l->source->max_rows;
    const int64_t limit = l->trace->row_limit;
    int64_t rows = l->trace->Es.items[f->place];
    for (int64_t i = 0, to = position + f->shift; i < count; i++) {
        const int64_t index = max_rows && values[i] >= max_rows ? values[i] % max_rows : values[i];
        if (index < PRUNED || index >= limit)
            return br_invalid(l->error, "position %" PRId64 " holds %" PRId64 ", %s", position + i,
                              values[i],
                              index < 0 ? "but the only negative index is -1, a pruned row"
                                        : "which is too large for a row; fold with --max-rows");
        f->was_folded |= index != values[i];
        rows = br_max(rows, index + 1);
        br_set_id(&indices, to + i, index);
    }
    l->trace->Es.items[f->place] = rows;
    return BITROOF_OK;
}

static bitroof_status take_indices(void *user, int64_t position, int64_t count,
                                   const int64_t *values)
{
    loader *l = user;
    while (count > 0) {
        while (l->current[1].first_index <= position)
            l->current++;
        const int64_t run = br_min(count, l->current[1].first_index - position);
        if (l->current->place != DROPPED)
            BR_TRY(store_indices(l, l->current, position, run, values));
        position += run;
        values += run;
        count -= run;
    }
    return BITROOF_OK;
}

static bitroof_status read_indices(loader *l)
{
    br_trace *trace = l->trace;
    br_ids *indices = &trace->request.indices;
    const int64_t T = trace->tables.count;
    trace->Es = (br_integers){T, calloc((size_t)T, sizeof *trace->Es.items)};
    if (!trace->Es.items)
        return br_no_memory(l->error);
    BR_TRY(allocate(l, BR_TRACE_INDICES, indices, indices->count,
                    bits_of(br_part_tensor(&l->parts, BR_TRACE_INDICES))));
    trace->row_limit = indices->bits == 32 ? INT64_C(1) << 31 : BR_MAX_SIZE;
    if (l->source->max_rows)
        trace->row_limit = br_min(trace->row_limit, l->source->max_rows);
    l->current = l->features;
    BR_TRY(br_read_part(&l->parts, BR_TRACE_INDICES, take_indices, l, l->error));
    for (int64_t place = 0; place < T; place++) {
        trace->Es.items[place] = br_max(trace->Es.items[place], 1);
        trace->folded_tables += l->features[trace->tables.items[place]].was_folded;
    }
    return BITROOF_OK;
}

static bitroof_status load(loader *l)
{
    const br_trace_source *source = l->source;
    BR_TRY(br_open_trace_parts(source->path, source->offsets_path, l->available_bytes, &l->parts,
                               l->error));
    l->whole.indices.count = br_part_tensor(&l->parts, BR_TRACE_INDICES)->count;
    BR_TRY(read_offsets(l));
    BR_TRY(br_read_trace_shape(&l->parts, source, &l->whole, l->error));
    l->trace->lacks_shape = !l->trace->lacks_offsets && !br_knows_trace_shape(&l->parts, source);
    l->trace->has_weights = br_has_lookup_weights(&l->parts);
    BR_TRY(keep_tables(l));
    if (source->tables.count) {
        BR_TRY(copy_kept_bags(l));
    } else {
        l->trace->request = l->whole;
        l->whole = (br_tbe_request){0};
    }
    return read_indices(l);
}

bitroof_status br_load_trace(const br_trace_source *source, br_trace *trace, br_error *error)
{
    *trace = (br_trace){0};
    loader l = {.source = source,
                .trace = trace,
                .error = error,
                .available_bytes = br_available_memory("")};
    const bitroof_status status = load(&l);
    br_close_trace_parts(&l.parts);
    br_free_tbe_request(&l.whole);
    free(l.features);
    return status;
}

void br_free_trace(br_trace *trace)
{
    br_free_tbe_request(&trace->request);
    free(trace->Es.items);
    free(trace->tables.items);
    *trace = (br_trace){0};
}
