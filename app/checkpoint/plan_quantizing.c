#include "checkpoint/job.h"
#include "checkpoint/loadable.h"
#include "checkpoint/transformers.h"
#include "io/folder.h"

#include <inttypes.h>
#include <unistd.h>

enum { LEAST_STACKED_SIDE = 64 }; /* more than a convolution's kernel has */

static bitroof_status check_new_names(const br_job *job, const br_entry *entry)
{
    const char *name = entry->tensor->name;
    for (int part = BR_SCALES; part < br_count_parts(job->scheme); part++)
        if (br_find_entry(&job->in, name, br_part_suffixes[part]))
            return br_invalid(job->error,
                              "its scales need the name '%.200s%s', which another tensor has; "
                              "--exclude it, or use a fused format",
                              name, br_part_suffixes[part]);
    return BITROOF_OK;
}

/* Why a selected matrix stays as it is, or NULL. */
static const char *find_obstacle(const br_job *job, const br_entry *entry)
{
    const br_tensor *tensor = entry->tensor;
    const int64_t multiple = br_scheme_width_multiple(job->scheme);
    if (strcmp(tensor->dtype->name, "F64") == 0) {
        job->warn("tensor '%.200s' is left as it is: it is F64, and only F32, F16 and BF16 are "
                  "quantized",
                  tensor->name);
        return "F64 is not quantized";
    }
    if (!br_is_wide_matrix(tensor))
        return entry->is_recorded || entry->parts[BR_SCALES] ? "quantized before"
                                                             : "not F32, F16 or BF16";
    if (job->in.config && br_is_for_linear_layers(job->scheme) &&
        !br_names_linear_weight(tensor->name)) {
        if (job->selection.include)
            job->warn("tensor '%.200s' is left as it is: in a model's folder, %s converts only "
                      "linear layers; name the file to convert others",
                      tensor->name, job->scheme->name);
        return "not a linear layer's weight";
    }
    if (tensor->shape[1] % multiple == 0)
        return NULL;
    job->warn("tensor '%.200s' is left as it is: its width, %" PRId64
              ", is not a multiple of %s's %" PRId64,
              tensor->name, tensor->shape[1], job->scheme->name, multiple);
    return "the width does not suit the format";
}

/* Whether one tensor holds the matrices of many experts, which are most of such a model. */
static bool is_stacked(const br_job *job, const br_entry *entry)
{
    const br_tensor *tensor = entry->tensor;
    const char *name = tensor->name;
    if (!br_holds_family(entry, BR_FAMILY_WIDE) || br_matches_any("*bias*, *conv*, *norm*", name))
        return false;
    if (tensor->rank == 2) /* as DBRX stores them */
        return job->in.config && br_is_for_linear_layers(job->scheme) &&
               br_matches_any("*.experts.mlp.[wv][12]", name);
    return tensor->rank == 3 &&
           (br_matches_any("*expert*, *moe*", name) ||
            (tensor->shape[0] > 1 &&
             br_min(tensor->shape[1], tensor->shape[2]) >= LEAST_STACKED_SIDE));
}

static bitroof_status refuse_stacked(const br_job *job, const br_entry *entry)
{
    const char *name = entry->tensor->name, *experts = strstr(name, ".experts.");
    br_error_set(job->error,
                 "is %s, a stack of matrices such as a layer's experts, which bitroof cannot "
                 "quantize; use a tool that can, such as llm-compressor, or convert only the rest "
                 "with --exclude '%.200s'",
                 br_label_tensor(entry->tensor).text,
                 experts                                        ? "*.experts.*"
                 : br_matches_any("*.*put_linear.weight", name) ? "*put_linear*"
                                                                : name);
    return br_blame_entry(entry, BITROOF_INVALID_ARGUMENT, job->error);
}

static bitroof_status plan_entry(const br_job *job, br_entry *entry)
{
    const br_tensor *tensor = entry->tensor;
    if (tensor->bytes == 0 || entry->is_scale || !br_is_selected(&job->selection, entry))
        return BITROOF_OK;
    if (is_stacked(job, entry))
        return refuse_stacked(job, entry);
    if (tensor->rank != 2 || (entry->note = find_obstacle(job, entry)))
        return BITROOF_OK;
    entry->action = BR_QUANTIZE_TENSOR;
    entry->coding =
        (br_coding){*job->scheme, tensor->shape[0], tensor->shape[1], tensor->dtype->format};
    return br_blame_entry(entry, check_new_names(job, entry), job->error);
}

static bitroof_status plan_config(br_job *job)
{
    const char *obstacle = br_loading_obstacle(&job->in, job->scheme);
    if (obstacle) {
        job->warn("transformers will refuse %s until `bitroof dequantize` restores it: %s",
                  job->out, obstacle);
        return br_mark_config(job->in.config_text, true, &job->config_text, job->error);
    }
    json_t *quantization = br_describe_quantization(&job->in, job->scheme);
    const bitroof_status status =
        quantization
            ? br_set_quantization(job->in.config_text, quantization, &job->config_text, job->error)
            : br_no_memory(job->error);
    json_decref(quantization);
    return status;
}

bitroof_status br_plan_quantizing(br_job *job)
{
    br_checkpoint *in = &job->in;
    if (br_describes_quantization(in->config) || in->has_quantization_file)
        return br_invalid(job->error,
                          "%s: is quantized already, as its config says; dequantize it first",
                          in->path);
    if (!in->config && access(br_join_path(in->path, "adapter_config.json").text, F_OK) == 0)
        return br_invalid(job->error,
                          "%s: is an adapter, whose codes a loader would take for weights; merge "
                          "it into its model first",
                          in->path);
    BR_TRY(br_check_selection(&job->selection, &job->in, job->warn, job->error));
    bool converts = false, holds_codes = false;
    for (int64_t i = 0; i < in->count; i++) {
        BR_TRY(plan_entry(job, &in->entries[i]));
        converts |= in->entries[i].action == BR_QUANTIZE_TENSOR;
        holds_codes |= in->entries[i].is_recorded;
    }
    if (!converts)
        job->warn("%s: has no tensor to quantize, so all are copied as they are", in->path);
    return (converts || holds_codes) && in->config ? plan_config(job) : BITROOF_OK;
}
