#include "embeddings/trace_file.h"

#include "io/pt_file.h"

#include <inttypes.h>

static const char *const part_names[] = {"indices", "offsets", "lengths", "batch_sizes"};

bitroof_status br_blame_part(const br_trace_file *file, br_trace_part part, bitroof_status status)
{
    return br_blame(file->error, file->parts[part].path,
                    br_blame(file->error, part_names[part], status));
}

const br_pt_tensor *br_part_tensor(const br_trace_file *file, br_trace_part part)
{
    return file->parts[part].file ? &file->parts[part].tensor : NULL;
}

/* By its place in a sequence, or by its name in a dict. NULL where it is absent. */
static const br_pickled *look_up(const br_pickled *root, br_trace_part part)
{
    if (root->kind == BR_PICKLED_SEQUENCE)
        return part < root->count ? root->items[part] : NULL;
    for (int64_t i = 0; root->kind == BR_PICKLED_DICT && i < root->count; i += 2)
        if (root->items[i]->kind == BR_PICKLED_TEXT &&
            strcmp(root->items[i]->text, part_names[part]) == 0)
            return root->items[i + 1];
    return NULL;
}

static bitroof_status take_part(br_trace_file *file, br_trace_part part, const char *path,
                                br_pt_file *holder, const br_pickled *value)
{
    file->parts[part] = (struct br_saved_part){.file = holder, .path = path};
    if (!value || !br_is_pt_tensor(value))
        return br_invalid(file->error,
                          "%s: has no tensor of %s; save one tensor, a tuple (indices, offsets, "
                          "lengths), or a dict with those keys",
                          path, part_names[part]);
    return br_blame_part(file, part,
                         br_as_pt_tensor(value, &file->parts[part].tensor, file->error));
}

/* Opens the file that was named for this part. */
static bitroof_status open_part(br_trace_file *file, br_trace_part part, const char *path,
                                int64_t max_bytes)
{
    br_pt_file *holder = &file->files[part];
    BR_TRY(br_blame(file->error, path, br_open_pt(path, max_bytes, holder, file->error)));
    const br_pickled *root = holder->pickle.root;
    return take_part(file, part, path, holder, br_is_pt_tensor(root) ? root : look_up(root, part));
}

bitroof_status br_open_trace_file(const char *path, const char *offsets_path, int64_t max_bytes,
                                  br_trace_file *file, br_error *error)
{
    *file = (br_trace_file){.error = error};
    br_pt_file *first = &file->files[BR_TRACE_INDICES];
    BR_TRY(open_part(file, BR_TRACE_INDICES, path, max_bytes));
    if (offsets_path)
        return open_part(file, BR_TRACE_OFFSETS, offsets_path, max_bytes - first->archive.size);
    if (!look_up(first->pickle.root, BR_TRACE_OFFSETS))
        return BITROOF_OK;
    /* Anything may follow the offsets, such as weights or None. Only a matrix gives the shape. */
    for (br_trace_part part = BR_TRACE_OFFSETS; part < BR_TRACE_PART_COUNT; part++) {
        const br_pickled *value = look_up(first->pickle.root, part);
        if (part == BR_TRACE_OFFSETS || (value && br_pt_rank(value) == 2))
            BR_TRY(take_part(file, part, path, first, value));
    }
    return BITROOF_OK;
}

void br_close_trace_file(br_trace_file *file)
{
    for (int i = 0; i < BR_COUNT(file->files); i++)
        br_close_pt(&file->files[i]);
}

static bool is_weights(const br_pickled *value, int64_t lookups)
{
    br_pt_tensor tensor;
    br_error unused;
    return br_pt_rank(value) == 1 && br_as_pt_tensor(value, &tensor, &unused) == BITROOF_OK &&
           (tensor.type == BR_PT_FLOAT32 || tensor.type == BR_PT_FLOAT64) &&
           tensor.count == lookups;
}

