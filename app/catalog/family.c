#include "catalog/family.h"

#include "io/names.h"

#include <stdlib.h>

/* clang-format off */
#define APART(parent) parent ".q_proj", parent ".k_proj", parent ".v_proj"
#define JOINED(module) module, module, module
#define GATED(gate, up, down) {gate, up, down, "up_proj", "down_proj"}
#define GATED_IN(parent) GATED(parent ".gate_proj", parent ".up_proj", parent ".down_proj")
#define PLAIN(parent, up, down) {parent up, parent up, parent down, up, down}

static const br_attention_modules
    llama_attention     = {APART("self_attn"),                        "self_attn.o_proj",        "o_proj"},
    mllama_attention    = {APART("(self|cross)_attn"),                "(self|cross)_attn.o_proj", "o_proj"},
    phi3_attention      = {JOINED("self_attn.qkv_proj"),              "self_attn.o_proj",        "o_proj"},
    internlm_attention  = {JOINED("attention.wqkv"),                  "attention.wo",            "o_proj"},
    chatglm_attention   = {JOINED("self_attention.query_key_value"),  "self_attention.dense",    "o_proj"},
    dbrx_attention      = {JOINED("attn.Wqkv"),                       "attn.out_proj",           "o_proj"},
    gpt2_attention      = {JOINED("attn.c_attn"),                     "attn.c_proj",             "attn.c_proj"},
    neo_attention       = {APART("attn.attention"),                   "attn.attention.out_proj", "attn.c_proj"},
    neox_attention      = {JOINED("query_key_value"),                 "(attention|attn).dense",  "dense"},
    gptj_attention      = {APART("attn"),                             "attn.out_proj",           "out_proj"},
    codegen_attention   = {JOINED("attn.qkv_proj"),                   "attn.out_proj",           "out_proj"},
    phi_attention       = {APART("self_attn"),                        "self_attn.dense",         "dense"},
    mpt_attention       = {JOINED("attn.Wqkv"),                       "attn.out_proj",           "out_proj"};

static const br_mlp_modules
    llama_mlp       = GATED_IN("mlp"),
    llama4_mlp      = GATED_IN("feed_forward"),
    phi3_mlp        = GATED("mlp.gate_up_proj", "mlp.gate_up_proj", "mlp.down_proj"),
    internlm_mlp    = GATED("feed_forward.w1", "feed_forward.w3", "feed_forward.w2"),
    chatglm_mlp     = GATED("mlp.dense_h_to_4h", "mlp.dense_h_to_4h", "mlp.dense_4h_to_h"),
    gpt2_mlp        = PLAIN("", "mlp.c_fc", "mlp.c_proj"),
    starcoder_mlp   = PLAIN("mlp.", "c_fc", "c_proj"),
    neox_mlp        = PLAIN("mlp.", "dense_h_to_4h", "dense_4h_to_h"),
    gptj_mlp        = PLAIN("mlp.", "fc_in", "fc_out"),
    opt_mlp         = PLAIN("", "fc1", "fc2"),
    phi_mlp         = PLAIN("mlp.", "fc1", "fc2"),
    mpt_mlp         = PLAIN("ffn.", "up_proj", "down_proj"),
    nemotron_mlp    = PLAIN("mlp.", "up_proj", "down_proj"),
    shared_expert   = GATED_IN("shared_experts?"),
    listed_experts  = GATED_IN("experts.[0-9]+");

/* llm-compressor lists every model's experts as it loads them, so these take both names. */
#define OR_LISTED(stored, listed) "(" stored "|experts.[0-9]+." listed "_proj)"
#define STACKED(gate_up, down) GATED(OR_LISTED(gate_up, "(gate|up)"), OR_LISTED(gate_up, "(gate|up)"), OR_LISTED(down, "down"))
static const br_mlp_modules
    mixtral_experts = GATED("experts.[0-9]+.(w1|gate_proj)", "experts.[0-9]+.(w3|up_proj)", "experts.[0-9]+.(w2|down_proj)"),
    stacked_experts = STACKED("experts.gate_up_proj", "experts.down_proj"),
    granite_experts = STACKED("moe.input_linear", "moe.output_linear"),
    dbrx_experts    = GATED(OR_LISTED("experts.mlp.w1", "gate"), OR_LISTED("experts.mlp.v1", "up"), OR_LISTED("experts.mlp.w2", "down"));

