/* A model's totals: a row for each device, recipe and token count. */
#include "cli/roofline.h"
#include "core/text.h"

#include <math.h>

static void put_times(br_table *table, const br_total totals[BR_POLICY_COUNT], bool runs)
{
    const br_outlay unknown = {NAN, NAN, NAN, NAN};
    const br_outlay *all = runs ? &totals[BR_CONVERT_ALL].cost : &unknown;
    const br_outlay *advised = &totals[BR_CONVERT_AS_ADVISED].cost;
    const double bf16_s = totals[BR_CONVERT_NONE].cost.time_s;
    const double lo = bf16_s / all->longest_s, hi = bf16_s / all->shortest_s;
    br_put_real(table, "expected_bf16_s", bf16_s);
    br_put_real(table, "expected_low_s", all->time_s);
    br_put_real(table, "expected_speedup", bf16_s / all->time_s);
    br_put_real(table, "expected_lo", lo);
    br_put_real(table, "expected_hi", hi);
    br_put_constant(table, "verdict",
                    br_verdict_names[runs ? br_verdict_of_band(lo, hi) : BR_UNSUPPORTED]);
    br_put_real(table, "expected_selective_s", advised->time_s);
    br_put_real(table, "expected_selective_speedup", bf16_s / advised->time_s);
    br_put_real(table, "expected_selective_lo", bf16_s / advised->longest_s);
    br_put_real(table, "expected_selective_hi", bf16_s / advised->shortest_s);
}

static void put_memory(br_table *table, const br_comparison *comparison,
                       const br_total totals[BR_POLICY_COUNT])
{
    static const char *const keys[BR_POLICY_COUNT][2] = {
        {"weight_bytes_bf16", "fits_bf16"},
        {"weight_bytes_low", "fits_low"},
        {"weight_bytes_selective", "fits_selective"}};
    const double capacity = comparison->subject->capacity_bytes;
    const double room = br_capacity_for_weights(comparison->assessor);
    br_put_real(table, "capacity_bytes", capacity > 0 ? capacity : NAN);
    for (br_policy policy = 0; policy < BR_POLICY_COUNT; policy++) {
        const double bytes =
            totals[policy].cost.weight_bytes + br_embedding_of(&comparison->request->model);
        br_put_real(table, keys[policy][0], bytes);
        if (isnan(room))
            br_put_text(table, keys[policy][1], NULL);
        else
            br_put_boolean(table, keys[policy][1], bytes <= room);
    }
}

/* llm-compressor's form. A model has at most two dozen modules, each under 80 bytes. Nothing is
 * predicted of a multimodal model's encoders, so they stay as they are. */
static void put_ignore_list(br_table *table, const br_layer *layers, int64_t count,
                            const br_advised_layer *advised, bool multimodal)
{
    char list[2560] = "";
    if (multimodal)
        strcpy(list, "re:.*(visual|vision|audio|projector|connector).*");
    const char *last = "";
    for (int64_t i = 0; i < count; i++) {
        for (int part = 0; part < BR_MAX_PARTS && !advised[i].converted[BR_CONVERT_AS_ADVISED];
             part++) {
            const char *module = layers[i].parts[part].module;
            if (!module || strcmp(module, last) == 0)
                continue;
            br_append_text(list, sizeof list, " ", "re:.*%s$", module);
            last = module;
        }
    }
    br_put_words(table, "ignore", list);
}

/* vLLM joins these on loading, and refuses a checkpoint in which only some are quantized. */
static bool splits_a_fused_layer(const br_layer *layers, int64_t count,
                                 const br_advised_layer *advised)
{
    for (int64_t i = 0; i < count; i++)
        if (i > 0 && layers[i].decision && layers[i].decision == layers[i - 1].decision &&
            advised[i].converted[BR_CONVERT_AS_ADVISED] !=
                advised[i - 1].converted[BR_CONVERT_AS_ADVISED])
            return true;
    return false;
}

void br_add_summary_row(br_table *summary, const br_comparison *comparison, const br_layer *layers,
                        int64_t count, const br_row_times *sum)
{
    const br_advised_layer *advised = br_advice_on(comparison, layers);
    br_total totals[BR_POLICY_COUNT];
    for (br_policy policy = 0; policy < BR_POLICY_COUNT; policy++)
        totals[policy] = br_total_of(advised, count, policy);
    br_add_row(summary);
    br_put_comparison(summary, comparison);
    br_put_integer(summary, "tokens", layers->tokens);
    br_put_row_times(summary, comparison, sum);
    put_times(summary, totals, br_put_obstacle(summary, comparison, layers, count));
    put_memory(summary, comparison, totals);
    br_put_integer(summary, "layers", count);
    br_put_integer(summary, "layers_supported", totals[BR_CONVERT_ALL].converted);
    br_put_integer(summary, "layers_selected", totals[BR_CONVERT_AS_ADVISED].converted);
    if (layers->parts[0].module) {
        put_ignore_list(summary, layers, count, advised,
                        comparison->request->model.config.model.multimodal);
        br_put_boolean(summary, "splits_fused_layer", splits_a_fused_layer(layers, count, advised));
    }
    br_notes notes = {"attention and communication are not counted"};
    br_note_caveats(&notes, comparison);
    br_put_text(summary, "notes", notes.text);
}

/* What cannot run comes after what can, and what does not fit comes last. */
typedef struct standing {
    int handicap;
    double log_time; /* summed over the token counts */
} standing;

static standing standing_of(const br_table *table, int64_t first, int64_t count)
{
    standing s = {0};
    for (int64_t row = first; row < first + count; row++) {
        s.handicap |= br_is_unsupported(table, row) | 2 * br_is_false(table, row, "fits_selective");
        s.log_time += log(br_get_real(table, row, "expected_selective_s"));
    }
    return s;
}

/* Of the `count` rows from `a` on, against those from `b` on. Ties keep their order. */
static bool ranks_above(const br_table *table, int64_t a, int64_t b, int64_t count)
{
    const standing first = standing_of(table, a, count), second = standing_of(table, b, count);
    if (first.handicap != second.handicap)
        return first.handicap < second.handicap;
    return first.log_time < second.log_time || (first.log_time == second.log_time && a < b);
}

static br_cell rank_of(const br_table *table, int64_t row, int64_t count, int64_t stride)
{
    int64_t rank = 1;
    for (int64_t other = row % stride; other < table->row_count; other += stride)
        rank += ranks_above(table, other, row, count);
    return (br_cell){.kind = BR_INTEGER, .integer = rank};
}

void br_rank_summary(br_table *table, int64_t comparisons)
{
    const int64_t stride = table->row_count / comparisons;
    br_cell overall = {0};
    for (int64_t row = 0; row < stride * comparisons; row++) {
        if (row % stride == 0)
            overall = rank_of(table, row, stride, stride);
        br_set_cell(table, row, "rank", rank_of(table, row, 1, stride));
        br_set_cell(table, row, "overall_rank", overall);
    }
}
