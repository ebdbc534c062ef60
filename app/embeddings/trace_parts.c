#include "embeddings/trace_parts.h"

#include "io/folder.h"

#include <string.h>

static const char *const part_names[] = {"indices", "offsets", "lengths", "batch_sizes"};

bitroof_status br_blame_part(const br_trace_parts *parts, br_trace_part part, bitroof_status status,
                             br_error *error)
{
    if (status != BITROOF_OK)
        br_error_prefix(error, "%s: %s", parts->items[part].path, part_names[part]);
    return status;
}

const br_pt_tensor *br_part_tensor(const br_trace_parts *parts, br_trace_part part)
{
    return parts->items[part].file ? &parts->items[part].tensor : NULL;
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

static bitroof_status take_part(br_trace_parts *parts, br_trace_part part, const char *path,
                                br_pt_file *file, const br_pickled *value, br_error *error)
{
    struct br_saved_part *saved = &parts->items[part];
    *saved = (struct br_saved_part){.file = file, .path = path};
    if (!value || !br_is_pt_tensor(value))
        return br_invalid(error,
                          "%s: has no tensor of %s; save one tensor, a tuple (indices, offsets, "
                          "lengths), or a dict with those keys",
                          path, part_names[part]);
    return br_blame_part(parts, part, br_as_pt_tensor(value, &saved->tensor, error), error);
}

/* Opens the file that was named for this part. */
static bitroof_status open_part(br_trace_parts *parts, br_trace_part part, const char *path,
                                int64_t max_bytes, br_error *error)
{
    br_pt_file *file = &parts->files[part];
    const bitroof_status status = br_open_pt(path, max_bytes, file, error);
    if (status != BITROOF_OK) {
        br_error_prefix(error, "%s", path);
        return status;
    }
    const br_pickled *root = file->pickle.root;
    return take_part(parts, part, path, file, br_is_pt_tensor(root) ? root : look_up(root, part),
                     error);
}

/* Anything may follow the offsets, such as weights or None. Only a matrix gives the shape. */
static bitroof_status find_other_parts(br_trace_parts *parts, const char *path, br_error *error)
{
    br_pt_file *file = &parts->files[BR_TRACE_INDICES];
    const br_pickled *offsets = look_up(file->pickle.root, BR_TRACE_OFFSETS);
    if (!offsets)
        return BITROOF_OK;
    BR_TRY(take_part(parts, BR_TRACE_OFFSETS, path, file, offsets, error));
    for (br_trace_part part = BR_TRACE_LENGTHS; part < BR_TRACE_PART_COUNT; part++) {
        const br_pickled *value = look_up(file->pickle.root, part);
        if (value && br_pt_rank(value) == 2)
            BR_TRY(take_part(parts, part, path, file, value, error));
    }
    return BITROOF_OK;
}

bitroof_status br_open_trace_parts(const char *path, const char *offsets_path, int64_t max_bytes,
                                   br_trace_parts *parts, br_error *error)
{
    *parts = (br_trace_parts){0};
    BR_TRY(open_part(parts, BR_TRACE_INDICES, path, max_bytes, error));
    if (!offsets_path)
        return find_other_parts(parts, path, error);
    return open_part(parts, BR_TRACE_OFFSETS, offsets_path,
                     max_bytes - parts->files[BR_TRACE_INDICES].archive.size, error);
}

void br_close_trace_parts(br_trace_parts *parts)
{
    for (int i = 0; i < BR_COUNT(parts->files); i++)
        br_close_pt(&parts->files[i]);
}

static bool is_weights(const br_pickled *value, int64_t lookups)
{
    br_pt_tensor tensor;
    br_error unused;
    return br_pt_rank(value) == 1 && br_as_pt_tensor(value, &tensor, &unused) == BITROOF_OK &&
           (tensor.type == BR_PT_FLOAT32 || tensor.type == BR_PT_FLOAT64) &&
           tensor.count == lookups;
}

bool br_has_lookup_weights(const br_trace_parts *parts)
{
    const br_pickled *root = parts->files[BR_TRACE_INDICES].pickle.root;
    const int64_t lookups = parts->items[BR_TRACE_INDICES].tensor.count;
    for (int64_t i = 0; root->kind == BR_PICKLED_DICT && i < root->count; i += 2)
        if (root->items[i]->kind == BR_PICKLED_TEXT &&
            br_ends_with(root->items[i]->text, "weights") &&
            is_weights(root->items[i + 1], lookups))
            return true;
    for (int64_t i = BR_TRACE_OFFSETS + 1; root->kind == BR_PICKLED_SEQUENCE && i < root->count;
         i++)
        if (is_weights(root->items[i], lookups))
            return true;
    return false;
}

/* Tensors may be views of one storage. */
static bool has_unread_view(const br_trace_parts *parts, const struct br_saved_part *saved)
{
    for (int i = 0; i < BR_TRACE_PART_COUNT; i++) {
        const struct br_saved_part *other = &parts->items[i];
        if (other->file == saved->file && !other->was_read &&
            strcmp(other->tensor.storage, saved->tensor.storage) == 0)
            return true;
    }
    return false;
}

bitroof_status br_read_part(br_trace_parts *parts, br_trace_part part, br_take_values *take,
                            void *user, br_error *error)
{
    struct br_saved_part *saved = &parts->items[part];
    saved->was_read = true;
    br_pt_reader reader;
    bitroof_status status = br_start_reading(saved->file, &saved->tensor,
                                             !has_unread_view(parts, saved), &reader, error);
    int64_t values[2048];
    while (status == BITROOF_OK && reader.next < saved->tensor.count) {
        const int64_t position = reader.next;
        const int64_t count = br_min(BR_COUNT(values), saved->tensor.count - position);
        status = br_read_integers(&reader, count, values, error);
        if (status == BITROOF_OK)
            status = take(user, position, count, values);
    }
    return br_blame_part(parts, part, status, error);
}
