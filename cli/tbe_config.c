/* Flags are written into the document of a file, or of the default workload, so that one reader
 * checks both. */
#include "cli/tbe_config.h"

#include "cli/command.h"
#include "embeddings/config_file.h"
#include "io/json.h"
#include "io/number.h"

#include <string.h>

const br_flag br_tbe_request_flags[] = {
    {"tbe-config", "FILE",
     .help = "FBGEMM's workload file, JSON or YAML. Flags override its fields."},
    {"tbe-num-tables", "T", .help = "The number of features. The default is 32."},
    {"tbe-num-embeddings", "E", .help = "The rows of each table. The default is 100000."},
    {"tbe-num-embeddings-list", "E,..", .help = "The rows for each feature. It sets T too."},
    {"tbe-embedding-specs", "SPECS", .help = "The physical tables, as '(E,D),(E,D)'."},
    {"tbe-feature-table-map", "N,..",
     .help =
         "The table that each feature reads, counting from 0. It sets T if no other flag does."},
    {"tbe-max-indices", "N",
     .help = "Only checked: with both lists, it must be the sum of the rows - 1."},
    {"tbe-batch-size", "B", .help = "The bags of each feature. The default is 512."},
    {"tbe-batch-sizes-list", "B,..", .help = "The bags for each feature."},
    {"tbe-batch-vbe-sigma", "SIGMA", .help = "Draw B for each feature and rank."},
    {"tbe-batch-vbe-dist", "NAME", .help = "normal (the default), or uniform from B to SIGMA."},
    {"tbe-batch-vbe-ranks", "R", .help = "The number of ranks, which drawing B needs."},
    {"tbe-pooling-size", "L", .help = "The lookups in each bag. The default is 20."},
    {"pooling-list", "L,..", .help = "The mean length for each feature. Fractions are kept."},
    {"tbe-pooling-vl-sigma", "SIGMA", .help = "Draw L for each bag."},
    {"tbe-pooling-vl-dist", "NAME", .help = "normal (the default), or uniform from L to SIGMA."},
    {"tbe-indices-hitters", "[P,..]", .help = "The probabilities of the hottest rows."},
    {"tbe-indices-zipf", "Q S",
     .help = "Any other row k weighs (k + Q)^-S. The default is 0.1 0.1."},
    {"tbe-indices-dtype", "BITS", .help = "32 or 64 (the default)."},
    {"tbe-offsets-dtype", "BITS", .help = "32 or 64 (the default)."},
    {0}};

const br_flag br_tbe_table_flags[] = {
    {"tbe-embedding-dim", "D", .help = "The columns of each table. The default is 128."},
    {"tbe-embedding-dim-list", "D,..", .help = "The columns for each feature."},
    {"tbe-mixed-dim", NULL, .help = "Draw each table's columns from D/2 to 3D/2."},
    {"tbe-weighted", NULL, .help = "Give each lookup an fp32 weight."},
    {0}};

typedef enum syntax { SWITCH, VALUE, LIST, FIRST_ITEM, OTHER_ITEMS, TUPLES } syntax;

/* The first path is the flag's own field. The others are lists that would override it, in which *
 * stands for each item that the file has. A flag for a list comes later, so it wins. */
