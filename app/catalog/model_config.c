/* Turns a config's hyperparameters into a model's blocks. */
#include "catalog/model_config.h"

#include "catalog/config_keys.h"

#include <inttypes.h>

#define MLP_WIDTH_KEYS BR_KEYS("intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size", "d_ff")
#define EXPERT_COUNT_KEYS                                                                          \
    BR_KEYS("num_local_experts", "n_routed_experts", "num_experts", "moe_num_experts",             \
            "num_routed_experts", "n_experts")
#define EXPERTS_PER_TOKEN_KEYS                                                                     \
    BR_KEYS("num_experts_per_tok", "num_experts_per_token", "experts_per_token", "moe_top_k",      \
            "moe_topk", "moe_k", "top_k_experts")
#define EXPERT_WIDTH_KEYS                                                                          \
    BR_KEYS("moe_intermediate_size", "expert_intermediate_size", "moe_ffn_hidden_size",            \
            "expert_ffn_hidden_size", "expert_hidden_size")

static br_weight_axis whole(int64_t size)
{
    return (br_weight_axis){size, 1, BR_WHOLE, NULL};
}

static br_weight_axis split(const char *key, int64_t units, int64_t unit_size)
{
    return (br_weight_axis){units, unit_size, BR_SPLIT, key};
}

static br_weight_axis by_head(int64_t heads, int64_t head_size)
{
    return split("num_attention_heads", heads, head_size);
}

/* Starts a block, which gets the weights that are added next. */
static br_model_block *add_block(br_config *c, const char *prefix, int64_t layers)
{
    br_model_block *block = &c->model->blocks[c->model->block_count++];
    *block = (br_model_block){.prefix = prefix, .layers = layers};
    return block;
}

static void add(br_config *c, br_weight weight)
{
    br_weight *next = c->model->blocks[c->model->block_count - 1].weights;
    while (next->name)
        next++;
    *next = weight;
}

static int64_t read_kv_heads(br_config *c, int64_t heads)
{
    if (!br_is_on(br_config_option(c, "new_decoder_architecture")) &&
        br_is_on(br_config_option(c, "multi_query")))
        return 1;
    if (br_type_reads(c->type, "multi_query_attention") &&
        !br_is_on(br_config_option(c, "multi_query_attention")))
        return heads;
    return br_optional_key(c,
                           BR_KEYS("num_key_value_heads", "num_kv_heads", "n_head_kv", "kv_n_heads",
                                   "multi_query_group_num"),
                           heads);
}

static void add_attention(br_config *c, br_weight_axis hidden, int64_t heads)
{
    const int64_t kv_heads = read_kv_heads(c, heads);
    const int64_t size =
        br_optional_key(c, BR_KEYS("head_dim", "kv_channels", "attention_head_dim"),
                        hidden.units % heads ? 0 : hidden.units / heads);
    if (!size)
        BR_REFUSE(c,
                  "the key head_dim is missing, and %" PRId64 " heads do not divide a hidden size "
                  "of %" PRId64,
                  heads, hidden.units);
    if (br_optional_key(c, BR_KEYS("v_head_dim"), size) != size)
        br_leave_uncounted(c, "values of another size than its keys", "v_head_dim");

    const br_attention_modules *modules = c->type->attention;
    const br_neighbour norm = c->type->norm;
    const br_weight_axis q = by_head(heads, size),
                         kv = {kv_heads, size, BR_SPLIT_OR_COPY, "num_key_value_heads"};
    add(c, (br_weight){"q_proj", modules->q, hidden, q, norm, 0, "qkv_proj"});
    add(c, (br_weight){"k_proj", modules->k, hidden, kv, norm, 1, "qkv_proj"});
    add(c, (br_weight){"v_proj", modules->v, hidden, kv, norm, 2, "qkv_proj"});
    add(c, (br_weight){modules->output_name, modules->output, q, .n = hidden});
}

