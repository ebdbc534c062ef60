#include "catalog/model_config.h"

#include "core/text.h"
#include "io/json.h"
#include "io/number.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* Each list gives one hyperparameter's spellings, the usual one first. */
#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define MLP_WIDTH_KEYS KEYS("intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size", "d_ff")
#define EXPERT_COUNT_KEYS                                                                          \
    KEYS("num_local_experts", "n_routed_experts", "num_experts", "moe_num_experts",                \
         "num_routed_experts", "n_experts")
#define EXPERTS_PER_TOKEN_KEYS                                                                     \
    KEYS("num_experts_per_tok", "num_experts_per_token", "experts_per_token", "moe_top_k",         \
         "moe_topk", "moe_k", "top_k_experts")
#define EXPERT_WIDTH_KEYS                                                                          \
    KEYS("moe_intermediate_size", "expert_intermediate_size", "moe_ffn_hidden_size",               \
         "expert_ffn_hidden_size", "expert_hidden_size")

#define LIST_ITS_LAYERS                                                                            \
    "list its layers with bitroof.torch.layers in Python, or in a CSV file for --shapes"

/* Keeps the first failure, so that the functions below read as lists of keys. */
typedef struct reader {
    const json_t *root, *decoder;
    const br_model_type *type;
    bool is_assumed; /* the user chose the type, so any key counts, whether it reads that or not */
    br_model_config *config;
    br_error *error;
    bitroof_status status;
} reader;

#define REFUSE(r, ...)                                                                             \
    ((r)->status = (r)->status == BITROOF_OK ? br_invalid((r)->error, __VA_ARGS__) : (r)->status)
#define ADD_CAVEAT(r, ...)                                                                         \
    br_append_text((r)->config->caveats, sizeof(r)->config->caveats, "; ", __VA_ARGS__)

/* DBRX and MPT nest some keys. */
static const json_t *lookup(const reader *r, const char *key)
{
    const json_t *const places[] = {r->decoder, json_object_get(r->decoder, "attn_config"),
                                    json_object_get(r->decoder, "ffn_config")};
    const json_t *value = NULL;
    for (int i = 0; i < BR_COUNT(places) && !value; i++)
        value = json_object_get(places[i], key);
    return value;
}

static bool is_given(const json_t *value)
{
    return value && !json_is_null(value);
}

/* True as Python takes it. */
static bool is_on(const json_t *value)
{
    return json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) ||
           json_array_size(value) || json_object_size(value);
}

static bool has_any(const reader *r, const char *const *keys)
{
    while (*keys && !is_on(lookup(r, *keys)))
        keys++;
    return *keys;
}

