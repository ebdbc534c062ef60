#include "checkpoint/model_folder.h"
#include "checkpoint/write.h"
#include "io/output_folder.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct folder_writer {
    br_stream *stream;
    br_output_folder out;
} folder_writer;

static bitroof_status write_text(const folder_writer *writer, const char *name, const char *text)
{
    br_error *error = writer->stream->job->error;
    br_output_file file;
    BR_TRY(br_open_output(&file, br_join_path(writer->out.staging, name).text, error));
    fprintf(file.stream, "%s%s", text, br_ends_with(text, "\n") ? "" : "\n");
    return br_commit_output(&file, error);
}

static bitroof_status write_index(const folder_writer *writer)
{
    const br_job *job = writer->stream->job;
    int64_t total_bytes = 0;
    for (int64_t i = 0; i < job->in.count; i++)
        total_bytes += job->in.entries[i].bytes_after;
    json_t *index = job->in.index;
    if (!json_is_object(json_object_get(index, "metadata")))
        json_object_set_new(index, "metadata", json_object());
    const int failed = json_object_set_new(json_object_get(index, "metadata"), "total_size",
                                           json_integer(total_bytes));
    char *text = failed ? NULL : json_dumps(index, JSON_INDENT(2) | JSON_SORT_KEYS);
    const bitroof_status status =
        text ? write_text(writer, job->in.index_name, text) : br_no_memory(job->error);
    free(text);
    return status;
}

static bitroof_status copy_content(br_stream *stream, FILE *from, const char *path,
                                   br_output_file *to)
{
    br_error *error = stream->job->error;
    for (size_t bytes; (bytes = fread(stream->stored.host, 1, BR_BUFFER_BYTES, from)) > 0;) {
        if (fwrite(stream->stored.host, 1, bytes, to->stream) != bytes)
            return br_cannot_write(to->path, errno, BITROOF_SYSTEM_ERROR, error);
        BR_TRY(br_advance(stream, 0));
    }
    if (ferror(from))
        return br_fail(error, BITROOF_SYSTEM_ERROR, "cannot read %s: %s", path, strerror(errno));
    return br_commit_output(to, error);
}

static bitroof_status copy_file(br_stream *stream, const char *path, const char *copy_path)
{
    FILE *from = fopen(path, "rbe");
    if (!from)
        return br_invalid(stream->job->error, "cannot read %s: %s", path, strerror(errno));
    br_output_file to;
    bitroof_status status = br_open_output(&to, copy_path, stream->job->error);
    if (status == BITROOF_OK) {
        status = copy_content(stream, from, path, &to);
        br_discard_output(&to);
    }
    fclose(from);
    return status;
}

static bool holds_quantize_output(const char *folder)
{
    br_checkpoint checkpoint;
    br_error ignored;
    const bool holds =
        br_open_checkpoint(folder, &checkpoint, &ignored) == BITROOF_OK && checkpoint.has_records;
    br_close_checkpoint(&checkpoint);
    return holds;
}

/* Hidden items belong to git or to a download's cache. */
static bitroof_status copy_companion(void *user, br_folder_item *item, br_error *error)
{
    const folder_writer *writer = user;
    const br_job *job = writer->stream->job;
    if (item->depth == 0 || item->kind == BR_LEAVING)
        return BITROOF_OK;
    item->skip = item->name[0] == '.' || br_same_file(item->path, job->out) ||
                 (item->kind == BR_ENTERING && holds_quantize_output(item->path));
    if (item->skip || br_is_checkpoint_file(&job->in, item->relative_path) ||
        (job->config_text && strcmp(item->relative_path, BR_CONFIG_NAME) == 0))
        return BITROOF_OK;
    const br_path to = br_join_path(writer->out.staging, item->relative_path);
    char target[PATH_MAX];
    struct stat info;
    if (br_is_folder(item->path)) { /* a link stays one, since it may lead to its own parent */
        const bool made = item->kind == BR_ENTERING
                              ? mkdir(to.text, 0777) == 0
                              : realpath(item->path, target) && symlink(target, to.text) == 0;
        return made ? BITROOF_OK : br_cannot_write(to.text, errno, BITROOF_SYSTEM_ERROR, error);
    }
    if (!br_is_companion(item)) {
        if (!br_names_quantization_file(item->name))
            job->warn("%s is not copied: it holds weights that are not converted", item->path);
        return BITROOF_OK;
    }
    if (stat(item->path, &info) == 0 && S_ISREG(info.st_mode))
        return copy_file(writer->stream, item->path, to.text);
    if (br_names_model_file(item->name))
        return br_invalid(error, "%s is neither a file nor a link to one; fetch it again",
                          item->path);
    job->warn("%s is not copied: it is neither a file nor a link to one", item->path);
    return BITROOF_OK;
}

static bitroof_status write_files(folder_writer *writer, GHashTable *dropped)
{
    br_stream *stream = writer->stream;
    const br_job *job = stream->job;
    const br_checkpoint *in = &job->in;
    BR_TRY(br_open_output_folder(&writer->out, job->out, dropped, job->error));
    if (!br_same_file(in->path, job->out))
        BR_TRY(br_walk_folder(in->path, copy_companion, writer, job->error));
    json_t *weight_map = json_object_get(in->index, "weight_map");
    json_object_clear(weight_map);
    for (const br_shard *shard = in->shards; shard < in->shards + in->shard_count; shard++)
        BR_TRY(br_write_shard(stream, shard, br_join_path(writer->out.staging, shard->name).text,
                              weight_map));
    if (in->index)
        BR_TRY(write_index(writer));
    if (job->config_text)
        BR_TRY(write_text(writer, BR_CONFIG_NAME, job->config_text));
    BR_TRY(br_advance(stream, 0));
    return br_commit_output_folder(&writer->out, job->error);
}

bitroof_status br_write_folder(br_stream *stream, GHashTable *dropped)
{
    const br_job *job = stream->job;
    folder_writer writer = {.stream = stream};
    const bitroof_status status = write_files(&writer, dropped);
    if (status == BITROOF_SYSTEM_ERROR)
        br_error_prefix(job->error, "%s", job->out); /* the message names the hidden folder */
    br_close_output_folder(&writer.out);
    return status;
}
