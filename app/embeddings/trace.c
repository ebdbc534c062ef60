/* The offsets are read first, then how their bags divide into features, and then the indices of
 * the features that are kept. */
#include "embeddings/trace.h"

#include "embeddings/trace_file.h"
#include "io/number.h"

#include <inttypes.h>

enum { PRUNED = -1, DROPPED = -1 };

/* One of the file's features. */
typedef struct feature {
    int64_t start; /* of its indices in the file */
    int64_t place; /* among the trace's features, or DROPPED */
    bool was_folded;
} feature;

typedef struct loader {
    const br_tbe_options *options;
    br_trace *trace;
    br_error *error;
    int64_t available_bytes;
    br_trace_file file;
    feature *features; /* and one more, where the last one ends */
    feature *current;  /* while the indices are read */
} loader;

static void close_loader(loader *self)
{
    br_close_trace_file(&self->file);
    g_free(self->features);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(loader, close_loader)

static int bits_of(const br_pt_tensor *tensor)
{
    return br_pt_types[tensor->type].bytes == 8 ? 64 : 32;
}

/* An array replaces its part of the file, so it is held against the memory that was free before. */
static bitroof_status allocate(loader *self, br_trace_part part, br_ids *ids, int64_t count,
                               int bits)
{
    const int64_t bytes = br_size_product(count, bits / 8);
    if (bytes > self->available_bytes)
        return br_blame_part(&self->file, part,
                             br_fail(self->error, BITROOF_OUT_OF_MEMORY,
                                     "they need %.4g GiB of memory, and %.4g GiB is free",
                                     (double)bytes / BR_GIB,
                                     (double)self->available_bytes / BR_GIB));
    self->available_bytes -= bytes;
    *ids = br_new_ids(count, bits);
    return BITROOF_OK;
}

static bitroof_status take_offsets(void *user, int64_t first, int64_t count, const int64_t *values,
                                   br_error *error)
{
    const br_tbe_request *request = user;
    const int64_t lookups = request->indices.count;
    if (first == 0 && values[0] != 0)
        return br_invalid(error, "position 0 holds %" PRId64 ", but they must start at 0",
                          values[0]);
    int64_t previous = first ? br_id_at(&request->offsets, first - 1) : 0;
    for (int64_t i = 0; i < count; previous = values[i++]) {
        if (values[i] < previous)
            return br_invalid(
                error, "they run backward at position %" PRId64 ", from %" PRId64 " to %" PRId64,
                first + i, previous, values[i]);
        if (values[i] > lookups)
            return br_invalid(error,
                              "position %" PRId64 " holds %" PRId64 ", but there are only %" PRId64
                              " indices",
                              first + i, values[i], lookups);
        br_set_id(&request->offsets, first + i, values[i]);
    }
    if (first + count == request->offsets.count && previous != lookups)
        return br_invalid(error,
                          "position %" PRId64 " holds %" PRId64
                          ", but the last offset must be the number of indices, %" PRId64,
                          first + count - 1, previous, lookups);
    return BITROOF_OK;
}

static bitroof_status read_offsets(loader *self, bool may_be_absent)
{
    br_tbe_request *request = &self->trace->request;
    const br_pt_tensor *tensor = br_part_tensor(&self->file, BR_TRACE_OFFSETS);
    const int64_t lookups = br_part_tensor(&self->file, BR_TRACE_INDICES)->count;
    request->indices.count = lookups;
    if (!tensor && !may_be_absent)
        return br_invalid(self->error,
                          "%s: holds indices without offsets; name both files, with "
                          "--indices-file and --offsets-file",
                          self->file.parts[BR_TRACE_INDICES].path);
    if (!tensor) {
        self->trace->lacks_offsets = true;
        request->offsets = br_new_ids(2, 64);
        return take_offsets(request, 0, 2, (const int64_t[]){0, lookups}, self->error);
    }
    if (tensor->count < 2)
        return br_blame_part(
            &self->file, BR_TRACE_OFFSETS,
            br_invalid(self->error, "there must be one for each bag and one more, so at least 2"));
    BR_TRY(allocate(self, BR_TRACE_OFFSETS, &request->offsets, tensor->count,
                    lookups > INT32_MAX ? 64 : bits_of(tensor)));
    return br_read_part(&self->file, BR_TRACE_OFFSETS, take_offsets, request);
}

/* Gives each of the file's features its place in the trace. */
static bitroof_status place_features(loader *self, const GArray *wanted)
{
    br_trace *trace = self->trace;
    const char *path = self->file.parts[BR_TRACE_INDICES].path;
    const int64_t T = trace->request.features, count = wanted->len ? wanted->len : T;
    self->features = self->current = g_new0(feature, (size_t)T + 1);
    for (int64_t i = 0; i <= T; i++)
        self->features[i] = (feature){br_first_lookup(&trace->request, i), DROPPED, false};
    trace->tables = g_new(int64_t, (size_t)count);
    trace->Es = g_new(int64_t, (size_t)count);
    for (int64_t place = 0; place < count; place++) {
        const int64_t table = wanted->len ? g_array_index(wanted, int64_t, place) : place;
        if (table >= T)
            return br_invalid(self->error,
                              "%s: --tables names table %" PRId64
                              ", but the trace has tables 0 to %" PRId64,
                              path, table, T - 1);
        if (self->features[table].place != DROPPED)
            return br_invalid(self->error, "%s: --tables names table %" PRId64 " twice", path,
                              table);
        self->features[table].place = place;
        trace->tables[place] = table;
        trace->Es[place] = 1;
    }
    return BITROOF_OK;
}

/* Replaces the file's bags by those of the `count` features that have a place. */
static bitroof_status drop_other_bags(loader *self, int64_t count)
{
    br_tbe_request *kept = &self->trace->request;
    g_auto(br_tbe_request) whole = *kept;
    const int64_t ranks = whole.ranks, *tables = self->trace->tables;
    *kept = (br_tbe_request){0};
    br_shape_request(kept, count, ranks);
    for (int64_t i = 0; i < count * ranks; i++)
        br_set_batch_size(kept, i, whole.batch_sizes[tables[i / ranks] * ranks + i % ranks]);
    BR_TRY(allocate(self, BR_TRACE_INDICES, &kept->offsets, kept->first_bags[count] + 1,
                    whole.offsets.bits));
    br_set_id(&kept->offsets, 0, 0);
    for (int64_t place = 0, bag = 0; place < count; place++)
        for (int64_t from = whole.first_bags[tables[place]]; bag < kept->first_bags[place + 1];)
            br_set_id(&kept->offsets, ++bag, kept->indices.count += br_bag_length(&whole, from++));
    return BITROOF_OK;
}

static bitroof_status store_indices(const loader *self, int64_t first, int64_t count,
                                    const int64_t *values)
{
    feature *own = self->current;
    const br_trace *trace = self->trace;
    const br_ids indices = trace->request.indices;
    const int64_t max_rows = self->options->max_rows, limit = trace->row_limit;
    const int64_t to = br_first_lookup(&trace->request, own->place) + first - own->start;
    int64_t rows = trace->Es[own->place];
    for (int64_t i = 0; i < count; i++) {
        const int64_t index = max_rows && values[i] >= max_rows ? values[i] % max_rows : values[i];
        if (index < PRUNED || index >= limit)
            return br_invalid(self->error, "position %" PRId64 " holds %" PRId64 ", %s", first + i,
                              values[i],
                              index < 0 ? "but the only negative index is -1, a pruned row"
                                        : "which is too large for a row; fold with --max-rows");
        own->was_folded |= index != values[i];
        rows = br_max(rows, index + 1);
        br_set_id(&indices, to + i, index);
    }
    trace->Es[own->place] = rows;
    return BITROOF_OK;
}

/* A run of indices may span several features. */
static bitroof_status take_indices(void *user, int64_t first, int64_t count, const int64_t *values,
                                   G_GNUC_UNUSED br_error *error)
{
    loader *self = user;
    for (int64_t at = first, end; at < first + count; at = end) {
        while (self->current[1].start <= at)
            self->current++;
        end = br_min(first + count, self->current[1].start);
        if (self->current->place != DROPPED)
            BR_TRY(store_indices(self, at, end - at, values + (at - first)));
    }
    return BITROOF_OK;
}

static bitroof_status read_indices(loader *self)
{
    br_trace *trace = self->trace;
    br_ids *indices = &trace->request.indices;
    BR_TRY(allocate(self, BR_TRACE_INDICES, indices, indices->count,
                    bits_of(br_part_tensor(&self->file, BR_TRACE_INDICES))));
    trace->row_limit = indices->bits == 32 ? INT64_C(1) << 31 : BR_MAX_SIZE;
    if (self->options->max_rows)
        trace->row_limit = br_min(trace->row_limit, self->options->max_rows);
    return br_read_part(&self->file, BR_TRACE_INDICES, take_indices, self);
}

static bitroof_status load(loader *self, br_trace_shape given, const GArray *tables,
                           bool may_lack_offsets)
{
    const br_tbe_options *options = self->options;
    const char *path = options->trace_path ? options->trace_path : options->indices_path;
    const char *offsets_path = options->offsets_path ? options->offsets_path : path;
    br_trace *trace = self->trace;
    br_trace_file *file = &self->file;
    const bool gives_shape = given.T || given.B;
    BR_TRY(
        br_open_trace_file(path, options->offsets_path, self->available_bytes, file, self->error));
    trace->has_weights = br_has_lookup_weights(file);
    BR_TRY(read_offsets(self, may_lack_offsets && !gives_shape));
    BR_TRY(br_read_trace_shape(file, given, &trace->request));
    BR_TRY(place_features(self, tables));
    if (tables->len)
        BR_TRY(drop_other_bags(self, tables->len));
    BR_TRY(read_indices(self));
    if (!gives_shape && !br_part_tensor(file, BR_TRACE_LENGTHS) &&
        !br_part_tensor(file, BR_TRACE_BATCH_SIZES) && br_bag_count(&trace->request) > 1)
        return br_invalid(self->error,
                          "%s: does not say how many tables its %" PRId64
                          " bags belong to; give --tbe-num-tables or --tbe-batch-size",
                          offsets_path, br_bag_count(&trace->request));
    int64_t folded = 0;
    for (int64_t place = 0; place < trace->request.features; place++)
        folded += self->features[trace->tables[place]].was_folded;
    if (folded)
        br_caveat("--max-rows folded %" PRId64 " of %" PRId64 " tables, so their rows repeat more "
                  "often than in the trace",
                  folded, trace->request.features);
    return BITROOF_OK;
}

static bitroof_status parse_tables(const char *text, GArray *tables, br_error *error)
{
    g_auto(GStrv) items = g_strsplit(text ? text : "", ",", 0);
    for (char **item = items; *item; item++) {
        uint64_t table;
        if (br_parse_unsigned(g_strchug(*item), &table, error) != BITROOF_OK ||
            table >= BR_TBE_MAX_FEATURES)
            return br_invalid(error, "--tables: '%.31s' is not a table's number; they count from 0",
                              *item);
        g_array_append_val(tables, table);
    }
    return BITROOF_OK;
}

bitroof_status br_load_trace(const br_tbe_options *options, bool may_lack_offsets, br_trace *trace,
                             br_error *error)
{
    *trace = (br_trace){0};
    if (options->trace_path && options->indices_path)
        return br_invalid(error, "name either a whole trace, or --indices-file and --offsets-file");
    if (!options->trace_path && !options->indices_path)
        return br_invalid(error, "--offsets-file needs --indices-file");
    br_trace_shape given = {0};
    if (options->T)
        BR_TRY(br_blame(error, "--tbe-num-tables", br_parse_size(options->T, &given.T, error)));
    if (options->B)
        BR_TRY(br_blame(error, "--tbe-batch-size", br_parse_size(options->B, &given.B, error)));
    g_autoptr(GArray) tables = g_array_new(false, false, sizeof(int64_t));
    BR_TRY(parse_tables(options->tables, tables, error));
    given.kept_tables = tables->len;
    br_show_progress(NAN, "reading the trace");
    g_auto(loader) self = {options, trace, error, .available_bytes = br_host_available_bytes()};
    return load(&self, given, tables, may_lack_offsets);
}

void br_free_trace(br_trace *trace)
{
    br_free_tbe_request(&trace->request);
    g_free(trace->Es);
    g_free(trace->tables);
}

br_tbe_config br_describe_trace(const br_trace *trace)
{
    const br_tbe_request *request = &trace->request;
    const int64_t T = request->features, bags = br_bag_count(request);
    br_tbe_config config = br_default_tbe_config;
    br_tbe_batch_params *batch = &config.batch_params;
    br_tbe_pooling_params *pooling = &config.pooling_params;
    config.Es = (br_integers){T, g_new(int64_t, (size_t)T)};
    batch->Bs = (br_integers){br_batch_size_varies(request) ? T : 0, g_new(int64_t, (size_t)T)};
    pooling->Ls = (br_reals){T, g_new(double, (size_t)T)};
    for (int64_t i = 0; i < T; i++) {
        config.Es.items[i] = trace->Es[i];
        batch->Bs.items[i] = br_feature_bags(request, i);
        pooling->Ls.items[i] =
            (double)br_feature_indices(request, i).count / (double)batch->Bs.items[i];
    }
    config.T = T;
    config.E = br_mean_of(&config.Es);
    batch->B = bags / T;
    pooling->L = br_max((request->indices.count + bags / 2) / bags, 1);
    config.weighted = trace->has_weights;
    config.indices_params.index_bits = request->indices.bits;
    config.indices_params.offset_bits = request->offsets.bits;
    return config;
}