/* After a failure the result is 1, which is safe to divide by. */
static int64_t parse(reader *r, const char *key, int least)
{
    const json_t *found = lookup(r, key);
    double value = json_is_number(found) ? json_number_value(found) : NAN;
    int64_t quoted;
    br_error ignored;
    if (json_is_string(found) &&
        br_parse_size(json_string_value(found), &quoted, &ignored) == BITROOF_OK)
        value = (double)quoted;
    if (value >= least && value <= BR_MAX_HYPERPARAMETER && value == floor(value))
        return (int64_t)value;
    char *text = json_dumps(found, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    REFUSE(r, "%s is %.40s; it must be a whole number from %d to %" PRId64 "%s", key,
           text ? text : "wrong", least, BR_MAX_HYPERPARAMETER,
           json_is_array(found) ? ". If the layers differ, " LIST_ITS_LAYERS : "");
    free(text);
    return 1;
}

static int64_t required(reader *r, const char *const *keys)
{
    const char *first = NULL;
    int64_t value = br_type_default(r->type, keys[0], 0);
    char others[256] = "";
    for (const char *const *key = keys; *key; key++) {
        if (key > keys)
            br_append_text(others, sizeof others, ", ", "%s", *key);
        if (!is_given(lookup(r, *key)))
            continue;
        const int64_t given = parse(r, *key, 1);
        if (first && given != value)
            REFUSE(r, "%s is %" PRId64 ", but %s is %" PRId64 "; remove the one that is wrong",
                   first, value, *key, given);
        first = *key;
        value = given;
    }
    if (!value)
        REFUSE(r, "the key %s is missing%s%s%s", keys[0], *others ? " (or " : "", others,
               *others ? ")" : "");
    return value ? value : 1;
}

/* For a key that would change the matrices. A type that does not read it is either some other
 * model under that name, or has a key that means nothing. */
static void require_assumption(reader *r, const char *key)
{
    if (!r->is_assumed)
        REFUSE(r,
               "%s would change the layers, but a model of the type %s does not read it; remove "
               "the key, or give --like %s to count it",
               key, r->type->name, r->type->name);
}

/* A null stands for the usual value, and an absent key for the type's own default. */
static int64_t optional(reader *r, const char *const *keys, int64_t usual)
{
    int64_t value = usual;
    const int least = usual > 0;
    for (const char *const *key = keys; *key; key++) {
        const json_t *given = lookup(r, *key);
        if (br_type_reads(r->type, *key) && !json_is_null(given))
            value = given ? parse(r, *key, least) : br_type_default(r->type, *key, usual);
    }
    for (const char *const *key = keys; *key; key++) {
        if (is_given(lookup(r, *key)) && parse(r, *key, least) != value) {
            require_assumption(r, *key);
            value = parse(r, *key, least);
        }
    }
    return value;
}

/* A switch or a list. */
static const json_t *option(reader *r, const char *key)
{
    const json_t *value = lookup(r, key);
    if (is_on(value) && !br_type_reads(r->type, key))
        require_assumption(r, key);
    return value ? value : br_type_default(r->type, key, 0) ? json_true() : NULL;
}

/* What a config may describe that br_model cannot. A key with `harmless` values is one that
 * describes it with any other. */
static const struct uncounted {
    const char *what;
    const char *const *keys, *const *harmless;
} uncounted[] = {
    {"state-space or linear-attention layers",
     KEYS("mamba_d_state", "ssm_state_size", "state_size", "ssm_cfg", "hybrid_override_pattern",
          "layers_block_type", "linear_num_value_heads", "linear_attn_config", "conv_L_cache"),
     NULL},
    {"an indexer for sparse attention", KEYS("index_n_heads", "index_head_dim"), NULL},
    {"cross attention", KEYS("add_cross_attention", "cross_attention_layers"), NULL},
    {"shared key and value projections",
     KEYS("num_kv_shared_layers", "attention_k_eq_v", "use_cla"), NULL},
    {"gated attention",
     KEYS("attn_output_gate", "headwise_attn_output_gate", "elementwise_attn_output_gate"), NULL},
    {"layers of several sizes",
     KEYS("per_layer_config", "block_configs", "global_head_dim", "num_key_value_heads_per_layer"),
     NULL},
    {"further projections",
     KEYS("hidden_size_per_layer_input", "moe_latent_size", "o_lora_rank", "draft_vocab_size"),
     NULL},
    {"another kind of attention", KEYS("layer_types", "attn_type"),
     KEYS("full_attention", "sliding_attention", "chunked_attention", "multihead_attention")},
    {"another kind of MLP", KEYS("mlp_layer_types", "ffn_type"), KEYS("dense", "mptmlp")},
};

static bool is_among(const json_t *value, const char *const *words)
{
    while (words && *words && !(json_is_string(value) && !strcmp(json_string_value(value), *words)))
        words++;
    return words && *words;
}

static bool describes(const json_t *value, const char *const *harmless)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!is_among(json_array_get(value, i), harmless))
            return true;
    return !json_is_array(value) && is_on(value) && !is_among(value, harmless);
}

