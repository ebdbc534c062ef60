#include "catalog/model.h"

#include <inttypes.h>
#include <stdio.h>

/* From each model's published configuration. */
/* clang-format off */
const br_model br_model_presets[BR_MODEL_PRESET_COUNT] = {
    /*                 layers hidden heads kv  head mlp    vocabulary */
    {"llama-3.2-1b",   16,    2048,  32,  8,   64,  8192,  128256, "llama", .tied = true},
    {"llama-3.1-8b",   32,    4096,  32,  8,   128, 14336, 128256, "llama", .tied = false},
    {"llama-3.1-70b",  80,    8192,  64,  8,   128, 28672, 128256, "llama", .tied = false},
    {"llama-3.1-405b", 126,   16384, 128, 8,   128, 53248, 128256, "llama", .tied = false},
    {"mistral-7b",     32,    4096,  32,  8,   128, 14336, 32000,  "mistral", .tied = false},
    {"qwen3-0.6b",     28,    1024,  16,  8,   128, 3072,  151936, "qwen3", .tied = true},
    {"qwen3-32b",      64,    5120,  64,  8,   128, 25600, 151936, "qwen3", .tied = false},
    {"qwen3-vl-32b",   64,    5120,  64,  8,   128, 25600, 151936, "qwen3_vl", .multimodal = true},
    {"gpt2-large",     36,    1280,  20,  20,  64,  5120,  50257,  "gpt2", .tied = true},
    {"mixtral-8x7b",   32,    4096,  32,  8,   128, 14336, 32000,  "mixtral",
     {.layers = 32, .count = 8, .per_token = 2, .width = 14336}, .tied = false},
    {"deepseek-v3",    61,    7168,  128, 128, 0,   18432, 129280, "deepseek_v3",
     {.layers = 58, .count = 256, .per_token = 8, .width = 2048, .shared_width = 2048},
     {.q_rank = 1536, .kv_rank = 512, .nope_dim = 128, .rope_dim = 64, .v_dim = 128}, .tied = false},
};
/* clang-format on */

static bitroof_status check_divides(int64_t ranks, const char *key, int64_t size, br_error *error)
{
    if (size % ranks == 0)
        return BITROOF_OK;
    return br_invalid(error, "%" PRId64 " does not divide %s, which is %" PRId64, ranks, key, size);
}

static bitroof_status check_sizes(const br_model *model, int64_t ranks, br_error *error)
{
    BR_TRY(check_divides(ranks, "num_attention_heads", model->heads, error));
    if (!model->latent.kv_rank && model->kv_heads % ranks && ranks % model->kv_heads)
        return br_invalid(error,
                          "%" PRId64 " neither divides num_key_value_heads, which is %" PRId64
                          ", nor is a multiple of it",
                          ranks, model->kv_heads);
    if (model->experts.layers < model->layers)
        BR_TRY(check_divides(ranks, "intermediate_size", model->mlp_width, error));
    BR_TRY(check_divides(ranks, "the experts' intermediate_size", model->experts.width, error));
    return check_divides(ranks, "the shared expert's intermediate_size",
                         model->experts.shared_width, error);
}

static bool can_split(const br_model *model, int64_t ranks)
{
    br_error ignored;
    return check_sizes(model, ranks, &ignored) == BITROOF_OK;
}

bitroof_status br_check_ranks(const br_model *model, int64_t ranks, br_error *error)
{
    br_error cause;
    if (check_sizes(model, ranks, &cause) == BITROOF_OK)
        return BITROOF_OK;
    int64_t fewer = br_min(ranks, model->heads), more = ranks;
    while (fewer > 1 && !can_split(model, fewer))
        fewer--;
    while (more <= model->heads && !can_split(model, more))
        more++;
    if (more > model->heads)
        return br_invalid(error, "%.200s; the most that works is %" PRId64, cause.message, fewer);
    return br_invalid(error, "%.200s; the nearest that work are %" PRId64 " and %" PRId64,
                      cause.message, fewer, more);
}

double br_embedding_bytes(const br_model *model, int64_t ranks)
{
    return model->tied ? 0 : (double)(2 * model->hidden * br_ceil_div(model->vocabulary, ranks));
}

