#include "catalog/config_keys.h"

#include "io/number.h"

#include <inttypes.h>
#include <math.h>

/* No hyperparameter is larger, so a product of two, times the tokens, cannot overflow. */
#define MAX_HYPERPARAMETER (INT64_C(1) << 22)

#define LIST_ITS_LAYERS                                                                            \
    "list its layers with bitroof.torch.layers in Python, or in a CSV file for --shapes"

/* DBRX and MPT nest some keys. */
const json_t *br_config_value(const br_config *c, const char *key)
{
    const json_t *const places[] = {c->decoder, json_object_get(c->decoder, "attn_config"),
                                    json_object_get(c->decoder, "ffn_config")};
    const json_t *value = NULL;
    for (int i = 0; i < BR_COUNT(places) && !value; i++)
        value = json_object_get(places[i], key);
    return value;
}

bool br_is_given(const json_t *value)
{
    return value && !json_is_null(value);
}

bool br_is_on(const json_t *value)
{
    return json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) ||
           json_array_size(value) || json_object_size(value);
}

bool br_config_has(const br_config *c, const char *const *keys)
{
    while (*keys && !br_is_on(br_config_value(c, *keys)))
        keys++;
    return *keys;
}

static int64_t parse(br_config *c, const char *key, int least)
{
    const json_t *found = br_config_value(c, key);
    double value = json_is_number(found) ? json_number_value(found) : NAN;
    int64_t quoted;
    br_error ignored;
    if (json_is_string(found) &&
        br_parse_size(json_string_value(found), &quoted, &ignored) == BITROOF_OK)
        value = (double)quoted;
    if (value >= least && value <= MAX_HYPERPARAMETER && value == floor(value))
        return (int64_t)value;
    g_autofree char *text =
        json_dumps(found, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    BR_REFUSE(c, "%s is %.40s; it must be a whole number from %d to %" PRId64 "%s", key, text,
              least, MAX_HYPERPARAMETER,
              json_is_array(found) ? ". If the layers differ, " LIST_ITS_LAYERS : "");
    return 1;
}

int64_t br_required_key(br_config *c, const char *const *keys)
{
    const char *first = NULL;
    int64_t value = br_type_default(c->type, keys[0], 0);
    for (const char *const *key = keys; *key; key++) {
        if (!br_is_given(br_config_value(c, *key)))
            continue;
        const int64_t given = parse(c, *key, 1);
        if (first && given != value)
            BR_REFUSE(c, "%s is %" PRId64 ", but %s is %" PRId64 "; remove the one that is wrong",
                      first, value, *key, given);
        first = *key;
        value = given;
    }
    if (value)
        return value;
    g_autofree char *others = g_strjoinv(", ", (char **)keys + 1);
    BR_REFUSE(c, "the key %s is missing%s%s%s", keys[0], *others ? " (or " : "", others,
              *others ? ")" : "");
    return 1;
}

/* For a key that would change the matrices. A type that does not read it is either some other
 * model under that name, or has a key that means nothing. */
static void require_assumption(br_config *c, const char *key)
{
    if (!c->is_assumed)
        BR_REFUSE(c,
                  "%s would change the layers, but a model of the type %s does not read it; remove "
                  "the key, or give --like %s to count it",
                  key, c->type->name, c->type->name);
}

int64_t br_optional_key(br_config *c, const char *const *keys, int64_t usual)
{
    int64_t value = usual;
    const int least = usual > 0;
    for (const char *const *key = keys; *key; key++) {
        const json_t *given = br_config_value(c, *key);
        if (br_type_reads(c->type, *key) && !json_is_null(given))
            value = given ? parse(c, *key, least) : br_type_default(c->type, *key, usual);
    }
    for (const char *const *key = keys; *key; key++) {
        if (br_is_given(br_config_value(c, *key)) && parse(c, *key, least) != value) {
            require_assumption(c, *key);
            value = parse(c, *key, least);
        }
    }
    return value;
}

const json_t *br_config_option(br_config *c, const char *key)
{
    const json_t *value = br_config_value(c, key);
    if (br_is_on(value) && !br_type_reads(c->type, key))
        require_assumption(c, key);
    return value ? value : br_type_default(c->type, key, 0) ? json_true() : NULL;
}

/* What a config may describe that br_model cannot. A key with `harmless` values is one that
 * describes it with any other. */
static const struct uncounted {
    const char *what;
    const char *const *keys, *const *harmless;
} uncounted[] = {
    {"state-space or linear-attention layers",
     BR_KEYS("mamba_d_state", "ssm_state_size", "state_size", "ssm_cfg", "hybrid_override_pattern",
             "layers_block_type", "linear_num_value_heads", "linear_attn_config", "conv_L_cache"),
     NULL},
    {"an indexer for sparse attention", BR_KEYS("index_n_heads", "index_head_dim"), NULL},
    {"cross attention", BR_KEYS("add_cross_attention", "cross_attention_layers"), NULL},
    {"shared key and value projections",
     BR_KEYS("num_kv_shared_layers", "attention_k_eq_v", "use_cla"), NULL},
    {"gated attention",
     BR_KEYS("attn_output_gate", "headwise_attn_output_gate", "elementwise_attn_output_gate"),
     NULL},
    {"layers of several sizes",
     BR_KEYS("per_layer_config", "block_configs", "global_head_dim",
             "num_key_value_heads_per_layer"),
     NULL},
    {"further projections",
     BR_KEYS("hidden_size_per_layer_input", "moe_latent_size", "o_lora_rank", "draft_vocab_size"),
     NULL},
    {"another kind of attention", BR_KEYS("layer_types", "attn_type"),
     BR_KEYS("full_attention", "sliding_attention", "chunked_attention", "multihead_attention")},
    {"another kind of MLP", BR_KEYS("mlp_layer_types", "ffn_type"), BR_KEYS("dense", "mptmlp")},
};

static bool is_among(const json_t *value, const char *const *words)
{
    return words && json_is_string(value) && g_strv_contains(words, json_string_value(value));
}

static bool describes(const json_t *value, const char *const *harmless)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!is_among(json_array_get(value, i), harmless))
            return true;
    return !json_is_array(value) && br_is_on(value) && !is_among(value, harmless);
}

