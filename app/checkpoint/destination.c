#include "checkpoint/destination.h"

#include "checkpoint/earlier_output.h"
#include "checkpoint/model_folder.h"
#include "checkpoint/transformers.h"
#include "io/json.h"

#include <errno.h>
#include <unistd.h>

typedef struct review {
    const br_job *job;
    br_checkpoint old;
    bool has_items;
    bool is_forced, drops_all;
    GHashTable *dropped;
} review;

/* `what` follows the path. */
static bitroof_status refuse(const review *r, const char *path, const char *what)
{
    const bool is_nested = r->job->in.is_folder && br_lies_in(r->job->out, r->job->in.path);
    return br_invalid(r->job->error, "%s %s; name a new %s%s", path, what,
                      r->job->in.is_folder ? "or empty folder" : "file",
                      is_nested ? ", as this one is a part of IN"
                                : ", or give --force to replace it");
}

static bitroof_status check_old_weights(br_stream *stream, review *r)
{
    const br_job *job = r->job;
    bitroof_status status = br_open_checkpoint(job->out, &r->old, job->error);
    r->drops_all = r->is_forced && status == BITROOF_OK && (r->old.config || r->old.has_records);
    if (status == BITROOF_OK && !r->is_forced)
        status = br_match_earlier_output(stream, &r->old);
    if (status != BITROOF_INVALID_ARGUMENT)
        return status;
    if (r->is_forced)
        return BITROOF_OK;
    return refuse(r, job->out,
                  job->quantizes
                      ? "exists, and is not what `bitroof quantize` made of this input"
                      : "exists, and is not what `bitroof dequantize` made of this input");
}

static bool has_same_bytes(const char *a, const char *b)
{
    FILE *first = fopen(a, "rbe"), *second = fopen(b, "rbe");
    bool same = first && second;
    for (int byte = 0; same && byte != EOF;)
        same = (byte = getc_unlocked(first)) == getc_unlocked(second);
    if (first)
        fclose(first);
    if (second)
        fclose(second);
    return same;
}

/* The quantization_config differs from one format to the next. */
static bool has_same_config(const review *r)
{
    const br_job *job = r->job;
    json_t *planned = NULL, *old = r->old.config;
    br_error ignored;
    br_parse_json_object(job->config_text ? job->config_text : job->in.config_text,
                         JSON_DECODE_INT_AS_REAL, &planned, &ignored);
    json_object_del(planned, BR_QUANTIZATION_KEY);
    json_object_del(old, BR_QUANTIZATION_KEY);
    const bool same = json_equal(planned, old);
    json_decref(planned);
    return same;
}

/* A copy that differs and is the older of the two has only been overtaken by its source. */
static bool was_edited(const review *r, const br_folder_item *item, const char *source)
{
    struct stat info;
    if (stat(source, &info) != 0 || br_same_file(item->path, source))
        return false;
    if (!S_ISREG(info.st_mode) || !S_ISREG(item->info->st_mode))
        return true;
    const struct timespec own = item->info->st_mtim, other = info.st_mtim;
    if (own.tv_sec != other.tv_sec ? own.tv_sec < other.tv_sec : own.tv_nsec <= other.tv_nsec)
        return false;
    return strcmp(item->relative_path, BR_CONFIG_NAME) == 0 ? !has_same_config(r)
                                                            : !has_same_bytes(item->path, source);
}

static bitroof_status drop(const review *r, const br_folder_item *item)
{
    g_hash_table_add(r->dropped, g_strdup(item->relative_path));
    return BITROOF_OK;
}

