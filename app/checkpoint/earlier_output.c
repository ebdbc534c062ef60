#include "checkpoint/earlier_output.h"

#define MISMATCH BITROOF_INVALID_ARGUMENT

static bool has_shape(const br_tensor *tensor, const br_coding *coding)
{
    return br_is_wide_matrix(tensor) && tensor->shape[0] == coding->rows &&
           tensor->shape[1] == coding->cols;
}

static bool is_unchanged(const br_entry *entry, const br_entry *old)
{
    return strcmp(br_label_tensor(entry->tensor).text, br_label_tensor(old->tensor).text) == 0;
}

static bitroof_status match_entry(br_stream *stream, br_entry trial, const br_entry *old)
{
    stream->compared = old->file;
    if (is_unchanged(&trial, old))
        return br_copy_entry(stream, &trial, old->tensor);
    if (!stream->job->quantizes) {
        if (!trial.coding.rows || !has_shape(old->tensor, &trial.coding))
            return MISMATCH;
        trial.coding.dtype = old->tensor->dtype->format;
        trial.changes_dtype = false;
        return br_dequantize_entry(stream, &trial, old->tensor);
    }
    if (!old->is_recorded || !has_shape(trial.tensor, &old->coding) ||
        trial.tensor->dtype->format != old->coding.dtype)
        return MISMATCH;
    br_tensor parts[BR_PART_COUNT] = {0};
    for (int part = 0; part < br_count_parts(&old->coding.scheme); part++)
        parts[part] = *old->parts[part]->tensor;
    trial.coding = old->coding;
    return br_quantize_entry(stream, &trial, parts);
}

/* Whether the names agree. A mere copy of the input is no output. */
static bool could_be_output(const br_job *job, const br_checkpoint *old)
{
    const br_checkpoint *in = &job->in;
    bool is_converted = job->quantizes ? old->has_records : in->has_records && !old->has_records;
    for (const br_entry *entry = old->entries; entry < old->entries + old->count; entry++) {
        const br_entry *source = br_find_entry(in, entry->tensor->name, "");
        if (!source && !entry->is_scale)
            return false;
        is_converted |= source && !is_unchanged(source, entry);
    }
    for (const br_entry *entry = in->entries; entry < in->entries + in->count; entry++)
        if (!br_find_entry(old, entry->tensor->name, "") && !entry->is_scale &&
            entry->action != BR_DROP_TENSOR)
            return false;
    return is_converted;
}

bitroof_status br_match_earlier_output(br_stream *stream, const br_checkpoint *old)
{
    const br_checkpoint *in = &stream->job->in;
    bitroof_status status = could_be_output(stream->job, old) ? BITROOF_OK : MISMATCH;
    stream->total_bytes = br_size_product(stream->total_bytes, 2);
    for (int64_t i = 0; i < in->count && status == BITROOF_OK; i++) {
        const br_entry *written = br_find_entry(old, in->entries[i].tensor->name, "");
        if (written)
            status = match_entry(stream, in->entries[i], written);
    }
    stream->compared = NULL;
    return status;
}