void br_leave_uncounted(br_config *c, const char *what, const char *key)
{
    if (c->is_assumed)
        br_add_note(&c->model->caveats, "counted as if it did not have %s", what);
    else
        BR_REFUSE(c,
                  "has %s (%s), which bitroof cannot count; " LIST_ITS_LAYERS
                  ". --like TYPE counts it as if it did not",
                  what, key);
}

static void check_features(br_config *c)
{
    for (int i = 0; i < BR_COUNT(uncounted); i++) {
        const char *const *key = uncounted[i].keys;
        while (*key && !describes(br_config_value(c, *key), uncounted[i].harmless))
            key++;
        if (*key && c->type && br_type_reads(c->type, *key))
            br_add_note(&c->model->caveats, "%s is counted as if it read the text's tokens",
                        uncounted[i].what);
        else if (*key)
            br_leave_uncounted(c, uncounted[i].what, *key);
    }
}

static const char *architecture_of(const json_t *config)
{
    return json_string_value(json_array_get(json_object_get(config, "architectures"), 0));
}

static bool generates_text(const char *architecture)
{
    const char *const *word = BR_KEYS("CausalLM", "LMHead", "ConditionalGeneration", "ChatGLM");
    while (architecture && *word && !strstr(architecture, *word))
        word++;
    return architecture && *word;
}

/* An encoder, a classifier or an embedding model has no lm_head, whatever its type. */
static void check_head(br_config *c)
{
    const char *outer = architecture_of(c->root), *inner = architecture_of(c->decoder);
    if (!outer || generates_text(outer) || generates_text(inner))
        return;
    if (c->is_assumed)
        br_add_note(&c->model->caveats, "counted as a decoder with an lm_head");
    else
        BR_REFUSE(c, "%.60s is not a decoder that generates text; " LIST_ITS_LAYERS, outer);
}

void br_read_config_type(br_config *c)
{
    const char *name = json_string_value(json_object_get(c->decoder, "model_type"));
    name = name ? name : json_string_value(json_object_get(c->root, "model_type"));
    if (c->is_assumed)
        br_add_note(&c->model->caveats, "assumed to be like %s", c->type->name);
    else if (name)
        c->type = br_find_model_type(name);
    if (br_is_on(br_config_value(c, "is_encoder_decoder")) ||
        br_is_on(json_object_get(c->root, "is_encoder_decoder")))
        BR_REFUSE(c, "is an encoder-decoder model; " LIST_ITS_LAYERS);
    check_features(c);
    check_head(c);
    if (!c->type)
        BR_REFUSE(
            c,
            "%s%.60s%s. If the model is a decoder that is built like a known type, say so, as "
            "in --like llama; or " LIST_ITS_LAYERS,
            name ? "model_type '" : "the key model_type is missing", name ? name : "",
            name ? "' is unknown" : "");
}
