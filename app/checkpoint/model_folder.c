#include "checkpoint/model_folder.h"

#include "checkpoint/selection.h"
#include "io/json.h"
#include "io/text.h"

#include <stdlib.h>
#include <sys/resource.h>

#define USUAL_STEM "model"

/* The sets of file names are JSON objects, which keep their order. */
typedef struct listing {
    json_t *shards, *indexes, *foreign;
    bool has_config, has_quantization_file;
} listing;

static bool names_safetensors(const char *name)
{
    return br_ends_with(name, BR_SHARD_SUFFIX) || br_ends_with(name, BR_INDEX_SUFFIX);
}

static bool names_foreign_weights(const char *name)
{
    return br_matches_any("*model*.bin, *.bin.index.json, *.pt, *.pth, *.ckpt, *.h5, "
                          "*.h5.index.json, *.msgpack, *.msgpack.index.json, *.ot, *.gguf, "
                          "*.tflite, *.onnx, *.onnx_data",
                          name);
}

bool br_names_quantization_file(const char *name)
{
    return br_matches_any("hf_quant_config.json, quant_config.json, quantize_config.json, "
                          "quantization_config.json",
                          name);
}

bool br_names_model_file(const char *name)
{
    return names_safetensors(name) || br_names_quantization_file(name) ||
           br_matches_any("config.json, *_config.json, config_*.json, params.json, modules.json, "
                          "pytorch_model*.bin*, *chat_template*, tokenizer.*, tekken.json, "
                          "vocab.*, merges.txt, special_tokens_map.json, added_tokens.json, "
                          "normalizer.json, *.model, *.tiktoken",
                          name);
}

/* Safetensors files in subfolders are a model's further modules. */
bool br_is_companion(const br_folder_item *item)
{
    return !names_foreign_weights(item->name) &&
           (item->depth > 1 ||
            (!names_safetensors(item->name) && !br_names_quantization_file(item->name)));
}

bool br_is_checkpoint_file(const br_checkpoint *checkpoint, const char *name)
{
    for (int64_t i = 0; i < checkpoint->shard_count; i++)
        if (strcmp(checkpoint->shards[i].name, name) == 0)
            return true;
    return checkpoint->index_name && strcmp(checkpoint->index_name, name) == 0;
}

static const char *first_name(json_t *names)
{
    return json_object_iter_key(json_object_iter(names));
}

static bitroof_status add_name(json_t *names, const char *name, br_error *error)
{
    return json_object_set_nocheck(names, name, json_null()) == 0 ? BITROOF_OK
                                                                  : br_no_memory(error);
}

/* Hidden files include the ._ twins that macOS leaves in archives. */
static bitroof_status list_item(void *user, br_folder_item *item, br_error *error)
{
    listing *found = user;
    item->skip = item->kind == BR_ENTERING && item->depth > 0;
    if (item->kind != BR_FILE || item->name[0] == '.')
        return BITROOF_OK;
    found->has_config |= strcmp(item->name, BR_CONFIG_NAME) == 0;
    found->has_quantization_file |= br_names_quantization_file(item->name);
    json_t *names = br_ends_with(item->name, BR_SHARD_SUFFIX)   ? found->shards
                    : br_ends_with(item->name, BR_INDEX_SUFFIX) ? found->indexes
                    : names_foreign_weights(item->name)         ? found->foreign
                                                                : NULL;
    return names ? add_name(names, item->name, error) : BITROOF_OK;
}

/* The caller frees *text and releases *root. */
static bitroof_status read_json(const char *folder, const char *name, size_t flags, char **text,
                                json_t **root, br_error *error)
{
    const br_path path = br_join_path(folder, name);
    bitroof_status status = br_read_text(path.text, text, error);
    if (status == BITROOF_OK)
        status = br_parse_json_object(*text, flags, root, error);
    if (status != BITROOF_OK)
        br_error_prefix(error, "%s", path.text);
    return status;
}

