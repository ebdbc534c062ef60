#include "checkpoint/job.h"
#include "checkpoint/published.h"
#include "checkpoint/transformers.h"
#include "io/folder.h"

static bool may_be_fused(const br_job *job, const br_entry *entry)
{
    const br_tensor *tensor = entry->tensor;
    return tensor->rank == 2 && tensor->bytes > 0 && strcmp(tensor->dtype->name, "U8") == 0 &&
           !entry->is_scale && !entry->is_recorded && !br_is_foreign(&job->in, entry);
}

static void convert(const br_job *job, br_entry *entry)
{
    entry->action = BR_DEQUANTIZE_TENSOR;
    entry->changes_dtype = job->dtype && job->dtype != entry->coding.dtype;
    if (job->dtype)
        entry->coding.dtype = job->dtype;
    for (int part = BR_SCALES; part < br_count_parts(&entry->coding.scheme); part++)
        entry->parts[part]->action = BR_DROP_TENSOR;
}

/* Rows of fused4 and fused2 look alike, so nothing can confirm the format. */
static bitroof_status plan_fused(const br_job *job, br_entry *entry)
{
    if (!br_infer_fused_coding(job->scheme, entry))
        return br_invalid(job->error,
                          "its rows do not end in the scale and bias of %s; correct --format, or "
                          "--exclude it",
                          job->scheme->name);
    if (br_same_file(job->in.path, job->out))
        return br_invalid(job->error, "has no record of its format, and a wrong --format would "
                                      "destroy its rows; name an OUT other than IN");
    convert(job, entry);
    return BITROOF_OK;
}

static bitroof_status plan_entry(const br_job *job, br_entry *entry)
{
    if (entry->is_scale || entry->tensor->bytes == 0 || !br_is_selected(&job->selection, entry))
        return BITROOF_OK;
    if (entry->is_recorded) {
        convert(job, entry);
    } else if (br_holds_family(entry, BR_FAMILY_FP8) && entry->parts[BR_SCALES]) {
        BR_TRY(br_infer_fp8_coding(job->in.config, entry, job->error));
        convert(job, entry);
    } else if (job->scheme && may_be_fused(job, entry)) {
        return plan_fused(job, entry);
    }
    return BITROOF_OK;
}

/* What a plan does and leaves. */
typedef struct outcome {
    bool converts, converts_published, uses_format;
    const br_entry *left_recorded, *left_foreign, *unreadable;
} outcome;

static outcome sum_up(const br_job *job)
{
    const br_checkpoint *in = &job->in;
    outcome sum = {0};
    for (const br_entry *entry = in->entries; entry < in->entries + in->count; entry++) {
        if (entry->action == BR_DEQUANTIZE_TENSOR) {
            sum.converts = true;
            sum.converts_published |= !entry->is_recorded && entry->parts[BR_SCALES];
            sum.uses_format |= job->scheme && entry->coding.scheme.format == job->scheme->format;
        } else if (entry->is_recorded) {
            sum.left_recorded = entry;
        } else if (!entry->is_scale && entry->tensor->bytes > 0 && br_is_foreign(in, entry)) {
            sum.left_foreign = entry;
            if (br_is_selected(&job->selection, entry) &&
                (!sum.unreadable || entry->tensor->bytes > sum.unreadable->tensor->bytes))
                sum.unreadable = entry;
        }
    }
    return sum;
}

static bitroof_status refuse_unreadable(const br_job *job, const br_entry *entry)
{
    const bool lacks_scales = br_holds_family(entry, BR_FAMILY_FP8) && !job->in.is_folder;
    br_error_set(job->error, "is %s, %s", br_label_tensor(entry->tensor).text,
                 lacks_scales ? "and has no scales; if they are in another shard, name the folder"
                              : "in a layout that bitroof does not read; dequantize it with the "
                                "tool that wrote it");
    return br_blame_entry(entry, BITROOF_INVALID_ARGUMENT, job->error);
}

/* Whether the scheme can have packed every U8 matrix, of which there must be one. */
static bool suits_matrices(const br_job *job, int scheme)
{
    bool suits = false;
    for (int64_t i = 0; i < job->in.count; i++) {
        br_entry trial = job->in.entries[i];
        if (may_be_fused(job, &trial) && br_is_selected(&job->selection, &trial) &&
            !(suits = br_infer_fused_coding(&br_schemes[scheme], &trial)))
            break;
    }
    return suits;
}