bool br_has_lookup_weights(const br_trace_file *file)
{
    const br_pickled *root = file->files[BR_TRACE_INDICES].pickle.root;
    const int64_t lookups = file->parts[BR_TRACE_INDICES].tensor.count;
    for (int64_t i = 0; root->kind == BR_PICKLED_DICT && i < root->count; i += 2)
        if (root->items[i]->kind == BR_PICKLED_TEXT &&
            g_str_has_suffix(root->items[i]->text, "weights") &&
            is_weights(root->items[i + 1], lookups))
            return true;
    for (int64_t i = BR_TRACE_OFFSETS + 1; root->kind == BR_PICKLED_SEQUENCE && i < root->count;
         i++)
        if (is_weights(root->items[i], lookups))
            return true;
    return false;
}

/* Tensors may be views of one storage. */
static bool has_unread_view(const br_trace_file *file, const struct br_saved_part *saved)
{
    for (int i = 0; i < BR_TRACE_PART_COUNT; i++) {
        const struct br_saved_part *other = &file->parts[i];
        if (other->file == saved->file && !other->was_read &&
            strcmp(other->tensor.storage, saved->tensor.storage) == 0)
            return true;
    }
    return false;
}

bitroof_status br_read_part(br_trace_file *file, br_trace_part part, br_take_values *take,
                            void *user)
{
    struct br_saved_part *saved = &file->parts[part];
    saved->was_read = true;
    br_pt_reader reader;
    bitroof_status status = br_start_reading(saved->file, &saved->tensor,
                                             !has_unread_view(file, saved), &reader, file->error);
    int64_t values[2048];
    while (status == BITROOF_OK && reader.next < saved->tensor.count) {
        const int64_t first = reader.next;
        const int64_t count = br_min(BR_COUNT(values), saved->tensor.count - first);
        status = br_read_integers(&reader, count, values, file->error);
        if (status == BITROOF_OK)
            status = take(user, first, count, values, file->error);
    }
    return br_blame_part(file, part, status);
}

/* Gives every feature and rank the same share of the bags. */
static bitroof_status divide_evenly(br_tbe_request *request, int64_t features, int64_t ranks,
                                    br_error *error)
{
    if (features > BR_TBE_MAX_FEATURES)
        return br_invalid(error, "%" PRId64 " tables are more than the limit of %d", features,
                          BR_TBE_MAX_FEATURES);
    br_shape_request(request, features, ranks);
    for (int64_t i = 0; i < features * ranks; i++)
        br_set_batch_size(request, i, br_bag_count(request) / (features * ranks));
    return BITROOF_OK;
}

static bitroof_status check_bag_count(const br_tbe_request *request, int64_t stated,
                                      br_error *error)
{
    if (stated == br_bag_count(request))
        return BITROOF_OK;
    return br_invalid(error, "they describe %" PRId64 " bags, but the offsets describe %" PRId64,
                      stated, br_bag_count(request));
}

static bitroof_status check_lengths(void *request, int64_t first, int64_t count,
                                    const int64_t *values, br_error *error)
{
    for (int64_t i = 0; i < count; i++)
        if (values[i] != br_bag_length(request, first + i))
            return br_invalid(error,
                              "position %" PRId64 " holds %" PRId64
                              ", but the offsets give that bag %" PRId64 " indices",
                              first + i, values[i], br_bag_length(request, first + i));
    return BITROOF_OK;
}

static bitroof_status read_lengths(br_trace_file *file, br_tbe_request *request)
{
    const br_trace_part part = BR_TRACE_LENGTHS;
    const br_pt_tensor *lengths = br_part_tensor(file, part);
    BR_TRY(br_blame_part(file, part, check_bag_count(request, lengths->count, file->error)));
    BR_TRY(br_blame_part(file, part, divide_evenly(request, lengths->shape[0], 1, file->error)));
    return br_read_part(file, part, check_lengths, request);
}

static bitroof_status take_batch_sizes(void *request, int64_t first, int64_t count,
                                       const int64_t *values, br_error *error)
{
    for (int64_t i = 0; i < count; i++) {
        if (values[i] < 1)
            return br_invalid(error, "position %" PRId64 " holds %" PRId64 ", which is below 1",
                              first + i, values[i]);
        br_set_batch_size(request, first + i, values[i]);
    }
    return BITROOF_OK;
}