static const struct binding {
    const char *flag;
    syntax syntax;
    enum { APPLIED, SKIPPED, REFUSED } beside_trace;
    const char *paths[3];
} bindings[] = {{"tbe-num-tables", VALUE, SKIPPED, {"T"}},
                {"tbe-num-embeddings", VALUE, APPLIED, {"E", "Es.*", "embedding_specs.*.0"}},
                {"tbe-embedding-dim", VALUE, APPLIED, {"D", "Ds.*", "embedding_specs.*.1"}},
                {"tbe-batch-size", VALUE, SKIPPED, {"batch_params.B", "batch_params.Bs.*"}},
                {"tbe-pooling-size", VALUE, SKIPPED, {"pooling_params.L", "pooling_params.Ls.*"}},
                {"tbe-num-embeddings-list", LIST, REFUSED, {"Es"}},
                {"tbe-embedding-dim-list", LIST, APPLIED, {"Ds"}},
                {"tbe-batch-sizes-list", LIST, REFUSED, {"batch_params.Bs"}},
                {"pooling-list", LIST, REFUSED, {"pooling_params.Ls"}},
                {"tbe-embedding-specs", TUPLES, REFUSED, {"embedding_specs"}},
                {"tbe-feature-table-map", LIST, REFUSED, {"feature_table_map"}},
                {"tbe-max-indices", VALUE, REFUSED, {"max_indices"}},
                {"tbe-mixed-dim", SWITCH, APPLIED, {"mixed_dim"}},
                {"tbe-weighted", SWITCH, APPLIED, {"weighted"}},
                {"tbe-batch-vbe-sigma", VALUE, REFUSED, {"batch_params.sigma_B"}},
                {"tbe-batch-vbe-dist", VALUE, REFUSED, {"batch_params.vbe_distribution"}},
                {"tbe-batch-vbe-ranks", VALUE, REFUSED, {"batch_params.vbe_num_ranks"}},
                {"tbe-pooling-vl-sigma", VALUE, REFUSED, {"pooling_params.sigma_L"}},
                {"tbe-pooling-vl-dist", VALUE, REFUSED, {"pooling_params.length_distribution"}},
                {"tbe-indices-hitters",
                 LIST,
                 REFUSED,
                 {"indices_params.heavy_hitters", "indices_params_list.*.heavy_hitters"}},
                {"tbe-indices-zipf",
                 FIRST_ITEM,
                 REFUSED,
                 {"indices_params.zipf_q", "indices_params_list.*.zipf_q"}},
                {"tbe-indices-zipf",
                 OTHER_ITEMS,
                 REFUSED,
                 {"indices_params.zipf_s", "indices_params_list.*.zipf_s"}},
                {"tbe-indices-dtype",
                 VALUE,
                 APPLIED,
                 {"indices_params.index_dtype", "indices_params_list.*.index_dtype"}},
                {"tbe-offsets-dtype",
                 VALUE,
                 APPLIED,
                 {"indices_params.offset_dtype", "indices_params_list.*.offset_dtype"}}};

/* What is not a number stays text, for the reader to take or to refuse. */
static json_t *value_json(const char *text, size_t length)
{
    char item[64];
    double number;
    const size_t spaces = strspn(text, " ");
    snprintf(item, sizeof item, "%.*s", (int)(length - spaces), text + spaces);
    return length < sizeof item && br_parse_number(item, &number) ? json_real(number)
                                                                  : json_string_nocheck(item);
}

/* Python's brackets may be around it. */
static json_t *list_json(const char *text)
{
    json_t *list = json_array();
    text += strspn(text, "[( ");
    for (bool has_more = !strchr("])", *text); has_more;) {
        const size_t length = strcspn(text, ",])");
        list = br_json_with_item(list, value_json(text, length));
        has_more = text[length] == ',';
        text += length + has_more;
    }
    return list;
}

static json_t *tuples_json(const char *text)
{
    if (!strchr(text, '('))
        return json_string_nocheck(text);
    json_t *tuples = json_array();
    for (; (text = strchr(text, '(')); text += strcspn(text, ")"))
        tuples = br_json_with_item(tuples, list_json(text));
    return tuples;
}

static json_t *flag_json(syntax kind, const char *text)
{
    const size_t first = text ? strcspn(text, ",") : 0;
    if (kind == SWITCH || !text)
        return json_boolean(text);
    switch (kind) {
    case LIST: return list_json(text);
    case TUPLES: return tuples_json(text);
    case FIRST_ITEM: return value_json(text, first);
    case OTHER_ITEMS: return value_json(text + first + 1, strlen(text + first + 1));
    default: return value_json(text, strlen(text));
    }
}

/* Does nothing where the path leads nowhere, which the reader then reports. YAML's aliases share
 * values, so each container on the way is replaced by a copy. False without memory. */
/* NOLINTNEXTLINE(misc-no-recursion): the path bounds it */
static bool set_path(json_t *container, const char *path, json_t *value)
{
    char step[32];
    snprintf(step, sizeof step, "%.*s", (int)strcspn(path, "."), path);
    const char *rest = strchr(path, '.');
    const bool is_key = !strchr("*01", *step);
    const size_t count = is_key ? json_is_object(container) : json_array_size(container);
    for (size_t i = 0; i < count; i++) {
        json_t *old = is_key ? json_object_get(container, step) : json_array_get(container, i);
        if ((rest && !old) || !(is_key || *step == '*' || (size_t)(*step - '0') == i))
            continue;
        json_t *changed = json_copy(rest ? old : value);
        if ((is_key ? json_object_set_new(container, step, changed)
                    : json_array_set_new(container, i, changed)) != 0 ||
            (rest && !set_path(changed, rest + 1, value)))
            return false;
    }
    return true;
}