static bitroof_status refuse_empty_plan(const br_job *job)
{
    const bool is_fused =
        suits_matrices(job, BR_SCHEME_FUSED8) || suits_matrices(job, BR_SCHEME_FUSED4);
    return br_invalid(
        job->error, "%s: has no quantized tensor that bitroof can identify%s", job->in.path,
        is_fused ? "; if PyTorch packed its U8 tensors, give --format fused8, fused4 or fused2"
                 : "");
}

static bitroof_status check_outcome(const br_job *job, outcome sum)
{
    const br_checkpoint *in = &job->in;
    const bool is_described = br_describes_quantization(in->config) || in->has_quantization_file;
    /* What `quantize` passed through is no concern of the run that undoes it. */
    const bool only_restores = in->has_records && !sum.converts_published && !is_described;
    if (sum.unreadable && !only_restores)
        return refuse_unreadable(job, sum.unreadable);
    if (job->scheme && !sum.uses_format)
        return br_invalid(job->error,
                          "--format: %s has no U8 matrix to read as %s; bitroof's own files and "
                          "fp8 checkpoints need no --format",
                          in->path, job->scheme->name);
    if (!sum.converts && !in->has_records && !br_is_marked_unloadable(in->config))
        return refuse_empty_plan(job);
    const br_entry *left = sum.left_foreign && !only_restores && (in->config || is_described)
                               ? sum.left_foreign
                           : is_described ? sum.left_recorded
                                          : NULL;
    if (left)
        return br_invalid(job->error,
                          "%s: tensor '%.200s' would stay quantized, and no config fits half a "
                          "model; convert all of it",
                          in->path, left->tensor->name);
    return BITROOF_OK;
}

static bitroof_status check_zeros(const br_job *job, const br_entry *entry)
{
    uint8_t chunk[4096];
    for (int64_t done = 0; done < entry->tensor->bytes; done += (int64_t)sizeof chunk) {
        const int64_t bytes = br_min(entry->tensor->bytes - done, sizeof chunk);
        BR_TRY(br_read_tensor(entry->file, entry->tensor, done, bytes, chunk, job->error));
        for (int64_t i = 0; i < bytes; i++)
            if (chunk[i])
                return refuse_unreadable(job, entry);
    }
    return BITROOF_OK;
}

/* The scales of activations and of the KV cache mean nothing to a wide model. */
static bitroof_status drop_leftover(const br_job *job, br_entry *entry, bool is_all_wide)
{
    const char *name = entry->tensor->name, *dot = strrchr(name, '.');
    if (!dot || entry->action != BR_COPY_TENSOR)
        return BITROOF_OK;
    char layer[1024];
    snprintf(layer, sizeof layer, "%.*s", (int)(dot - name), name);
    const br_entry *weight = br_find_entry(&job->in, layer, ".weight");
    const bool is_converted = weight && weight->action == BR_DEQUANTIZE_TENSOR;
    const bool is_offset = is_converted && strcmp(dot, ".weight_zero_point") == 0;
    if (is_offset)
        BR_TRY(check_zeros(job, entry));
    const bool is_layer_scale = br_matches_any(
        ".input_scale*, .output_scale, .activation_scale, .input_zero_point, .output_zero_point",
        dot);
    const bool is_cache_scale =
        br_matches_any("*attn*, *attention*", layer) &&
        br_matches_any(".[qkv]_scale, .kv_scale, .prob_scale, .[qkv]_zero_point", dot);
    if (is_offset || (is_layer_scale && is_converted) ||
        (is_cache_scale && (is_converted || is_all_wide)))
        entry->action = BR_DROP_TENSOR;
    return BITROOF_OK;
}

bitroof_status br_plan_dequantizing(br_job *job)
{
    br_checkpoint *in = &job->in;
    BR_TRY(br_check_selection(&job->selection, &job->in, job->warn, job->error));
    for (br_entry *entry = in->entries; entry < in->entries + in->count; entry++)
        BR_TRY(br_blame_entry(entry, plan_entry(job, entry), job->error));
    const outcome sum = sum_up(job);
    BR_TRY(check_outcome(job, sum));
    for (int64_t i = 0; sum.converts_published && i < in->count; i++)
        BR_TRY(drop_leftover(job, &in->entries[i], !sum.left_foreign));
    const bool changes_config = sum.left_recorded || br_describes_quantization(in->config) ||
                                br_is_marked_unloadable(in->config);
    return in->config && changes_config
               ? br_mark_config(in->config_text, sum.left_recorded, &job->config_text, job->error)
               : BITROOF_OK;
}