/* DeepSeek's attention projects k and v, and usually q, down to a low rank and up again. */
static void add_latent_attention(br_config *c, br_weight_axis hidden, int64_t heads,
                                 int64_t kv_rank)
{
    /* Some tools drop a null, and Transformers then takes 1536. */
    if (!br_config_value(c, "q_lora_rank"))
        BR_REFUSE(c, "the key q_lora_rank is missing; it is null if q is projected in one step");
    const int64_t q_rank = br_optional_key(c, BR_KEYS("q_lora_rank"), 0);
    const int64_t nope = br_required_key(c, BR_KEYS("qk_nope_head_dim"));
    const int64_t rope = br_required_key(c, BR_KEYS("qk_rope_head_dim"));
    const int64_t value = br_required_key(c, BR_KEYS("v_head_dim"));

#define NAMED(name) name, "self_attn." name
    const br_neighbour norm = c->type->norm;
    const br_weight_axis q = by_head(heads, nope + rope), kv = by_head(heads, nope + value);
    const char *fused = q_rank ? "qkv_a_proj" : NULL;
    if (q_rank) {
        add(c, (br_weight){NAMED("q_a_proj"), hidden, whole(q_rank), norm, 0, fused});
        add(c, (br_weight){NAMED("q_b_proj"), whole(q_rank), q, .producer = BR_RMSNORM});
    } else {
        add(c, (br_weight){NAMED("q_proj"), hidden, q, .producer = norm});
    }
    add(c, (br_weight){NAMED("kv_a_proj_with_mqa"), hidden, whole(kv_rank + rope), norm,
                       q_rank ? 2 : 1, fused});
    add(c, (br_weight){NAMED("kv_b_proj"), whole(kv_rank), kv, .producer = BR_RMSNORM});
    add(c, (br_weight){NAMED("o_proj"), by_head(heads, value), .n = hidden});
#undef NAMED
}

static void add_mlp(br_config *c, const br_mlp_modules *modules, br_neighbour producer,
                    br_weight_axis hidden, br_weight_axis width)
{
    const br_mlp_modules *names = c->type->mlp;
    const bool is_gated = br_is_gated(c->type);
    const char *fused = is_gated ? "gate_up_proj" : NULL;
    if (is_gated)
        add(c, (br_weight){"gate_proj", modules->gate, hidden, width, producer, 0, fused});
    add(c, (br_weight){names->up_name, modules->up, hidden, width, producer, is_gated, fused});
    add(c, (br_weight){names->down_name, modules->down, width, hidden,
                       .producer = c->type->activation});
}