/* Where Transformers renames a router on loading, the pattern takes both names. */
const br_expert_modules br_usual_experts = {"mlp.gate", &listed_experts, &shared_expert};
static const br_expert_modules
    stacked_moe = {"(mlp.gate|router)",                 &stacked_experts, &shared_expert},
    mixtral_moe = {"(block_sparse_moe|mlp).(gate|router)", &mixtral_experts, &shared_expert},
    granite_moe = {"router(.layer)?",                   &granite_experts, &shared_expert},
    dbrx_moe    = {"router.layer",                      &dbrx_experts,    &shared_expert};

#define LIKE_LLAMA     BR_RMSNORM, BR_SILU_MUL, &llama_attention, &llama_mlp
#define TIED           "tie_word_embeddings=1 "
#define KV             "num_key_value_heads "
#define KV_OR(heads)   "num_key_value_heads=" #heads " "
#define HEAD           "head_dim "
#define HEAD_OR(size)  "head_dim=" #size " "
#define GQA            KV HEAD
#define LATENT         "kv_lora_rank=512 q_lora_rank "
#define EXPERTS        "num_experts "
#define NARROW_EXPERTS EXPERTS "moe_intermediate_size "
#define QWEN_EXPERTS   NARROW_EXPERTS "decoder_sparse_step mlp_only_layers "
#define ERNIE_LAYERS   "moe_layer_start_index=1 moe_layer_end_index moe_layer_interval "
#define DEEPSEEK_V3    NARROW_EXPERTS LATENT "n_shared_experts=1 first_k_dense_replace=3"
#define GEMMA3         TIED KV_OR(4) HEAD_OR(256) "num_attention_heads=8 vocab_size=262208"
#define LLAMA4         KV_OR(8) HEAD_OR(128) EXPERTS "intermediate_size_mlp=16384 " \
                       "interleave_moe_layer_step moe_layers"

