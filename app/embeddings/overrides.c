/* Flags are written into the config's document, so that one reader checks files and flags. */
#include "embeddings/overrides.h"

#include "embeddings/config_file.h"
#include "io/number.h"

/* What is not a number stays text, for the reader to take or to refuse. */
static json_t *item_json(const char *text, size_t length)
{
    g_autofree char *item = g_strchug(g_strndup(text, length));
    double number;
    return br_parse_number(item, &number) ? json_real(number) : json_string_nocheck(item);
}

static json_t *scalar(const char *text)
{
    return item_json(text, strlen(text));
}

static json_t *first(const char *pair)
{
    return item_json(pair, strcspn(pair, ","));
}

static json_t *second(const char *pair)
{
    return scalar(strchr(pair, ',') + 1);
}

/* Python's brackets may be around it. */
static json_t *list(const char *text)
{
    json_t *items = json_array();
    text += strspn(text, "[( ");
    for (bool has_more = !strchr("])", *text); has_more;) {
        const size_t length = strcspn(text, ",])");
        json_array_append_new(items, item_json(text, length));
        has_more = text[length] == ',';
        text += length + has_more;
    }
    return items;
}

static json_t *tuples(const char *text)
{
    if (!strchr(text, '('))
        return json_string_nocheck(text);
    json_t *items = json_array();
    for (; (text = strchr(text, '(')); text += strcspn(text, ")"))
        json_array_append_new(items, list(text));
    return items;
}

#define FROM(member) offsetof(br_tbe_options, member)
#define IN_EACH_FEATURE(field) "indices_params." field, "indices_params_list.*." field

/* The first path is the flag's own field. The others are lists that would override it, in which *
 * stands for each item that the file has. A flag for a list comes later, so it wins. */
static const struct binding {
    const char *flag;
    size_t offset;
    json_t *(*syntax)(const char *text);
    enum { APPLIED, SKIPPED, REFUSED } beside_trace;
    const char *paths[3];
} bindings[] = {
    {"--tbe-num-tables", FROM(T), scalar, SKIPPED, {"T"}},
    {"--tbe-num-embeddings", FROM(E), scalar, APPLIED, {"E", "Es.*", "embedding_specs.*.0"}},
    {"--tbe-embedding-dim", FROM(D), scalar, APPLIED, {"D", "Ds.*", "embedding_specs.*.1"}},
    {"--tbe-batch-size", FROM(B), scalar, SKIPPED, {"batch_params.B", "batch_params.Bs.*"}},
    {"--tbe-pooling-size", FROM(L), scalar, SKIPPED, {"pooling_params.L", "pooling_params.Ls.*"}},
    {"--tbe-num-embeddings-list", FROM(Es), list, REFUSED, {"Es"}},
    {"--tbe-embedding-dim-list", FROM(Ds), list, APPLIED, {"Ds"}},
    {"--tbe-batch-sizes-list", FROM(Bs), list, REFUSED, {"batch_params.Bs"}},
    {"--pooling-list", FROM(Ls), list, REFUSED, {"pooling_params.Ls"}},
    {"--tbe-embedding-specs", FROM(embedding_specs), tuples, REFUSED, {"embedding_specs"}},
    {"--tbe-feature-table-map", FROM(feature_table_map), list, REFUSED, {"feature_table_map"}},
    {"--tbe-max-indices", FROM(max_indices), scalar, REFUSED, {"max_indices"}},
    {"--tbe-batch-vbe-sigma", FROM(sigma_B), scalar, REFUSED, {"batch_params.sigma_B"}},
    {"--tbe-batch-vbe-dist", FROM(B_dist), scalar, REFUSED, {"batch_params.vbe_distribution"}},
    {"--tbe-batch-vbe-ranks", FROM(ranks), scalar, REFUSED, {"batch_params.vbe_num_ranks"}},
    {"--tbe-pooling-vl-sigma", FROM(sigma_L), scalar, REFUSED, {"pooling_params.sigma_L"}},
    {"--tbe-pooling-vl-dist",
     FROM(L_dist),
     scalar,
     REFUSED,
     {"pooling_params.length_distribution"}},
    {"--tbe-indices-hitters", FROM(hitters), list, REFUSED, {IN_EACH_FEATURE("heavy_hitters")}},
    {"--tbe-indices-zipf", FROM(zipf), first, REFUSED, {IN_EACH_FEATURE("zipf_q")}},
    {"--tbe-indices-zipf", FROM(zipf), second, REFUSED, {IN_EACH_FEATURE("zipf_s")}},
    {"--tbe-indices-dtype", FROM(index_dtype), scalar, APPLIED, {IN_EACH_FEATURE("index_dtype")}},
    {"--tbe-offsets-dtype", FROM(offset_dtype), scalar, APPLIED, {IN_EACH_FEATURE("offset_dtype")}},
    {0}};

