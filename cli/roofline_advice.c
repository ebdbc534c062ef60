/* Puts the advice on a model into words. They go into its summary, so that the terminal and the
 * page say the same. */
#include "cli/roofline.h"
#include "core/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MOST_NAMES = 8, MOST_SPEEDUPS = 5 };

typedef struct words {
    char text[2048];
} words;

#define ADD(to, separator, ...) br_append_text((to)->text, sizeof(to)->text, separator, __VA_ARGS__)

static const char *separator_before(int64_t index, int64_t count)
{
    return index + 1 == count ? " and " : ", ";
}

typedef struct name_list {
    int64_t count;
    bool has_unnamed;
    const char *names[MOST_NAMES];
} name_list;

static void add_name(name_list *list, const br_layer *layer)
{
    if (list->count < MOST_NAMES)
        list->names[list->count] = layer->name;
    list->has_unnamed |= !layer->name[0];
    list->count++;
}

static bool can_be_spelled(const name_list *list)
{
    return list->count <= MOST_NAMES && !list->has_unnamed;
}

/* "a, b and c", or "12 layers". */
static words spell(const name_list *list)
{
    words spelled = {""};
    if (!can_be_spelled(list))
        ADD(&spelled, "", "%" PRId64 " layer%s", list->count, list->count == 1 ? "" : "s");
    else
        for (int64_t i = 0; i < list->count; i++)
            ADD(&spelled, separator_before(i, list->count), "%s", list->names[i]);
    return spelled;
}

static void suggest_ranks(words *text, const br_comparison *comparison, int64_t tokens)
{
    const br_chosen_model *chosen = &comparison->request->model;
    const int64_t ranks = chosen->config.model.layers
                              ? br_find_working_ranks(comparison->assessor, &chosen->config.model,
                                                      chosen->deployment, tokens)
                              : 0;
    if (ranks)
        ADD(text, "; ", "--tp %" PRId64 " works", ranks);
}

bool br_put_obstacle(br_table *summary, const br_comparison *comparison, const br_layer *layers,
                     int64_t count)
{
    const br_advised_layer *advised = br_advice_on(comparison, layers);
    name_list blocked = {0};
    br_reason rule = {"every layer is a head or a router"};
    double blocked_bytes = 0, converted_bytes = 0;
    for (int64_t i = 0; i < count; i++) {
        if (advised[i].converted[BR_CONVERT_ALL])
            converted_bytes += advised[i].bf16.weight_bytes;
        if (advised[i].converted[BR_CONVERT_ALL] || layers[i].stays_wide)
            continue;
        add_name(&blocked, &layers[i]);
        blocked_bytes += advised[i].bf16.weight_bytes;
    }
    int64_t heaviest = -1;
    for (int64_t i = 0; i < count; i++)
        if (!advised[i].runs && !layers[i].stays_wide &&
            (heaviest < 0 || advised[i].bf16.weight_bytes > advised[heaviest].bf16.weight_bytes))
            heaviest = i;
    if (heaviest >= 0)
        br_can_run(comparison->assessor, &layers[heaviest], &rule);
    words reason = {""};
    if (converted_bytes == 0)
        ADD(&reason, "", "%s cannot run: %s", comparison->assessor->recipe->name, rule.text);
    else if (blocked.count)
        ADD(&reason, "", "%s cannot run in %s, with %.0f%% of the weights: %s",
            comparison->assessor->recipe->name, spell(&blocked).text,
            100 * blocked_bytes / (blocked_bytes + converted_bytes), rule.text);
    if (blocked.count && comparison->assessor->device_suits)
        suggest_ranks(&reason, comparison, layers->tokens);
    br_put_text(summary, "reason", reason.text[0] ? reason.text : NULL);
    return converted_bytes > blocked_bytes;
}

/* One decision serves every M, so a loss at one can outweigh a gain at another. */
static void say_to_keep_bf16(words *text, br_rows totals, const char *recipe)
{
    ADD(text, " ", "Keep every layer in bf16: %snone is expected to gain from %s.",
        totals.count > 1 ? "over these values of M together, " : "", recipe);
    double best = 1, tokens = 0;
    for (int64_t row = totals.first; row < totals.first + totals.count; row++) {
        const double speedup = br_get_real(totals.table, row, "expected_speedup");
        if (speedup > best) {
            best = speedup;
            tokens = br_get_real(totals.table, row, "tokens");
        }
    }
    if (best > 1)
        ADD(text, " ", "At M = %.0f alone the advice differs, so give --M the values that you run.",
            tokens);
}

