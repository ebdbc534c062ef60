#include "checkpoint/transformers.h"
#include "checkpoint/write.h"
#include "io/json.h"
#include "io/output_folder.h"
#include "io/text.h"

#include <stdlib.h>

/* The config.json of the model whose weights the output is or becomes. */
typedef struct owner {
    br_path folder, path;
    char *text, *edited;
    json_t *config; /* NULL if there is no such model */
    br_output_file file;
} owner;

static bool holds_records(const br_job *job, const owner *model)
{
    br_checkpoint folder;
    br_error ignored;
    bool holds = job->quantizes || br_is_marked_unloadable(model->config);
    if (br_open_checkpoint(model->folder.text, &folder, &ignored) == BITROOF_OK) {
        holds = false;
        for (int64_t i = 0; i < folder.count; i++)
            holds |= folder.entries[i].is_recorded;
    }
    br_close_checkpoint(&folder);
    return holds;
}

static bitroof_status write_owned(br_stream *stream, owner *model)
{
    const br_job *job = stream->job;
    if (br_describes_quantization(model->config))
        return br_invalid(job->error,
                          "%s describes quantized weights, and would no longer fit %s; convert "
                          "the whole folder",
                          model->path.text, job->out);
    BR_TRY(br_open_replacement(&model->file, model->path.text, job->error));
    BR_TRY(br_write_shard(stream, job->in.shards, job->out, NULL));
    const bool is_unloadable = holds_records(job, model);
    if (is_unloadable == br_is_marked_unloadable(model->config))
        return BITROOF_OK;
    BR_TRY(br_mark_config(model->text, is_unloadable, &model->edited, job->error));
    fputs(model->edited, model->file.stream);
    if (is_unloadable)
        job->warn("%s now keeps transformers from loading the model until `bitroof dequantize`",
                  model->path.text);
    return br_commit_output(&model->file, job->error);
}

bitroof_status br_write_file(br_stream *stream)
{
    const br_job *job = stream->job;
    owner model = {.folder = br_folder_of(job->out)};
    model.path = br_join_path(model.folder.text, BR_CONFIG_NAME);
    br_error ignored; /* transformers cannot load a model whose config cannot be read */
    if (br_matches_any("model.safetensors, model*-of-*.safetensors", br_last_name(job->out)) &&
        br_read_text(model.path.text, &model.text, &ignored) == BITROOF_OK)
        br_parse_json_object(model.text, JSON_DECODE_INT_AS_REAL, &model.config, &ignored);
    const bitroof_status status = json_object_get(model.config, "model_type")
                                      ? write_owned(stream, &model)
                                      : br_write_shard(stream, job->in.shards, job->out, NULL);
    br_discard_output(&model.file);
    json_decref(model.config);
    free(model.text);
    free(model.edited);
    return status;
}