static void leave_uncounted(reader *r, const char *what, const char *key)
{
    if (r->is_assumed)
        ADD_CAVEAT(r, "counted as if it did not have %s", what);
    else
        REFUSE(r,
               "has %s (%s), which bitroof cannot count; " LIST_ITS_LAYERS
               ". --like TYPE counts it as if it did not",
               what, key);
}

static void check_features(reader *r)
{
    for (int i = 0; i < BR_COUNT(uncounted); i++) {
        const char *const *key = uncounted[i].keys;
        while (*key && !describes(lookup(r, *key), uncounted[i].harmless))
            key++;
        if (*key && r->type && br_type_reads(r->type, *key))
            ADD_CAVEAT(r, "%s is counted as if it read the text's tokens", uncounted[i].what);
        else if (*key)
            leave_uncounted(r, uncounted[i].what, *key);
    }
}

static const char *architecture_of(const json_t *config)
{
    return json_string_value(json_array_get(json_object_get(config, "architectures"), 0));
}

static bool generates_text(const char *architecture)
{
    const char *const *word = KEYS("CausalLM", "LMHead", "ConditionalGeneration", "ChatGLM");
    while (architecture && *word && !strstr(architecture, *word))
        word++;
    return architecture && *word;
}

/* An encoder, a classifier or an embedding model has no lm_head, whatever its type. */
static void check_head(reader *r)
{
    const char *outer = architecture_of(r->root), *inner = architecture_of(r->decoder);
    if (!outer || generates_text(outer) || generates_text(inner))
        return;
    if (r->is_assumed)
        ADD_CAVEAT(r, "counted as a decoder with an lm_head");
    else
        REFUSE(r, "%.60s is not a decoder that generates text; " LIST_ITS_LAYERS, outer);
}

static void read_type(reader *r)
{
    const char *name = json_string_value(json_object_get(r->decoder, "model_type"));
    name = name ? name : json_string_value(json_object_get(r->root, "model_type"));
    if (r->is_assumed)
        ADD_CAVEAT(r, "assumed to be like %s", r->type->name);
    else if (name)
        r->type = br_find_model_type(name);
    if (is_on(lookup(r, "is_encoder_decoder")) ||
        is_on(json_object_get(r->root, "is_encoder_decoder")))
        REFUSE(r, "is an encoder-decoder model; " LIST_ITS_LAYERS);
    check_features(r);
    check_head(r);
    if (!r->type)
        REFUSE(r,
               "%s%.60s%s. If the model is a decoder that is built like a known type, say so, as "
               "in --like llama; or " LIST_ITS_LAYERS,
               name ? "model_type '" : "the key model_type is missing", name ? name : "",
               name ? "' is unknown" : "");
}

static int64_t read_kv_heads(reader *r, int64_t heads)
{
    if (!is_on(option(r, "new_decoder_architecture")) && is_on(option(r, "multi_query")))
        return 1;
    if (br_type_reads(r->type, "multi_query_attention") &&
        !is_on(option(r, "multi_query_attention")))
        return heads;
    return optional(r,
                    KEYS("num_key_value_heads", "num_kv_heads", "n_head_kv", "kv_n_heads",
                         "multi_query_group_num"),
                    heads);
}

static void read_latent_attention(reader *r, br_latent_attention *latent)
{
    /* Some tools drop a null, and Transformers then takes 1536. */
    if (!lookup(r, "q_lora_rank"))
        REFUSE(r, "the key q_lora_rank is missing; it is null if q is projected in one step");
    latent->q_rank = optional(r, KEYS("q_lora_rank"), 0);
    latent->nope_dim = required(r, KEYS("qk_nope_head_dim"));
    latent->rope_dim = required(r, KEYS("qk_rope_head_dim"));
    latent->v_dim = required(r, KEYS("v_head_dim"));
}

