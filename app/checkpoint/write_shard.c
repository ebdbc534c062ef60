#include "checkpoint/write.h"

#include "io/memory_stream.h"

#include <stdlib.h>

typedef struct contents {
    br_tensor *tensors; /* the parts of each entry in turn */
    int64_t count;
    json_t *metadata;
} contents;

static int count_outputs(const br_entry *entry)
{
    return entry->action == BR_QUANTIZE_TENSOR ? br_count_parts(&entry->coding.scheme)
                                               : entry->action != BR_DROP_TENSOR;
}

static br_tensor describe_output(const br_entry *entry, br_part part)
{
    const br_coding *coding = &entry->coding;
    if (entry->action == BR_COPY_TENSOR)
        return *entry->tensor;
    if (entry->action == BR_QUANTIZE_TENSOR)
        return br_describe_part(coding, part);
    const br_dtype *dtype = br_dtype_of(coding->dtype);
    return (br_tensor){.dtype = dtype,
                       .rank = 2,
                       .shape = {coding->rows, coding->cols},
                       .bytes = br_wide_bytes(coding->dtype, coding->rows, coding->cols)};
}

static bool add_outputs(br_entry *entry, contents *out)
{
    const char *name = entry->tensor->name;
    for (int part = 0; part < count_outputs(entry); part++) {
        br_tensor tensor = describe_output(entry, (br_part)part);
        if (asprintf(&tensor.name, "%s%s", name, br_part_suffixes[part]) < 0)
            return false;
        out->tensors[out->count++] = tensor;
        entry->bytes_after = br_size_sum(entry->bytes_after, tensor.bytes);
    }
    return true;
}

/* One record at a time, since a tree of them would take a kilobyte for each. */
static bitroof_status record_codings(const br_job *job, const br_shard *shard, json_t *metadata)
{
    char *text;
    size_t size;
    FILE *records = br_open_memory_stream(&text, &size);
    if (!records)
        return br_no_memory(job->error);
    int64_t count = 0;
    bool complete = fputs("{", records) >= 0;
    for (const br_entry *entry = shard->entries; entry < shard->entries + shard->file.count;
         entry++)
        if (entry->action == BR_QUANTIZE_TENSOR ||
            (entry->action == BR_COPY_TENSOR && entry->is_recorded))
            complete = complete && fputs(count++ ? "," : "", records) >= 0 &&
                       br_print_record(records, entry->tensor->name, &entry->coding);
    fputs("}", records);
    const bitroof_status status =
        fclose(records) == 0 && complete
            ? br_store_records(metadata, job->quantizes || count ? text : NULL, job->error)
            : br_no_memory(job->error);
    free(text);
    return status;
}

static bitroof_status list_contents(const br_job *job, const br_shard *shard, contents *out)
{
    out->tensors = calloc((size_t)shard->file.count * BR_PART_COUNT + 1, sizeof *out->tensors);
    out->metadata = shard->file.metadata ? json_copy(shard->file.metadata) : json_object();
    bool complete = out->tensors && out->metadata;
    for (int64_t i = 0; complete && i < shard->file.count; i++)
        complete = add_outputs(&shard->entries[i], out);
    return complete ? record_codings(job, shard, out->metadata) : br_no_memory(job->error);
}

static bitroof_status write_contents(br_stream *stream, const br_shard *shard, const char *path,
                                     contents *out)
{
    static bitroof_status (*const writers[])(br_stream *, br_entry *, const br_tensor *) = {
        [BR_COPY_TENSOR] = br_copy_entry,
        [BR_QUANTIZE_TENSOR] = br_quantize_entry,
        [BR_DEQUANTIZE_TENSOR] = br_dequantize_entry};
    br_error *error = stream->job->error;
    BR_TRY(list_contents(stream->job, shard, out));
    BR_TRY(br_begin_safetensors(&stream->writer, path, out->tensors, out->count, out->metadata,
                                error));
    const br_tensor *parts = out->tensors;
    for (br_entry *entry = shard->entries; entry < shard->entries + shard->file.count; entry++) {
        if (entry->action != BR_DROP_TENSOR)
            BR_TRY(writers[entry->action](stream, entry, parts));
        parts += count_outputs(entry);
    }
    return br_commit_output(&stream->writer.file, error);
}

bitroof_status br_write_shard(br_stream *stream, const br_shard *shard, const char *path,
                              json_t *weight_map)
{
    contents out = {0};
    bitroof_status status = write_contents(stream, shard, path, &out);
    br_discard_output(&stream->writer.file);
    for (int64_t i = 0; i < out.count; i++) {
        if (status == BITROOF_OK && weight_map &&
            json_object_set_new(weight_map, out.tensors[i].name, json_string(shard->name)) != 0)
            status = br_no_memory(stream->job->error);
        free(out.tensors[i].name);
    }
    free(out.tensors);
    json_decref(out.metadata);
    return status;
}