/* scripts/check_models.py holds these rows against Transformers. */
static const br_model_type types[] = {
    {"apertus",           BR_RMSNORM,      BR_RELU,     &llama_attention,    &nemotron_mlp, .keys = GQA "intermediate_size=14336"},
    {"arcee",             BR_RMSNORM,      BR_RELU,     &llama_attention,    &nemotron_mlp, .keys = GQA "intermediate_size=18432"},
    {"biogpt",            BR_LAYERNORM,    BR_GELU,     &gptj_attention,     &opt_mlp, .keys = TIED "intermediate_size=4096",
                          .head = "output_projection"},
    {"bloom",             BR_LAYERNORM,    BR_GELU,     &neox_attention,     &neox_mlp, .keys = TIED},
    {"chatglm",           BR_RMSNORM,      BR_SILU_MUL, &chatglm_attention,  &chatglm_mlp, .keys = "multi_query_attention multi_query_group_num=1 kv_channels=128",
                          .head = "output_layer"},
    {"codegen",           BR_LAYERNORM,    BR_GELU,     &codegen_attention,  &gptj_mlp, .keys = "n_inner"},
    {"cohere",            BR_LAYERNORM,    BR_SILU_MUL, &llama_attention,    &llama_mlp, .keys = TIED GQA},
    {"cohere2",           BR_LAYERNORM,    BR_SILU_MUL, &llama_attention,    &llama_mlp, .keys = TIED GQA},
    {"dbrx",              BR_LAYERNORM,    BR_SILU_MUL, &dbrx_attention,     &llama_mlp, .keys = EXPERTS "kv_n_heads=1",
                          .experts = &dbrx_moe},
    {"deepseek",          LIKE_LLAMA, .keys = NARROW_EXPERTS KV "n_shared_experts first_k_dense_replace moe_layer_freq"},
    {"deepseek_v2",       LIKE_LLAMA, .keys = NARROW_EXPERTS LATENT "n_shared_experts=2 first_k_dense_replace"},
    {"deepseek_v3",       LIKE_LLAMA, .keys = DEEPSEEK_V3},
    {"ernie4_5",          LIKE_LLAMA, .keys = TIED KV_OR(2) HEAD_OR(128)},
    {"ernie4_5_moe",      LIKE_LLAMA, .keys = TIED KV_OR(4) HEAD NARROW_EXPERTS ERNIE_LAYERS "moe_num_shared_experts=2"},
    {"exaone4",           BR_NO_NEIGHBOUR, BR_SILU_MUL, &llama_attention,    &llama_mlp, .keys = KV_OR(32) HEAD},
    {"falcon",            BR_LAYERNORM,    BR_GELU,     &neox_attention,     &neox_mlp, .keys = TIED "multi_query=1 new_decoder_architecture num_kv_heads ffn_hidden_size"},
    {"gemma",             LIKE_LLAMA, .keys = TIED KV_OR(16) HEAD_OR(256)},
    {"gemma2",            LIKE_LLAMA, .keys = TIED KV_OR(4) HEAD_OR(256)},
    {"gemma3",            LIKE_LLAMA, .keys = GEMMA3},
    {"gemma3_text",       LIKE_LLAMA, .keys = GEMMA3},
    {"glm",               BR_RMSNORM,      BR_SILU_MUL, &llama_attention,    &phi3_mlp, .keys = KV_OR(2) HEAD_OR(128)},
    {"glm4",              BR_RMSNORM,      BR_SILU_MUL, &llama_attention,    &phi3_mlp, .keys = KV_OR(2) HEAD_OR(128)},
    {"glm4_moe",          LIKE_LLAMA, .keys = KV_OR(8) HEAD NARROW_EXPERTS "n_shared_experts=1 first_k_dense_replace=1"},
    {"gpt2",              BR_LAYERNORM,    BR_GELU,     &gpt2_attention,     &gpt2_mlp, .keys = TIED "n_inner",
                          .uses_conv1d = true},
    {"gpt_bigcode",       BR_LAYERNORM,    BR_GELU,     &gpt2_attention,     &gpt2_mlp, .keys = TIED "n_inner multi_query=1"},
    {"gpt_neo",           BR_LAYERNORM,    BR_GELU,     &neo_attention,      &gpt2_mlp, .keys = TIED "intermediate_size"},
    {"gpt_neox",          BR_LAYERNORM,    BR_GELU,     &neox_attention,     &neox_mlp, .keys = "intermediate_size=24576",
                          .head = "(embed_out|lm_head)"},
    {"gpt_oss",           LIKE_LLAMA, .keys = KV_OR(8) HEAD_OR(64) EXPERTS, .experts = &stacked_moe},
    {"gptj",              BR_LAYERNORM,    BR_GELU,     &gptj_attention,     &gptj_mlp, .keys = "n_inner"},
    {"granite",           LIKE_LLAMA, .keys = GQA},
    {"granitemoe",        LIKE_LLAMA, .keys = GQA EXPERTS, .experts = &granite_moe},
    {"internlm2",         BR_RMSNORM,      BR_SILU_MUL, &internlm_attention, &internlm_mlp, .keys = KV, .head = "output"},
    {"kimi_k2",           LIKE_LLAMA, .keys = DEEPSEEK_V3},
    {"llama",             LIKE_LLAMA, .keys = GQA},
    {"llama4",            BR_RMSNORM,      BR_SILU_MUL, &llama_attention,    &llama4_mlp, .keys = LLAMA4,
                          .experts = &stacked_moe, .shared_experts = 1},
    {"llama4_text",       BR_RMSNORM,      BR_SILU_MUL, &llama_attention,    &llama4_mlp, .keys = LLAMA4,
                          .experts = &stacked_moe, .shared_experts = 1},
    {"ministral",         LIKE_LLAMA, .keys = KV_OR(8) HEAD},
    {"ministral3",        LIKE_LLAMA, .keys = KV_OR(8) HEAD_OR(128)},
    {"mistral",           LIKE_LLAMA, .keys = KV_OR(8) HEAD},
    {"mistral3",          LIKE_LLAMA, .keys = KV_OR(8) HEAD},
    {"mixtral",           LIKE_LLAMA, .keys = KV_OR(8) HEAD EXPERTS, .experts = &mixtral_moe},
    {"mllama",            BR_RMSNORM,      BR_SILU_MUL, &mllama_attention,   &llama_mlp, .keys = KV_OR(8) "cross_attention_layers",
                          .tying = BR_NEVER_TIED},
    {"mllama_text_model", BR_RMSNORM,      BR_SILU_MUL, &mllama_attention,   &llama_mlp, .keys = KV_OR(8) "cross_attention_layers",
                          .tying = BR_NEVER_TIED},
    {"mpt",               BR_LAYERNORM,    BR_GELU,     &mpt_attention,      &mpt_mlp, .keys = TIED},
    {"nemotron",          BR_LAYERNORM,    BR_RELU,     &llama_attention,    &nemotron_mlp, .keys = GQA "intermediate_size=24576"},
    {"olmo",              BR_LAYERNORM,    BR_SILU_MUL, &llama_attention,    &llama_mlp, .keys = GQA},
    {"olmo2",             BR_NO_NEIGHBOUR, BR_SILU_MUL, &llama_attention,    &llama_mlp, .keys = GQA},
    {"olmoe",             LIKE_LLAMA, .keys = GQA EXPERTS},
    {"opt",               BR_LAYERNORM,    BR_RELU,     &gptj_attention,     &opt_mlp, .keys = TIED "ffn_dim=3072"},
    {"persimmon",         BR_LAYERNORM,    BR_RELU,     &neox_attention,     &neox_mlp, .keys = "intermediate_size=16384"},
    {"phi",               BR_LAYERNORM,    BR_GELU,     &phi_attention,      &phi_mlp, .keys = GQA "intermediate_size=8192"},
    {"phi3",              BR_RMSNORM,      BR_SILU_MUL, &phi3_attention,     &phi3_mlp, .keys = GQA},
    {"phimoe",            BR_LAYERNORM,    BR_SILU_MUL, &llama_attention,    &llama_mlp, .keys = KV_OR(8) HEAD EXPERTS,
                          .experts = &mixtral_moe},
    {"qwen2",             LIKE_LLAMA, .keys = KV_OR(32) HEAD},
    {"qwen2_5_vl",        LIKE_LLAMA, .keys = KV_OR(8)},
    {"qwen2_5_vl_text",   LIKE_LLAMA, .keys = KV_OR(8)},
    {"qwen2_moe",         LIKE_LLAMA, .keys = KV_OR(16) HEAD QWEN_EXPERTS "shared_expert_intermediate_size=5632"},
    {"qwen2_vl",          LIKE_LLAMA, .keys = KV_OR(8)},
    {"qwen2_vl_text",     LIKE_LLAMA, .keys = KV_OR(8)},
    {"qwen3",             LIKE_LLAMA, .keys = KV_OR(32) HEAD_OR(128)},
    {"qwen3_moe",         LIKE_LLAMA, .keys = KV_OR(4) HEAD QWEN_EXPERTS},
    {"qwen3_vl",          LIKE_LLAMA, .keys = KV_OR(32) HEAD_OR(128), .tying = BR_TIED_BY_OUTER_KEY},
    {"qwen3_vl_moe",      LIKE_LLAMA, .keys = KV_OR(16) HEAD QWEN_EXPERTS,
                          .experts = &stacked_moe, .tying = BR_TIED_BY_OUTER_KEY},
    {"qwen3_vl_moe_text", LIKE_LLAMA, .keys = KV_OR(16) HEAD QWEN_EXPERTS,
                          .experts = &stacked_moe, .tying = BR_TIED_BY_OUTER_KEY},
    {"qwen3_vl_text",     LIKE_LLAMA, .keys = KV_OR(32) HEAD_OR(128), .tying = BR_TIED_BY_OUTER_KEY},
    {"smollm3",           LIKE_LLAMA, .keys = TIED KV_OR(4) HEAD},
    {"stablelm",          BR_LAYERNORM,    BR_SILU_MUL, &llama_attention,    &llama_mlp, .keys = KV_OR(32)},
    {"starcoder2",        BR_LAYERNORM,    BR_GELU,     &llama_attention,    &starcoder_mlp, .keys = TIED KV_OR(2) HEAD "intermediate_size=12288"},
    {"xglm",              BR_LAYERNORM,    BR_GELU,     &gptj_attention,     &opt_mlp, .keys = TIED "ffn_dim=4096"},
};
/* clang-format on */