static bitroof_status read_batch_sizes(br_trace_file *file, br_tbe_request *request)
{
    const br_trace_part part = BR_TRACE_BATCH_SIZES;
    const br_pt_tensor *sizes = br_part_tensor(file, part);
    br_error *error = file->error;
    if (sizes->count < 1 || sizes->count > br_bag_count(request))
        return br_blame_part(file, part,
                             br_invalid(error, "there are %" PRId64 " of them for %" PRId64 " bags",
                                        sizes->count, br_bag_count(request)));
    BR_TRY(
        br_blame_part(file, part, divide_evenly(request, sizes->shape[0], sizes->shape[1], error)));
    BR_TRY(br_read_part(file, part, take_batch_sizes, request));
    return br_blame_part(file, part,
                         check_bag_count(request, request->first_bags[request->features], error));
}

/* Shapes the request if the file has not. Beside a list of tables, upstream's T is the length of
 * that list. */
static bitroof_status apply_shape(br_trace_shape given, br_tbe_request *request, br_error *error)
{
    const int64_t bags = br_bag_count(request), divisor = given.B ? given.B : br_max(given.T, 1);
    if (!request->features && bags % divisor)
        return br_invalid(error,
                          "the offsets describe %" PRId64 " bags, which is T x B and so must be a "
                          "multiple of %s = %" PRId64,
                          bags, given.B ? "B" : "T", divisor);
    if (!request->features)
        BR_TRY(divide_evenly(request, given.B ? bags / divisor : divisor, 1, error));
    if (given.T && given.T != request->features && given.T != given.kept_tables)
        return br_invalid(error,
                          "T is given as %" PRId64 ", but the trace's %" PRId64
                          " bags make %" PRId64 " tables",
                          given.T, bags, request->features);
    for (int64_t feature = 0; given.B && feature < request->features; feature++)
        if (br_feature_bags(request, feature) != given.B)
            return br_invalid(
                error, "B is given as %" PRId64 ", but table %" PRId64 " has %" PRId64 " bags",
                given.B, feature, br_feature_bags(request, feature));
    return BITROOF_OK;
}

bitroof_status br_read_trace_shape(br_trace_file *file, br_trace_shape given,
                                   br_tbe_request *request)
{
    if (br_part_tensor(file, BR_TRACE_BATCH_SIZES))
        BR_TRY(read_batch_sizes(file, request));
    else if (br_part_tensor(file, BR_TRACE_LENGTHS))
        BR_TRY(read_lengths(file, request));
    return br_blame(file->error, file->parts[BR_TRACE_OFFSETS].path,
                    apply_shape(given, request, file->error));
}

static br_pt_array array_of(const br_ids *ids, int64_t rows)
{
    return (br_pt_array){ids->data, ids->bits == 32 ? BR_PT_INT32 : BR_PT_INT64, ids->count, rows};
}

bitroof_status br_save_trace(const char *path, const br_tbe_request *request, br_error *error)
{
    br_pt_array arrays[BR_TRACE_PART_COUNT] = {array_of(&request->indices, 0)};
    if (request->offsets.count == 0)
        return br_write_pt(path, arrays, 1, error);
    const br_ids lengths =
        br_new_ids(br_bag_count(request), request->indices.count > INT32_MAX ? 64 : 32);
    for (int64_t bag = 0; bag < lengths.count; bag++)
        br_set_id(&lengths, bag, br_bag_length(request, bag));
    const bool varies = br_batch_size_varies(request);
    arrays[BR_TRACE_OFFSETS] = array_of(&request->offsets, 0);
    arrays[BR_TRACE_LENGTHS] = array_of(&lengths, varies ? 0 : request->features);
    arrays[BR_TRACE_BATCH_SIZES] = (br_pt_array){
        request->batch_sizes, BR_PT_INT64, request->features * request->ranks, request->features};
    const bitroof_status status =
        br_write_pt(path, arrays, varies ? BR_TRACE_PART_COUNT : BR_TRACE_BATCH_SIZES, error);
    g_free(lengths.data);
    return status;
}