static const char *text_of(const br_tbe_options *options, const struct binding *binding)
{
    return *(const char *const *)((const char *)options + binding->offset);
}

/* Does nothing where the path leads nowhere, which the reader then reports. YAML's aliases share
 * values, so each container on the way is replaced by a copy. */
/* NOLINTNEXTLINE(misc-no-recursion): the path bounds it */
static void set_path(json_t *container, const char *path, json_t *value)
{
    g_autofree char *step = g_strndup(path, strcspn(path, "."));
    const char *rest = strchr(path, '.');
    const bool is_key = !strchr("*01", *step);
    const size_t count = is_key ? json_is_object(container) : json_array_size(container);
    for (size_t i = 0; i < count; i++) {
        json_t *old = is_key ? json_object_get(container, step) : json_array_get(container, i);
        if ((rest && !old) || !(is_key || *step == '*' || (size_t)(*step - '0') == i))
            continue;
        json_t *changed = json_copy(rest ? old : value);
        if (rest)
            set_path(changed, rest + 1, value);
        if (is_key)
            json_object_set_new(container, step, changed);
        else
            json_array_set_new(container, i, changed);
    }
}

static void lay_flags_over(const br_tbe_options *options, json_t *root)
{
    if (options->E || options->Es)
        json_object_del(root, "max_indices");
    if (options->mixed_dim != BR_UNKNOWN)
        json_object_set_new(root, "mixed_dim", json_boolean(options->mixed_dim == BR_YES));
    if (options->weighted != BR_UNKNOWN)
        json_object_set_new(root, "weighted", json_boolean(options->weighted == BR_YES));
    for (const struct binding *at = bindings; at->flag; at++) {
        if (!text_of(options, at) || (br_names_trace(options) && at->beside_trace != APPLIED))
            continue;
        json_auto_t *value = at->syntax(text_of(options, at));
        for (int i = 0; i < BR_COUNT(at->paths) && at->paths[i]; i++)
            set_path(root, at->paths[i], value);
    }
    if (!options->Es && (!options->feature_table_map || options->T))
        return;
    const size_t T =
        json_array_size(json_object_get(root, options->Es ? "Es" : "feature_table_map"));
    if (T)
        json_object_set_new(root, "T", json_integer((json_int_t)T));
}

/* The reader's message starts with a field, which came from a flag or else from the file. */
static bitroof_status blame_source(const br_tbe_options *options, bitroof_status status,
                                   br_error *error)
{
    g_autofree char *field = g_strndup(error->message, strcspn(error->message, "[:"));
    for (const struct binding *at = bindings; at->flag; at++)
        if (text_of(options, at) && strcmp(field, at->paths[0]) == 0)
            return br_blame(error, at->flag, status);
    return options->config_path ? br_blame(error, options->config_path, status) : status;
}

/* A flag for a list also sets the single value, to the list's mean. */
static void take_means(const br_tbe_options *options, br_tbe_config *config)
{
    br_tbe_pooling_params *pooling = &config->pooling_params;
    double lengths = 0;
    for (int64_t i = 0; i < pooling->Ls.count; i++)
        lengths += pooling->Ls.items[i];
    if (options->Es)
        config->E = br_mean_of(&config->Es);
    if (options->Ds)
        config->D = br_mean_of(&config->Ds);
    if (options->Bs)
        config->batch_params.B = br_mean_of(&config->batch_params.Bs);
    if (options->Ls)
        pooling->L = br_max((int64_t)(lengths / (double)config->T), 1);
    pooling->varies_around_Ls = options->Ls || options->sigma_L;
}