const br_model_type *br_find_model_type(const char *name)
{
    for (int i = 0; i < BR_COUNT(types); i++)
        if (strcmp(types[i].name, name) == 0)
            return &types[i];
    return NULL;
}

bitroof_status br_choose_model_type(const char *typed, const br_model_type **type, br_error *error)
{
    const int found = br_find_name(BR_NAMES(types), typed);
    if (found < 0)
        return br_invalid(
            error, "unknown model_type '%.60s'; did you mean %s? docs/models.md lists them all",
            typed, br_nearest_name(BR_NAMES(types), typed));
    *type = &types[found];
    return BITROOF_OK;
}

/* What follows the key in the type's list, or NULL. */
static const char *after_key(const br_model_type *type, const char *key)
{
    for (const char *word = type->keys; *word; word += strspn(word, " ")) {
        const size_t length = strcspn(word, " =");
        if (length == strlen(key) && strncmp(word, key, length) == 0)
            return word + length;
        word += strcspn(word, " ");
    }
    return NULL;
}

bool br_type_reads(const br_model_type *type, const char *key)
{
    return after_key(type, key);
}

int64_t br_type_default(const br_model_type *type, const char *key, int64_t usual)
{
    const char *rest = after_key(type, key);
    return rest && *rest == '=' ? strtoll(rest + 1, NULL, 10) : usual;
}
