#include "checkpoint/checkpoint.h"

#include "checkpoint/model_folder.h"

#include <stdlib.h>

typedef struct split_name {
    const char *name, *suffix;
} split_name;

static int by_name(const void *a, const void *b)
{
    return strcmp((*(br_entry *const *)a)->tensor->name, (*(br_entry *const *)b)->tensor->name);
}

static int compare_split_name(const void *key, const void *item)
{
    const split_name *wanted = key;
    const char *name = (*(br_entry *const *)item)->tensor->name;
    const size_t length = strlen(wanted->name);
    const int order = strncmp(wanted->name, name, length);
    return order ? order : strcmp(wanted->suffix, name + length);
}

br_entry *br_find_entry(const br_checkpoint *checkpoint, const char *name, const char *suffix)
{
    br_entry **found = bsearch(&(split_name){name, suffix}, checkpoint->by_name,
                               (size_t)checkpoint->count, sizeof(br_entry *), compare_split_name);
    return found ? *found : NULL;
}

bool br_holds_family(const br_entry *entry, br_family family)
{
    const br_format *format = br_format_of(entry->tensor->dtype->format);
    return format && format->family == family;
}

bitroof_status br_blame_entry(const br_entry *entry, bitroof_status status, br_error *error)
{
    if (status != BITROOF_OK) {
        br_error_prefix(error, "tensor '%.200s'", entry->tensor->name);
        br_error_prefix(error, "%s", entry->file->path);
    }
    return status;
}

static bitroof_status list_entries(br_checkpoint *checkpoint, br_error *error)
{
    size_t count = 0;
    for (int64_t i = 0; i < checkpoint->shard_count; i++)
        count += (size_t)checkpoint->shards[i].file.count;
    checkpoint->entries = calloc(count + 1, sizeof(br_entry));
    checkpoint->by_name = calloc(count + 1, sizeof(br_entry *));
    if (!checkpoint->entries || !checkpoint->by_name)
        return br_no_memory(error);
    for (int64_t i = 0; i < checkpoint->shard_count; i++) {
        br_shard *shard = &checkpoint->shards[i];
        shard->entries = checkpoint->entries + checkpoint->count;
        for (int64_t t = 0; t < shard->file.count; t++) {
            br_entry *entry = checkpoint->by_name[checkpoint->count++] = &shard->entries[t];
            *entry = (br_entry){
                .file = &shard->file, .tensor = &shard->file.tensors[t], .parts = {entry}};
        }
    }
    br_entry **sorted = checkpoint->by_name;
    qsort(sorted, count, sizeof(br_entry *), by_name);
    for (int64_t i = 1; i < checkpoint->count; i++)
        if (by_name(&sorted[i - 1], &sorted[i]) == 0)
            return br_invalid(error, "tensor '%.200s' is in both %s and %s",
                              sorted[i]->tensor->name, sorted[i - 1]->file->path,
                              sorted[i]->file->path);
    return BITROOF_OK;
}

static bitroof_status apply_record(const br_checkpoint *checkpoint, const json_t *record,
                                   br_entry *entry, br_error *error)
{
    BR_TRY(br_parse_record(record, &entry->coding, error));
    entry->is_recorded = true;
    for (int part = 0; part < br_count_parts(&entry->coding.scheme); part++) {
        const char *name = entry->tensor->name, *suffix = br_part_suffixes[part];
        br_entry *stored = entry->parts[part] = br_find_entry(checkpoint, name, suffix);
        if (!stored)
            return br_invalid(error, "its scales, '%.200s%s', are missing", name, suffix);
        const br_tensor expected = br_describe_part(&entry->coding, (br_part)part);
        const br_tensor_label wanted = br_label_tensor(&expected),
                              found = br_label_tensor(stored->tensor);
        if (strcmp(wanted.text, found.text) != 0)
            return br_invalid(error, "its record in the metadata needs %s%s as %s, not %s",
                              part == BR_CODES ? "it" : "its ", suffix, wanted.text, found.text);
        stored->is_scale |= part != BR_CODES;
    }
    return BITROOF_OK;
}

/* A record whose tensor another tool has removed describes nothing, and is passed over. */
static bitroof_status apply_records(br_checkpoint *checkpoint, br_shard *shard, br_error *error)
{
    json_t *records;
    bitroof_status status = br_load_records(shard->file.metadata, &records, error);
    if (status != BITROOF_OK)
        br_error_prefix(error, "%s", shard->file.path);
    checkpoint->has_records |= records != NULL;
    for (int64_t i = 0; i < shard->file.count && status == BITROOF_OK; i++) {
        br_entry *entry = &shard->entries[i];
        const json_t *record = json_object_get(records, entry->tensor->name);
        if (record)
            status = br_blame_entry(entry, apply_record(checkpoint, record, entry, error), error);
    }
    json_decref(records);
    return status;
}

/* Other tools record nothing. Despite its name, a scale_inv multiplies as a scale does. */
static void link_unrecorded_scales(const br_checkpoint *checkpoint, br_entry *entry)
{
    if (entry->is_recorded || entry->tensor->dtype->bits > 8)
        return;
    br_entry *scales = br_find_entry(checkpoint, entry->tensor->name, "_scale_inv");
    if (!scales)
        scales = br_find_entry(checkpoint, entry->tensor->name, br_part_suffixes[BR_SCALES]);
    if (scales)
        scales->is_scale = true;
    entry->parts[BR_SCALES] = scales;
}

static bitroof_status open_lone_file(br_checkpoint *checkpoint, br_error *error)
{
    if (!(checkpoint->shards = calloc(1, sizeof *checkpoint->shards)))
        return br_no_memory(error);
    checkpoint->shard_count = 1;
    return br_open_safetensors(checkpoint->path, &checkpoint->shards[0].file, error);
}

bitroof_status br_open_checkpoint(const char *path, br_checkpoint *checkpoint, br_error *error)
{
    *checkpoint = (br_checkpoint){.path = path, .is_folder = br_is_folder(path)};
    BR_TRY(checkpoint->is_folder ? br_open_model_folder(checkpoint, error)
                                 : open_lone_file(checkpoint, error));
    BR_TRY(list_entries(checkpoint, error));
    BR_TRY(br_check_index(checkpoint, error));
    for (int64_t i = 0; i < checkpoint->shard_count; i++)
        BR_TRY(apply_records(checkpoint, &checkpoint->shards[i], error));
    for (int64_t i = 0; i < checkpoint->count; i++)
        link_unrecorded_scales(checkpoint, &checkpoint->entries[i]);
    return BITROOF_OK;
}

void br_close_checkpoint(br_checkpoint *checkpoint)
{
    for (int64_t i = 0; i < checkpoint->shard_count; i++) {
        br_close_safetensors(&checkpoint->shards[i].file);
        free(checkpoint->shards[i].name);
    }
    free(checkpoint->shards);
    free(checkpoint->entries);
    free(checkpoint->by_name);
    free(checkpoint->index_name);
    free(checkpoint->config_text);
    json_decref(checkpoint->index);
    json_decref(checkpoint->config);
    *checkpoint = (br_checkpoint){0};
}