static void read_attention(reader *r, br_model *model)
{
    model->heads = required(
        r, KEYS("num_attention_heads", "n_head", "n_heads", "num_heads", "attention_heads"));
    model->latent.kv_rank = optional(r, KEYS("kv_lora_rank"), 0);
    if (model->latent.kv_rank) {
        read_latent_attention(r, &model->latent);
        return;
    }
    model->kv_heads = read_kv_heads(r, model->heads);
    const int64_t share = model->hidden % model->heads ? 0 : model->hidden / model->heads;
    model->head_dim = optional(r, KEYS("head_dim", "kv_channels", "attention_head_dim"), share);
    if (!model->head_dim)
        REFUSE(r,
               "the key head_dim is missing, and %" PRId64 " heads do not divide a hidden size "
               "of %" PRId64,
               model->heads, model->hidden);
    if (optional(r, KEYS("v_head_dim"), model->head_dim) != model->head_dim)
        leave_uncounted(r, "values of another size than its keys", "v_head_dim");
}

/* A plain MLP is usually four times as wide as the model. */
static int64_t read_mlp_width(reader *r, const br_model *model)
{
    const int64_t width =
        br_is_gated(r->type->family)
            ? required(r, MLP_WIDTH_KEYS)
            : optional(r, MLP_WIDTH_KEYS, model->hidden * optional(r, KEYS("expansion_ratio"), 4));
    return optional(r, KEYS("intermediate_size_mlp"), width); /* Llama 4's dense layers */
}

static bool lists_layer(const json_t *list, int64_t layer)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_number_value(json_array_get(list, i)) == (double)layer)
            return true;
    return false;
}

/* DeepSeek counts its period from layer 0; Qwen, Llama 4 and ERNIE count theirs from 1. Some models
 * give a 0 or 1 for each layer in place of the period, and Llama 4 may list the layers. */
static int64_t count_expert_layers(reader *r, int64_t layers)
{
    const bool is_marked = json_is_array(lookup(r, "moe_layer_freq"));
    const bool has_end = json_number_value(lookup(r, "moe_layer_end_index")) != -1;
    const json_t *marks = is_marked ? option(r, "moe_layer_freq") : NULL;
    const json_t *dense = option(r, "mlp_only_layers"), *sparse = option(r, "moe_layers");
    const int64_t first =
        optional(r, KEYS("first_k_dense_replace", "moe_layer_start_index", "num_dense_layers"), 0);
    const int64_t last = has_end ? optional(r, KEYS("moe_layer_end_index"), layers - 1) : layers;
    const int64_t period = is_marked ? 1 : optional(r, KEYS("moe_layer_freq"), 1);
    const int64_t step = optional(
        r, KEYS("decoder_sparse_step", "interleave_moe_layer_step", "moe_layer_interval"), 1);
    const bool is_listed =
        is_on(sparse) || (is_given(sparse) && br_type_reads(r->type, "moe_layers"));
    int64_t count = 0;
    for (int64_t layer = 0; layer < layers; layer++)
        count += is_marked   ? is_on(json_array_get(marks, (size_t)layer))
                 : is_listed ? lists_layer(sparse, layer)
                             : layer >= first && layer <= last && layer % period == 0 &&
                                   (layer + 1) % step == 0 && !lists_layer(dense, layer);
    return count;
}

/* In Mixtral intermediate_size is an expert's width. In DeepSeek and Qwen it is that of the far
 * wider dense MLP. */
static int64_t read_expert_width(reader *r)
{
    if (br_type_reads(r->type, "moe_intermediate_size") ||
        (r->is_assumed && has_any(r, EXPERT_WIDTH_KEYS)))
        return required(r, EXPERT_WIDTH_KEYS);
    return optional(r, EXPERT_WIDTH_KEYS, required(r, MLP_WIDTH_KEYS));
}