/* Collects layers and keeps the first failure, so that the lists below read as tables. */
typedef struct builder {
    const br_model *model;
    const br_model_family *family;
    br_deployment deployment;
    br_layer next; /* its M and counts apply to the layers added next */
    const char *prefix;
    int decisions; /* numbered so far */
    br_layers *layers;
    br_error *error;
    bitroof_status status;
} builder;

enum { ALONE = 0 };

typedef struct projection {
    const char *name, *module;
    int64_t n;
    bool splits_n;
    int decision;
} projection;

static void begin_group(builder *b, const char *prefix, int64_t count)
{
    b->prefix = prefix;
    b->next.shape.m = b->next.tokens;
    b->next.count = b->next.active = count;
    b->next.experts = 0;
}

/* An engine runs such layers as one matrix or in one kernel, so they have one format. */
static int new_decision(builder *b)
{
    return ++b->decisions;
}

/* One layer, made of `count` projections side by side. */
static void add_joined(builder *b, const char *name, const projection *parts, int count)
{
    if (b->status != BITROOF_OK || b->next.count == 0)
        return;
    br_layer layer = b->next;
    snprintf(layer.name, sizeof layer.name, "%s%s", b->prefix, name);
    layer.splits_n = parts[0].splits_n && b->deployment.ranks > 1;
    layer.decision = parts[0].decision;
    for (int i = 0; i < count; i++) {
        layer.parts[i] = (struct br_layer_part){parts[i].module, parts[i].n};
        layer.shape.n += parts[i].n;
    }
    b->status = br_add_layer(b->layers, &layer, b->error);
    b->next.shares_input++;
}

static void add(builder *b, projection only)
{
    add_joined(b, only.name, &only, 1);
}

static void add_wide(builder *b, projection only)
{
    b->next.stays_wide = true;
    add(b, only);
    b->next.stays_wide = false;
}

static void add_fusable(builder *b, const char *fused_name, const projection *parts, int count)
{
    if (b->deployment.fuses)
        add_joined(b, fused_name, parts, count);
    else
        for (int i = 0; i < count; i++)
            add(b, parts[i]);
}

/* The layers added next all read this. */
static void begin_input(builder *b, br_neighbour producer, int64_t k)
{
    b->next.producer = producer;
    b->next.shape.k = k;
    b->next.shares_input = 0;
}

static void add_attention(builder *b)
{
    const br_model *model = b->model;
    const br_attention_modules *modules = b->family->attention;
    const int64_t q_width = model->heads / b->deployment.ranks * model->head_dim;
    const int64_t kv_width = br_ceil_div(model->kv_heads, b->deployment.ranks) * model->head_dim;
    const int together = new_decision(b);
    const projection qkv[] = {{"q_proj", modules->q, q_width, true, together},
                              {"k_proj", modules->k, kv_width, true, together},
                              {"v_proj", modules->v, kv_width, true, together}};
    begin_input(b, b->family->norm, model->hidden);
    add_fusable(b, "qkv_proj", qkv, BR_COUNT(qkv));
    begin_input(b, BR_NO_NEIGHBOUR, q_width);
    add(b, (projection){modules->output_name, modules->output, model->hidden, false, ALONE});
}

static void add_latent_attention(builder *b)
{
    const br_model *model = b->model;
    const br_latent_attention *latent = &model->latent;
    const int64_t heads = model->heads / b->deployment.ranks;
    const int64_t q_width = heads * (latent->nope_dim + latent->rope_dim);
    const int together = latent->q_rank ? new_decision(b) : ALONE;
    const projection down[] = {{"q_a_proj", "self_attn.q_a_proj", latent->q_rank, false, together},
                               {"kv_a_proj_with_mqa", "self_attn.kv_a_proj_with_mqa",
                                latent->kv_rank + latent->rope_dim, false, together}};
    begin_input(b, b->family->norm, model->hidden);
    if (!latent->q_rank) {
        add(b, (projection){"q_proj", "self_attn.q_proj", q_width, true, ALONE});
    } else {
        add_joined(b, b->deployment.fuses ? "qkv_a_proj" : down[0].name, down,
                   b->deployment.fuses ? 2 : 1);
        begin_input(b, BR_RMSNORM, latent->q_rank);
        add(b, (projection){"q_b_proj", "self_attn.q_b_proj", q_width, true, ALONE});
    }
    if (!latent->q_rank || !b->deployment.fuses) {
        begin_input(b, b->family->norm, model->hidden);
        b->next.shares_input = latent->q_rank ? 2 : 1;
        add(b, down[1]);
    }
    begin_input(b, BR_RMSNORM, latent->kv_rank);
    add(b, (projection){"kv_b_proj", "self_attn.kv_b_proj",
                        heads * (latent->nope_dim + latent->v_dim), true, ALONE});
    begin_input(b, BR_NO_NEIGHBOUR, heads * latent->v_dim);
    add(b, (projection){"o_proj", "self_attn.o_proj", model->hidden, false, ALONE});
}