static bitroof_status review_old_item(void *user, br_folder_item *item, br_error *error)
{
    (void)error;
    const review *r = user;
    const br_job *job = r->job;
    item->skip = item->depth > 0;
    if (item->depth == 0 || item->kind == BR_LEAVING || item->name[0] == '.')
        return BITROOF_OK;
    if (r->drops_all || br_is_checkpoint_file(&job->in, item->relative_path))
        return drop(r, item);
    const br_path source = br_join_path(job->in.path, item->relative_path);
    if (access(source.text, F_OK) != 0 || !br_is_companion(item)) {
        if (!br_names_model_file(item->name))
            return BITROOF_OK;
        return r->is_forced ? drop(r, item)
                            : refuse(r, item->path,
                                     "would be taken for a part of the model, and is not from IN");
    }
    if (item->kind == BR_ENTERING && br_is_folder(source.text)) {
        item->skip = false;
        return BITROOF_OK;
    }
    return r->is_forced || !was_edited(r, item, source.text)
               ? drop(r, item)
               : refuse(r, item->path, "was changed after it was written");
}

static bitroof_status survey_old_item(void *user, br_folder_item *item, br_error *error)
{
    review *r = user;
    item->skip = item->depth > 0;
    if (item->depth == 0 || item->name[0] == '.')
        return BITROOF_OK;
    r->has_items = true;
    if (br_is_checkpoint_file(&r->job->in, item->name) && !S_ISLNK(item->info->st_mode) &&
        access(item->path, W_OK) != 0)
        return br_cannot_write(item->path, errno, BITROOF_INVALID_ARGUMENT, error);
    return br_names_quantization_file(item->name) && br_same_file(r->job->in.path, r->job->out)
               ? drop(r, item)
               : BITROOF_OK;
}

static bitroof_status protect_input(void *user, br_folder_item *item, br_error *error)
{
    const br_job *job = ((const review *)user)->job;
    item->skip = item->name[0] == '.' || (item->depth > 0 && br_same_file(item->path, job->out));
    if (item->skip || !br_lies_in(item->path, job->out))
        return BITROOF_OK;
    return br_invalid(error, "%s holds the input %s; name a new or empty folder", job->out,
                      item->path);
}

static bitroof_status check_folder(br_stream *stream, review *r)
{
    const br_job *job = r->job;
    if (!br_is_folder(job->out))
        return access(job->out, F_OK) == 0 || br_ends_with(job->out, BR_SHARD_SUFFIX)
                   ? br_invalid(job->error, "%s is a folder, so %s must be one too, not a file",
                                job->in.path, job->out)
                   : BITROOF_OK;
    BR_TRY(br_walk_folder(job->out, survey_old_item, r, job->error));
    if (!r->has_items || br_same_file(job->in.path, job->out))
        return BITROOF_OK;
    BR_TRY(br_walk_folder(job->in.path, protect_input, r, job->error));
    r->is_forced &= !br_lies_in(job->out, job->in.path);
    BR_TRY(check_old_weights(stream, r));
    return br_walk_folder(job->out, review_old_item, r, job->error);
}

static bitroof_status check_file(br_stream *stream, review *r)
{
    const br_job *job = r->job;
    struct stat info;
    const bool has_content = stat(job->out, &info) == 0 && S_ISREG(info.st_mode) && info.st_size;
    return has_content && !br_same_file(job->in.path, job->out) ? check_old_weights(stream, r)
                                                                : BITROOF_OK;
}

bitroof_status br_check_destination(br_stream *stream, GHashTable *dropped)
{
    review r = {.job = stream->job, .is_forced = stream->job->is_forced, .dropped = dropped};
    const bitroof_status status =
        r.job->in.is_folder ? check_folder(stream, &r) : check_file(stream, &r);
    br_close_checkpoint(&r.old);
    return status;
}

bitroof_status br_check_report_place(const char *path, const char *operand, const char *role,
                                     br_error *error)
{
    const br_path folder = br_folder_of(path);
    const char *name = br_last_name(path);
    const bool belongs =
        br_is_folder(operand)
            ? br_lies_in(folder.text, operand) || br_lies_in(path, operand)
            : br_same_file(path, operand) ||
                  (br_same_file(folder.text, br_folder_of(operand).text) &&
                   (strcmp(name, br_last_name(operand)) == 0 || br_names_model_file(name)));
    return belongs ? br_invalid(error, "--output: %s belongs to %s; write the report elsewhere",
                                path, role)
                   : BITROOF_OK;
}