/* As in FBGEMM, a field may do nothing without another, or beside a list. That is refused where a
 * flag asks for a spread that the workload would not have. */
static bitroof_status check_idle_fields(const br_tbe_options *options, const br_tbe_config *config,
                                        br_error *error)
{
    const br_tbe_batch_params *batch = &config->batch_params;
    const br_tbe_pooling_params *pooling = &config->pooling_params;
    const bool uniform_B = batch->vbe_distribution == BR_TBE_UNIFORM,
               uniform_L = pooling->length_distribution == BR_TBE_UNIFORM;
    const char *sizes = batch->Bs.count                  ? "beside a list of batch sizes"
                        : batch->sigma_B == BR_TBE_UNSET ? "without --tbe-batch-vbe-sigma"
                                                         : NULL;
    const char *lengths = pooling->Ls.count && uniform_L     ? "beside a list of lengths"
                          : pooling->sigma_L == BR_TBE_UNSET ? "without --tbe-pooling-vl-sigma"
                                                             : NULL;
    const char *check =
        config->Es.count && config->Ds.count ? NULL : "without lists of both rows and columns";
    const struct {
        const char *flag, *text, *reason;
        bool asks_for_spread;
    } flags[] = {{"--tbe-max-indices", options->max_indices, check, false},
                 {"--tbe-batch-vbe-sigma", options->sigma_B, sizes, false},
                 {"--tbe-batch-vbe-dist", options->B_dist, sizes, uniform_B},
                 {"--tbe-batch-vbe-ranks", options->ranks, sizes,
                  !batch->Bs.count && batch->vbe_num_ranks > 1},
                 {"--tbe-pooling-vl-dist", options->L_dist, lengths, uniform_L}};
    for (int i = 0; i < BR_COUNT(flags); i++) {
        if (!flags[i].text || !flags[i].reason)
            continue;
        if (flags[i].asks_for_spread)
            return br_invalid(error, "%s cannot apply %s", flags[i].flag, flags[i].reason);
        br_caveat("%s has no effect %s", flags[i].flag, flags[i].reason);
    }
    if (pooling->Ls.count && pooling->sigma_L > 0 && !pooling->varies_around_Ls)
        br_caveat("the config's Ls overrides its sigma_L, as in FBGEMM");
    else if (lengths && uniform_L)
        br_caveat("the config's length_distribution has no effect %s", lengths);
    if (sizes && uniform_B)
        br_caveat("the config's vbe_distribution has no effect %s", sizes);
    return BITROOF_OK;
}

static bitroof_status read_with_flags(const br_tbe_options *options, json_t *root,
                                      br_tbe_config *config, br_error *error)
{
    lay_flags_over(options, root);
    const bitroof_status status = br_parse_tbe_config(root, config, error);
    if (status != BITROOF_OK)
        return blame_source(options, status, error);
    take_means(options, config);
    return check_idle_fields(options, config, error);
}

bitroof_status br_override_tbe_config(const br_tbe_options *options, br_tbe_config *config,
                                      br_error *error)
{
    json_auto_t *root = br_tbe_config_json(config);
    br_free_tbe_config(config);
    return read_with_flags(options, root, config, error);
}

bitroof_status br_select_tbe_config(const br_tbe_options *options, br_tbe_config *config,
                                    br_error *error)
{
    *config = br_default_tbe_config;
    if (!options->config_path)
        return br_override_tbe_config(options, config, error);
    json_auto_t *root = NULL;
    BR_TRY(br_read_tbe_document(options->config_path, &root, error));
    return read_with_flags(options, root, config, error);
}

bitroof_status br_check_flags_beside_trace(const br_tbe_options *options, br_error *error)
{
    if (options->config_path || options->dump_path)
        return br_invalid(error,
                          "%s does not go with a trace; `bitroof trace fit` makes a config of one",
                          options->config_path ? "--tbe-config" : "--dump-config");
    for (const struct binding *at = bindings; at->flag; at++)
        if (at->beside_trace == REFUSED && text_of(options, at))
            return br_invalid(error, "%s does not go with a trace, which has its own requests",
                              at->flag);
    if (options->L)
        br_caveat("--%s has no effect: a trace has its own lengths", options->typed.L);
    return BITROOF_OK;
}