/* NULL where no flag gives one. */
static const json_t *list_that_sets_T(const br_arguments *arguments, const json_t *root)
{
    if (br_value(arguments, "tbe-num-embeddings-list"))
        return json_object_get(root, "Es");
    return br_value(arguments, "tbe-feature-table-map") && !br_value(arguments, "tbe-num-tables")
               ? json_object_get(root, "feature_table_map")
               : NULL;
}

static bitroof_status lay_flags_over(const br_arguments *arguments, bool is_trace, json_t *root)
{
    bool complete = true;
    if (br_value(arguments, "tbe-num-embeddings") || br_value(arguments, "tbe-num-embeddings-list"))
        json_object_del(root, "max_indices");
    for (const struct binding *at = bindings; at < bindings + BR_COUNT(bindings); at++) {
        if (!br_spelling(arguments, at->flag) || (is_trace && at->beside_trace != APPLIED))
            continue;
        json_t *value = flag_json(at->syntax, br_value(arguments, at->flag));
        for (int i = 0; i < BR_COUNT(at->paths) && at->paths[i]; i++)
            complete = complete && value && set_path(root, at->paths[i], value);
        json_decref(value);
    }
    const json_int_t features = (json_int_t)json_array_size(list_that_sets_T(arguments, root));
    if (features)
        complete = complete && json_object_set_new(root, "T", json_integer(features)) == 0;
    return complete ? BITROOF_OK : br_no_memory(arguments->error);
}

static void warn_of_key(const char *path)
{
    br_caveat("the config's unknown key %s is ignored", path);
}

/* The reader's message starts with a field, which came from a flag or else from the file. */
static bitroof_status blame_source(const br_arguments *arguments, bitroof_status status)
{
    const char *message = arguments->error->message, *file = br_value(arguments, "tbe-config");
    const size_t length = strcspn(message, "[:");
    for (const struct binding *at = bindings; at < bindings + BR_COUNT(bindings); at++)
        if (br_value(arguments, at->flag) && strlen(at->paths[0]) == length &&
            strncmp(message, at->paths[0], length) == 0)
            return br_blame_argument(arguments, at->flag, status);
    if (file)
        br_error_prefix(arguments->error, "%s", file);
    return status;
}

static int64_t mean_of(const br_integers *list)
{
    int64_t sum = 0;
    for (int64_t i = 0; i < list->count; i++)
        sum += list->items[i];
    return sum / br_max(list->count, 1);
}

static int64_t real_mean_of(const br_reals *list)
{
    double sum = 0;
    for (int64_t i = 0; i < list->count; i++)
        sum += list->items[i];
    return (int64_t)(sum / (double)br_max(list->count, 1));
}

static void complete_from_flags(const br_arguments *arguments, br_tbe_config *config)
{
    if (br_value(arguments, "tbe-num-embeddings-list"))
        config->E = mean_of(&config->Es);
    if (br_value(arguments, "tbe-embedding-dim-list"))
        config->D = mean_of(&config->Ds);
    if (br_value(arguments, "tbe-batch-sizes-list"))
        config->batch_params.B = mean_of(&config->batch_params.Bs);
    if (br_value(arguments, "pooling-list"))
        config->pooling_params.L = br_max(real_mean_of(&config->pooling_params.Ls), 1);
    config->pooling_params.varies_around_Ls =
        br_value(arguments, "pooling-list") || br_value(arguments, "tbe-pooling-vl-sigma");
}

/* As in FBGEMM, a field may do nothing without another, or beside a list. That is refused where a
 * flag asks for a spread that the workload would not have. */