static bitroof_status list_indexed_shards(br_checkpoint *checkpoint, const char *index_name,
                                          json_t *shards, br_error *error)
{
    if (!(checkpoint->index_name = strdup(index_name)))
        return br_no_memory(error);
    char *text;
    const bitroof_status status =
        read_json(checkpoint->path, index_name, 0, &text, &checkpoint->index, error);
    free(text);
    BR_TRY(status);
    const br_path path = br_join_path(checkpoint->path, index_name);
    json_t *map = json_object_get(checkpoint->index, "weight_map"), *value;
    if (json_object_size(map) == 0)
        return br_invalid(error, "%s: has no weight_map of tensors and their files", path.text);
    json_object_clear(shards);
    const char *tensor;
    json_object_foreach (map, tensor, value) {
        const char *name = json_string_value(value);
        if (!name || strchr(name, '/') || !br_ends_with(name, BR_SHARD_SUFFIX))
            return br_invalid(error,
                              "%s: the file of '%.200s' must be a " BR_SHARD_SUFFIX
                              " file in the same folder",
                              path.text, tensor);
        BR_TRY(add_name(shards, name, error));
    }
    return BITROOF_OK;
}

/* As in transformers, a whole model.safetensors comes before an index. Leaves the shards' names in
 * the listing. */
static bitroof_status choose_shards(br_checkpoint *checkpoint, listing *found, br_error *error)
{
    const char *path = checkpoint->path, *whole = USUAL_STEM BR_SHARD_SUFFIX;
    const char *usual_index = USUAL_STEM BR_INDEX_SUFFIX;
    if (json_object_get(found->shards, whole)) {
        json_object_clear(found->shards);
        return add_name(found->shards, whole, error);
    }
    if (json_object_get(found->indexes, usual_index))
        return list_indexed_shards(checkpoint, usual_index, found->shards, error);
    if (json_object_size(found->indexes) > 1)
        return br_invalid(error, "%s: has several indexes and none is %s; keep one", path,
                          usual_index);
    if (first_name(found->indexes))
        return list_indexed_shards(checkpoint, first_name(found->indexes), found->shards, error);
    if (first_name(found->shards))
        return BITROOF_OK;
    if (first_name(found->foreign))
        return br_invalid(error,
                          "%s: has no " BR_SHARD_SUFFIX
                          " file, only weights in a pickle or another "
                          "format, such as %s; load the model and save it with save_pretrained",
                          path, first_name(found->foreign));
    return br_invalid(error, "%s: has no " BR_SHARD_SUFFIX " file", path);
}

/* All shards stay open, because a tensor's scales can lie in any of them. */
static bitroof_status open_shards(br_checkpoint *checkpoint, json_t *names, br_error *error)
{
    struct rlimit open_files;
    if (getrlimit(RLIMIT_NOFILE, &open_files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){open_files.rlim_max, open_files.rlim_max});
    if (!(checkpoint->shards = calloc(json_object_size(names), sizeof *checkpoint->shards)))
        return br_no_memory(error);
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused) {
        br_shard *shard = &checkpoint->shards[checkpoint->shard_count++];
        if (!(shard->name = strdup(name)))
            return br_no_memory(error);
        BR_TRY(br_open_safetensors(br_join_path(checkpoint->path, name).text, &shard->file, error));
    }
    return BITROOF_OK;
}

static bitroof_status open_listed(br_checkpoint *checkpoint, listing *found, br_error *error)
{
    BR_TRY(br_walk_folder(checkpoint->path, list_item, found, error));
    BR_TRY(choose_shards(checkpoint, found, error));
    checkpoint->has_quantization_file = found->has_quantization_file;
    if (found->has_config)
        BR_TRY(read_json(checkpoint->path, BR_CONFIG_NAME, JSON_DECODE_INT_AS_REAL,
                         &checkpoint->config_text, &checkpoint->config, error));
    return open_shards(checkpoint, found->shards, error);
}

bitroof_status br_open_model_folder(br_checkpoint *checkpoint, br_error *error)
{
    listing found = {.shards = json_object(), .indexes = json_object(), .foreign = json_object()};
    const bitroof_status status = open_listed(checkpoint, &found, error);
    json_decref(found.shards);
    json_decref(found.indexes);
    json_decref(found.foreign);
    return status;
}

bitroof_status br_check_index(const br_checkpoint *checkpoint, br_error *error)
{
    json_t *map = json_object_get(checkpoint->index, "weight_map"), *shard;
    const char *tensor;
    json_object_foreach (map, tensor, shard)
        if (!br_find_entry(checkpoint, tensor, ""))
            return br_invalid(error, "%s: puts tensor '%.200s' in %s, which lacks it",
                              br_join_path(checkpoint->path, checkpoint->index_name).text, tensor,
                              json_string_value(shard));
    return BITROOF_OK;
}