/* A plain MLP is usually four times as wide as the model. */
static int64_t read_mlp_width(br_config *c, int64_t hidden)
{
    const int64_t width =
        br_is_gated(c->type)
            ? br_required_key(c, MLP_WIDTH_KEYS)
            : br_optional_key(c, MLP_WIDTH_KEYS,
                              hidden * br_optional_key(c, BR_KEYS("expansion_ratio"), 4));
    return br_optional_key(c, BR_KEYS("intermediate_size_mlp"), width); /* Llama 4's dense layers */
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
static int64_t count_expert_layers(br_config *c, int64_t layers)
{
    const bool is_marked = json_is_array(br_config_value(c, "moe_layer_freq"));
    const bool has_end = json_number_value(br_config_value(c, "moe_layer_end_index")) != -1;
    const json_t *marks = is_marked ? br_config_option(c, "moe_layer_freq") : NULL;
    const json_t *dense = br_config_option(c, "mlp_only_layers"),
                 *sparse = br_config_option(c, "moe_layers");
    const int64_t first = br_optional_key(
        c, BR_KEYS("first_k_dense_replace", "moe_layer_start_index", "num_dense_layers"), 0);
    const int64_t last =
        has_end ? br_optional_key(c, BR_KEYS("moe_layer_end_index"), layers - 1) : layers;
    const int64_t period = is_marked ? 1 : br_optional_key(c, BR_KEYS("moe_layer_freq"), 1);
    const int64_t step = br_optional_key(
        c, BR_KEYS("decoder_sparse_step", "interleave_moe_layer_step", "moe_layer_interval"), 1);
    const bool is_listed =
        br_is_on(sparse) || (br_is_given(sparse) && br_type_reads(c->type, "moe_layers"));
    int64_t count = 0;
    for (int64_t layer = 0; layer < layers; layer++)
        count += is_marked   ? br_is_on(json_array_get(marks, (size_t)layer))
                 : is_listed ? lists_layer(sparse, layer)
                             : layer >= first && layer <= last && layer % period == 0 &&
                                   (layer + 1) % step == 0 && !lists_layer(dense, layer);
    return count;
}

/* In Mixtral intermediate_size is an expert's width. In DeepSeek and Qwen it is that of the far
 * wider dense MLP. */
static int64_t read_expert_width(br_config *c)
{
    if (br_type_reads(c->type, "moe_intermediate_size") ||
        (c->is_assumed && br_config_has(c, EXPERT_WIDTH_KEYS)))
        return br_required_key(c, EXPERT_WIDTH_KEYS);
    return br_optional_key(c, EXPERT_WIDTH_KEYS, br_required_key(c, MLP_WIDTH_KEYS));
}

typedef struct experts {
    int64_t layers; /* that have experts in place of a dense MLP */
    int64_t count, per_token, width;
    int64_t shared_width; /* 0: no shared expert */
} experts;

static experts read_experts(br_config *c, int64_t layers)
{
    experts found = {0};
    if (!br_type_reads(c->type, "num_experts") && br_optional_key(c, EXPERT_COUNT_KEYS, 0) <= 1 &&
        br_optional_key(c, EXPERTS_PER_TOKEN_KEYS, 0) <= br_config_has(c, EXPERT_COUNT_KEYS))
        return found;
    found.count = br_required_key(c, EXPERT_COUNT_KEYS);
    found.per_token = br_required_key(c, EXPERTS_PER_TOKEN_KEYS);
    found.width = read_expert_width(c);
    found.layers = count_expert_layers(c, layers);
    const int64_t shared = br_optional_key(
        c, BR_KEYS("n_shared_experts", "num_shared_experts", "moe_num_shared_experts"),
        c->type->shared_experts);
    found.shared_width =
        br_optional_key(c, BR_KEYS("shared_expert_intermediate_size", "shared_intermediate_size"),
                        shared * found.width);
    if (found.per_token > found.count)
        BR_REFUSE(c, "num_experts_per_tok is %" PRId64 ", but there are only %" PRId64 " experts",
                  found.per_token, found.count);
    return found;
}

/* The norm is charged to the router, which stays in bf16, so the experts cast their input
 * themselves. */
static void add_experts(br_config *c, br_weight_axis hidden, experts moe)
{
    const br_expert_modules *modules = c->type->experts ? c->type->experts : &br_usual_experts;
    add_block(c, "", moe.layers);
    add(c, (br_weight){"router", modules->router, hidden, whole(moe.count),
                       .producer = c->type->norm});

    br_model_block *routed = add_block(c, "expert.", moe.layers);
    routed->experts = moe.count;
    routed->experts_per_token = moe.per_token;
    add_mlp(c, modules->routed, BR_NO_NEIGHBOUR, hidden,
            split("the experts' intermediate_size", moe.width, 1));

    add_block(c, "shared.", moe.layers);
    if (moe.shared_width)
        add_mlp(c, modules->shared, BR_NO_NEIGHBOUR, hidden,
                split("the shared expert's intermediate_size", moe.shared_width, 1));
    /* Qwen weighs its shared expert by a linear layer with one output. */
    if (br_type_reads(c->type, "shared_expert_intermediate_size"))
        add(c, (br_weight){"router", "shared_expert_gate", hidden, .n = whole(1)});
}

/* A multimodal config says so at either level. Older ones have a false that means nothing at the
 * outer one. */
static bool is_tied(const br_config *c)
{
    const json_t *outer = json_object_get(c->root, "tie_word_embeddings"),
                 *inner = json_object_get(c->decoder, "tie_word_embeddings");
    if (c->type->tying == BR_NEVER_TIED)
        return false;
    if (br_is_on(outer) || (outer && c->type->tying == BR_TIED_BY_OUTER_KEY))
        return br_is_on(outer);
    return inner ? br_is_on(inner) : br_type_default(c->type, "tie_word_embeddings", 0);
}

/* Serving pads the vocabulary so that the ranks divide it. */
static void add_head(br_config *c, br_weight_axis hidden, int64_t vocabulary)
{
    const br_weight_axis tokens = {vocabulary, 1, BR_SPLIT_AND_PAD, "vocab_size"};
    add_block(c, "", 1);
    add(c, (br_weight){"lm_head", c->type->head ? c->type->head : "lm_head", hidden, tokens,
                       .producer = c->type->norm ? c->type->norm : BR_RMSNORM});
    if (!is_tied(c))
        c->model->embedding = (br_weight){.k = hidden, .n = tokens};
}

static void add_blocks(br_config *c)
{
    const br_weight_axis hidden =
        whole(br_required_key(c, BR_KEYS("hidden_size", "n_embd", "d_model", "n_embed")));
    const int64_t layers =
        br_required_key(c, BR_KEYS("num_hidden_layers", "n_layer", "n_layers", "num_layers"));
    const int64_t vocabulary = br_required_key(c, BR_KEYS("vocab_size", "padded_vocab_size"));
    const experts moe = read_experts(c, layers);
    const int64_t heads = br_required_key(
        c, BR_KEYS("num_attention_heads", "n_head", "n_heads", "num_heads", "attention_heads"));
    const int64_t kv_rank = br_optional_key(c, BR_KEYS("kv_lora_rank"), 0);

    add_block(c, "", layers);
    if (kv_rank)
        add_latent_attention(c, hidden, heads, kv_rank);
    else
        add_attention(c, hidden, heads);
    if (moe.layers < layers) {
        add_block(c, moe.layers ? "dense." : "", layers - moe.layers);
        add_mlp(c, c->type->mlp, c->type->norm, hidden,
                split("intermediate_size", read_mlp_width(c, hidden.units), 1));
    }
    if (moe.layers)
        add_experts(c, hidden, moe);
    add_head(c, hidden, vocabulary);
    if (br_is_given(br_config_value(c, "word_embed_proj_dim")) &&
        br_required_key(c, BR_KEYS("word_embed_proj_dim")) != hidden.units)
        br_leave_uncounted(c, "projections around a narrower embedding", "word_embed_proj_dim");
}

static const json_t *find_decoder(const json_t *root)
{
    for (const char *const *key = BR_KEYS("text_config", "llm_config", "language_config"); *key;
         key++)
        if (json_is_object(json_object_get(root, *key)))
            return json_object_get(root, *key);
    return root;
}

bitroof_status br_read_model_config(const json_t *root, const br_model_type *like, br_model *model,
                                    br_error *error)
{
    *model = (br_model){0};
    br_config config = {root, find_decoder(root), like, like != NULL, model, error, BITROOF_OK};
    br_read_config_type(&config);
    BR_TRY(config.status);
    add_blocks(&config);
    model->uses_conv1d = config.type->uses_conv1d;
    model->multimodal =
        config.decoder != root || br_config_has(&config, BR_KEYS("vision_config", "audio_config"));
    if (br_config_has(&config, BR_KEYS("num_nextn_predict_layers", "num_mtp_layers")))
        br_add_note(&model->caveats, "layers for multi-token prediction are not counted");
    if (br_is_on(br_config_value(&config, "quantization_config")) ||
        br_is_on(json_object_get(root, "quantization_config")))
        br_add_note(&model->caveats,
                    "the checkpoint is quantized already, but is counted as if it were in bf16");
    if (model->multimodal)
        br_add_note(&model->caveats,
                    "only the language model is counted, not the vision or audio encoder");
    return config.status;
}