static bitroof_status check_idle_fields(const br_arguments *arguments, const br_tbe_config *config)
{
    const br_tbe_batch_params *batch = &config->batch_params;
    const br_tbe_pooling_params *pooling = &config->pooling_params;
    const char *sizes = batch->Bs.count                  ? "beside a list of batch sizes"
                        : batch->sigma_B == BR_TBE_UNSET ? "without --tbe-batch-vbe-sigma"
                                                         : NULL;
    const char *lengths = pooling->Ls.count && pooling->length_distribution == BR_TBE_UNIFORM
                              ? "beside a list of lengths"
                          : pooling->sigma_L == BR_TBE_UNSET ? "without --tbe-pooling-vl-sigma"
                                                             : NULL;
    const char *check =
        config->Es.count && config->Ds.count ? NULL : "without lists of both rows and columns";
    const struct {
        const char *flag, *reason;
        bool asks_for_spread;
    } flags[] = {{"tbe-max-indices", check, false},
                 {"tbe-batch-vbe-sigma", sizes, false},
                 {"tbe-batch-vbe-dist", sizes, batch->vbe_distribution == BR_TBE_UNIFORM},
                 {"tbe-batch-vbe-ranks", sizes, !batch->Bs.count && batch->vbe_num_ranks > 1},
                 {"tbe-pooling-vl-dist", lengths, pooling->length_distribution == BR_TBE_UNIFORM}};
    for (int i = 0; i < BR_COUNT(flags); i++) {
        if (!br_value(arguments, flags[i].flag) || !flags[i].reason)
            continue;
        if (flags[i].asks_for_spread)
            return br_invalid(arguments->error, "--%s cannot apply %s", flags[i].flag,
                              flags[i].reason);
        br_caveat("--%s has no effect %s", flags[i].flag, flags[i].reason);
    }
    if (pooling->Ls.count && pooling->sigma_L > 0 && !pooling->varies_around_Ls)
        br_caveat("the config's Ls overrides its sigma_L, as in FBGEMM");
    else if (lengths && pooling->length_distribution == BR_TBE_UNIFORM)
        br_caveat("the config's length_distribution has no effect %s", lengths);
    if (sizes && batch->vbe_distribution == BR_TBE_UNIFORM)
        br_caveat("the config's vbe_distribution has no effect %s", sizes);
    return BITROOF_OK;
}

/* Takes over the document. */
static bitroof_status read_with_flags(const br_arguments *arguments, json_t *root, bool is_trace,
                                      br_tbe_config *config)
{
    br_error *error = arguments->error;
    bitroof_status status = root ? lay_flags_over(arguments, is_trace, root) : br_no_memory(error);
    if (status == BITROOF_OK)
        status = br_parse_tbe_config(root, warn_of_key, config, error);
    json_decref(root);
    if (status != BITROOF_OK)
        return blame_source(arguments, status);
    complete_from_flags(arguments, config);
    return check_idle_fields(arguments, config);
}

bitroof_status br_select_tbe_config(const br_arguments *arguments, br_tbe_config *config)
{
    const char *file = br_value(arguments, "tbe-config");
    *config = br_default_tbe_config();
    json_t *root = file ? NULL : br_tbe_config_json(config);
    const bitroof_status status =
        file ? br_read_tbe_document(file, &root, arguments->error) : BITROOF_OK;
    if (status == BITROOF_OK)
        return read_with_flags(arguments, root, false, config);
    br_error_prefix(arguments->error, "%s", file);
    return status;
}

bitroof_status br_refuse_flags_beside_trace(const br_arguments *arguments)
{
    static const br_flag files[] = {{.name = "tbe-config"}, {.name = "dump-config"}, {0}};
    BR_TRY(br_refuse_flags(arguments, files,
                           "does not go with a trace; `bitroof trace fit` makes a config of one"));
    for (const struct binding *at = bindings; at < bindings + BR_COUNT(bindings); at++)
        if (at->beside_trace == REFUSED)
            BR_TRY(br_refuse_flags(arguments, (const br_flag[]){{.name = at->flag}, {0}},
                                   "does not go with a trace, which has its own requests"));
    if (br_value(arguments, "tbe-pooling-size"))
        br_caveat("--%s has no effect: a trace has its own lengths",
                  br_spelling(arguments, "tbe-pooling-size"));
    return BITROOF_OK;
}

bitroof_status br_complete_trace_config(const br_arguments *arguments, br_tbe_config *config)
{
    json_t *root = br_tbe_config_json(config);
    br_free_tbe_config(config);
    return read_with_flags(arguments, root, true, config);
}