/* False where no layer is to be converted. */
static bool say_what_to_convert(words *text, br_rows totals, const br_comparison *comparison)
{
    const br_roofline_request *request = comparison->request;
    const char *recipe = comparison->assessor->recipe->name;
    name_list converted = {0}, left = {0};
    for (int64_t i = 0; i < request->layers.count; i++)
        if (request->ties[i].module == i)
            add_name(comparison->advice.layers[i].converted[BR_CONVERT_AS_ADVISED] ? &converted
                                                                                   : &left,
                     &request->layers.items[i]);
    if (converted.count == 0)
        say_to_keep_bf16(text, totals, recipe);
    else if (left.count == 0)
        ADD(text, " ", "Convert every layer to %s.", recipe);
    else if (can_be_spelled(&left) && left.count < converted.count)
        ADD(text, " ", "Convert every layer but %s to %s.", spell(&left).text, recipe);
    else if (!can_be_spelled(&converted))
        ADD(text, " ", "Convert the %s that --json marks as selected to %s.",
            spell(&converted).text, recipe);
    else
        ADD(text, " ", "Convert %s to %s, and leave the rest in bf16.", spell(&converted).text,
            recipe);
    return converted.count > 0;
}

static void say_the_gain(words *text, br_rows totals)
{
    words each = {""};
    double least = INFINITY, most = 0;
    int64_t unclear = 0;
    for (int64_t i = 0, row = totals.first; i < totals.count; i++, row++) {
        const double speedup = br_get_real(totals.table, row, "expected_selective_speedup");
        const bool is_unclear =
            br_verdict_of_band(br_get_real(totals.table, row, "expected_selective_lo"),
                               br_get_real(totals.table, row, "expected_selective_hi")) ==
            BR_UNCLEAR;
        ADD(&each, separator_before(i, totals.count), "%.2fx%s at %s%.0f", speedup,
            is_unclear ? " (unclear)" : "",
            i ? "" : "M = ", br_get_real(totals.table, row, "tokens"));
        least = fmin(least, speedup);
        most = fmax(most, speedup);
        unclear += is_unclear;
    }
    ADD(text, " ", "The expected speedup of all linear layers is then");
    if (totals.count <= MOST_SPEEDUPS)
        ADD(text, " ", "%s.", each.text);
    else if (!unclear)
        ADD(text, " ", "%.2fx to %.2fx.", least, most);
    else
        ADD(text, " ", "%.2fx to %.2fx, and unclear at %" PRId64 " of the %" PRId64 " values of M.",
            least, most, unclear, totals.count);
}

static void say_what_tools_pass_over(words *text, const br_model *model)
{
    if (model->model_type && strcmp(model->model_type, "gpt2") == 0)
        ADD(text, " ",
            "Transformers builds these layers as Conv1D, which llm-compressor and torchao pass "
            "over, so replace them with nn.Linear first.");
}

static void say_whether_it_fits(words *text, br_rows totals, const br_comparison *comparison)
{
    const double weights = br_get_real(totals.table, totals.first, "weight_bytes_selective");
    const double capacity = br_get_real(totals.table, totals.first, "capacity_bytes");
    if (comparison->advice.converts_to_fit)
        ADD(text, " ",
            "Some layers are converted only so that the weights fit, which leaves %s for "
            "the KV cache and activations.",
            br_quantity_of(capacity - weights, BR_BYTES).text);
    if (!br_is_false(totals.table, totals.first, "fits_selective"))
        return;
    ADD(text, " ", "But the weights take %s, and the device has %s",
        br_quantity_of(weights, BR_BYTES).text, br_quantity_of(capacity, BR_BYTES).text);
    if (!comparison->assessor->is_cpu)
        suggest_ranks(text, comparison, comparison->request->layers.items[0].tokens);
    ADD(text, "", ".");
}

/* The row whose `reason` matters most, or -1. */
static int64_t find_obstacle(br_rows totals)
{
    int64_t found = -1;
    for (int64_t row = totals.first + totals.count - 1; row >= totals.first; row--)
        if (*br_get_text(totals.table, row, "reason") &&
            br_is_unsupported(totals.table, row) >= br_is_unsupported(totals.table, found))
            found = row;
    return found;
}

void br_put_advice(br_table *summary, int64_t first, const br_comparison *comparison)
{
    const br_rows totals = {summary, first, summary->row_count - first};
    const int64_t obstacle = find_obstacle(totals);
    words text = {""};
    if (!br_is_unsupported(summary, obstacle)) {
        if (say_what_to_convert(&text, totals, comparison)) {
            say_the_gain(&text, totals);
            say_what_tools_pass_over(&text, &comparison->request->model.config.model);
        }
        say_whether_it_fits(&text, totals, comparison);
    }
    bool is_everywhere = true;
    for (int64_t row = first; row < summary->row_count; row++)
        is_everywhere &= br_cells_agree(summary, row, summary, obstacle, "reason");
    if (obstacle >= 0 && !is_everywhere)
        ADD(&text, " ", "At M = %.0f,", br_get_real(summary, obstacle, "tokens"));
    if (obstacle >= 0)
        ADD(&text, " ", "%s.", br_get_text(summary, obstacle, "reason"));
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the table takes over the copy. */
    for (int64_t row = first; row < summary->row_count; row++)
        br_set_cell(summary, row, "advice", (br_cell){BR_TEXT, .text = strdup(text.text)});
}