static void read_experts(reader *r, br_model *model)
{
    br_experts *experts = &model->experts;
    if (!br_type_reads(r->type, "num_experts") && optional(r, EXPERT_COUNT_KEYS, 0) <= 1 &&
        optional(r, EXPERTS_PER_TOKEN_KEYS, 0) <= has_any(r, EXPERT_COUNT_KEYS))
        return;
    experts->count = required(r, EXPERT_COUNT_KEYS);
    experts->per_token = required(r, EXPERTS_PER_TOKEN_KEYS);
    experts->width = read_expert_width(r);
    experts->layers = count_expert_layers(r, model->layers);
    const int64_t shared =
        optional(r, KEYS("n_shared_experts", "num_shared_experts", "moe_num_shared_experts"),
                 br_type_default(r->type, "fixed_shared_experts", 0));
    experts->shared_width =
        optional(r, KEYS("shared_expert_intermediate_size", "shared_intermediate_size"),
                 shared * experts->width);
    experts->gates_shared = br_type_reads(r->type, "shared_expert_intermediate_size");
    if (experts->per_token > experts->count)
        REFUSE(r, "num_experts_per_tok is %" PRId64 ", but there are only %" PRId64 " experts",
               experts->per_token, experts->count);
}

/* A multimodal config says so at either level. Older ones have a false that means nothing at the
 * outer one, and Qwen3-VL's a true that means nothing at the inner one. */
static bool read_tied(const reader *r)
{
    const json_t *outer = json_object_get(r->root, "tie_word_embeddings"),
                 *inner = json_object_get(r->decoder, "tie_word_embeddings");
    if (strstr(r->type->name, "mllama")) /* its embedding has more rows than its head */
        return false;
    if (is_on(outer) || (outer && strstr(r->type->name, "qwen3_vl")))
        return is_on(outer);
    return inner ? is_on(inner) : br_type_default(r->type, "tie_word_embeddings", 0);
}

static const json_t *find_decoder(const json_t *root)
{
    for (const char *const *key = KEYS("text_config", "llm_config", "language_config"); *key; key++)
        if (json_is_object(json_object_get(root, *key)))
            return json_object_get(root, *key);
    return root;
}

static bitroof_status read_model(reader *r)
{
    br_model *model = &r->config->model;
    read_type(r);
    BR_TRY(r->status);
    model->model_type = r->type->name;
    model->hidden = required(r, KEYS("hidden_size", "n_embd", "d_model", "n_embed"));
    model->layers = required(r, KEYS("num_hidden_layers", "n_layer", "n_layers", "num_layers"));
    model->vocabulary = required(r, KEYS("vocab_size", "padded_vocab_size"));
    model->tied = read_tied(r);
    model->multimodal = r->decoder != r->root || has_any(r, KEYS("vision_config", "audio_config"));
    read_experts(r, model);
    read_attention(r, model);
    if (model->experts.layers < model->layers)
        model->mlp_width = read_mlp_width(r, model);
    if (is_given(lookup(r, "word_embed_proj_dim")) &&
        parse(r, "word_embed_proj_dim", 1) != model->hidden)
        leave_uncounted(r, "projections around a narrower embedding", "word_embed_proj_dim");
    if (has_any(r, KEYS("num_nextn_predict_layers", "num_mtp_layers")))
        ADD_CAVEAT(r, "layers for multi-token prediction are not counted");
    if (is_on(lookup(r, "quantization_config")) ||
        is_on(json_object_get(r->root, "quantization_config")))
        ADD_CAVEAT(r, "the checkpoint is quantized already, but is counted as if it were in bf16");
    return r->status;
}

bitroof_status br_read_model_config(const char *path, const br_model_type *like,
                                    br_model_config *config, br_error *error)
{
    *config = (br_model_config){0};
    struct stat info;
    const bool is_folder = stat(path, &info) == 0 && S_ISDIR(info.st_mode);
    char file[PATH_MAX + 16];
    snprintf(file, sizeof file, "%s%s", path, is_folder ? "/config.json" : "");
    json_t *root;
    bitroof_status status = br_read_json_object(file, &root, error);
    if (status == BITROOF_OK)
        status = read_model(&(reader){root, find_decoder(root), like, like, config, error, status});
    json_decref(root);
    if (status != BITROOF_OK)
        br_error_prefix(error, "%s", file);
    return status;
}