static void add_mlp(builder *b, const br_mlp_modules *modules, br_neighbour producer, int64_t width)
{
    const br_mlp_modules *names = b->family->mlp;
    const int64_t shard = width / b->deployment.ranks;
    const bool routed = b->next.experts;
    const int together = routed || br_is_gated(b->family) ? new_decision(b) : ALONE;
    const projection gate_up[] = {{"gate_proj", modules->gate, shard, true, together},
                                  {names->up_name, modules->up, shard, true, together}};
    begin_input(b, producer, b->model->hidden);
    if (br_is_gated(b->family))
        add_fusable(b, "gate_up_proj", gate_up, BR_COUNT(gate_up));
    else
        add(b, gate_up[1]);
    begin_input(b, b->family->activation, shard);
    add(b, (projection){names->down_name, modules->down, b->model->hidden, false,
                        routed ? together : ALONE});
}

/* Tokens are taken to spread evenly, over as many experts as they can reach. The norm is charged to
 * the router, which usually stays in bf16, so the experts cast their input themselves. */
static void add_experts(builder *b)
{
    const br_experts *experts = &b->model->experts;
    const br_expert_modules *modules = b->family->experts;
    begin_group(b, "", experts->layers);
    begin_input(b, b->family->norm, b->model->hidden);
    add_wide(b, (projection){"router", modules->router, experts->count, false, ALONE});

    const int64_t routed = b->next.tokens * experts->per_token;
    begin_group(b, "expert.", experts->layers * experts->count);
    b->next.experts = br_min(routed, experts->count);
    b->next.active = experts->layers * b->next.experts;
    b->next.shape.m = br_ceil_div(routed, experts->count);
    add_mlp(b, modules->routed, BR_NO_NEIGHBOUR, experts->width);

    begin_group(b, "shared.", experts->shared_width ? experts->layers : 0);
    add_mlp(b, modules->shared, BR_NO_NEIGHBOUR, experts->shared_width);
    begin_group(b, "shared.", experts->gates_shared ? experts->layers : 0);
    begin_input(b, BR_NO_NEIGHBOUR, b->model->hidden);
    add_wide(b, (projection){"router", "shared_expert_gate", 1, false, ALONE});
}

bitroof_status br_add_model_layers(const br_model *model, br_deployment deployment, int64_t tokens,
                                   br_layers *layers, br_error *error)
{
    builder b = {.model = model,
                 .family = br_find_model_type(model->model_type)->family,
                 .deployment = deployment,
                 .next.tokens = tokens,
                 .layers = layers,
                 .error = error};
    begin_group(&b, "", model->layers);
    if (model->latent.kv_rank)
        add_latent_attention(&b);
    else
        add_attention(&b);
    begin_group(&b, model->experts.layers ? "dense." : "", model->layers - model->experts.layers);
    add_mlp(&b, b.family->mlp, b.family->norm, model->mlp_width);
    if (model->experts.layers)
        add_experts(&b);
    /* Serving pads the vocabulary so that the ranks divide it. */
    begin_group(&b, "", 1);
    begin_input(&b, b.family->norm ? b.family->norm : BR_RMSNORM, model->hidden);
    add_wide(&b, (projection){"lm_head", b.family->head,
                              br_ceil_div(model->vocabulary, deployment.ranks), true, ALONE});
    return b.status;
}
