/* A model's totals for people: its time, its memory, what to leave alone, and the ranking. */
#include "cli/roofline.h"

#include <math.h>

static const br_column total_columns[] = {
    {"tokens", "M", BR_AS_IS, BR_IF_KNOWN, NULL},
    {"expected_bf16_s", "bf16", BR_SECONDS, BR_IF_KNOWN, NULL},
    {"expected_selective_s", "time", BR_SECONDS, BR_IF_KNOWN, "as advised"},
    {"expected_selective_speedup", "speedup", BR_SPEEDUP, BR_IF_KNOWN, "as advised"},
    {"advised_band", "band", BR_AS_IS, BR_IF_KNOWN, "as advised"},
    {"expected_low_s", "time", BR_SECONDS, BR_IF_KNOWN, "all converted"},
    {"expected_speedup", "speedup", BR_SPEEDUP, BR_IF_KNOWN, "all converted"},
    {"band", "band", BR_AS_IS, BR_IF_KNOWN, "all converted"},
    {"verdict", "verdict", BR_AS_IS, BR_IF_KNOWN, "all converted"},
    {0}};

static const br_column measured_columns[] = {
    {"tokens", "M", BR_AS_IS, BR_IF_KNOWN, NULL},
    {"b_bf16_e2e_s", "bf16", BR_SECONDS, BR_IF_KNOWN, "measured"},
    {"b_fp8_e2e_s", "converted", BR_SECONDS, BR_IF_KNOWN, "measured"},
    {"b_fp8_e2e_spdp", "speedup", BR_SPEEDUP, BR_IF_KNOWN, "measured"},
    {"expected_speedup", "speedup", BR_SPEEDUP, BR_IF_KNOWN, "expected"},
    {"band", "band", BR_AS_IS, BR_IF_KNOWN, "expected"},
    {0}};

static bool trains(br_rows rows)
{
    return strcmp(br_get_text(rows.table, rows.first, "mode"), br_mode_names[BR_TRAINING]) == 0;
}

static void print_memory(br_rows totals)
{
    const br_table *table = totals.table;
    const double capacity = br_get_real(table, totals.first, "capacity_bytes");
    const double bf16 = br_get_real(table, totals.first, "weight_bytes_bf16");
    const double advised = br_get_real(table, totals.first, "weight_bytes_selective");
    char converted[64] = "", room[160] = "The device's memory is not known";
    if (advised != bf16)
        snprintf(converted, sizeof converted, ", and %s as advised",
                 br_quantity_of(advised, BR_BYTES).text);
    if (trains(totals))
        snprintf(room, sizeof room,
                 "Gradients, the optimizer's state and activations take several times as much, and "
                 "are not counted");
    else if (advised <= capacity)
        snprintf(room, sizeof room,
                 "That leaves %s of the device's %s for all that is not counted, such as the KV "
                 "cache and activations",
                 br_quantity_of(capacity - advised, BR_BYTES).text,
                 br_quantity_of(capacity, BR_BYTES).text);
    else if (!isnan(capacity))
        snprintf(room, sizeof room, "They do not fit in the device's %s",
                 br_quantity_of(capacity, BR_BYTES).text);
    br_print_paragraph(stdout, 0, "The weights%s take %s in bf16%s. %s.",
                       br_get_real(table, totals.first, "tp") > 1 ? " of one rank" : "",
                       br_quantity_of(bf16, BR_BYTES).text, converted, room);
}

void br_print_totals(br_rows totals)
{
    const br_table *table = totals.table;
    br_table shown = {0};
    for (int64_t row = totals.first; row < totals.first + totals.count; row++) {
        br_borrow_row(&shown, table, row);
        br_show_band(&shown, table, row);
        const double lo = br_get_real(table, row, "expected_selective_lo");
        if (br_get_real(table, row, "layers_selected") > 0 && !isnan(lo))
            br_put_printf(&shown, "advised_band", "%.2f-%.2f", lo,
                          br_get_real(table, row, "expected_selective_hi"));
    }
    const bool measured = !isnan(br_get_real(table, totals.first, "b_fp8_e2e_s"));
    puts(measured ? "All linear layers together, for one pass over M tokens:"
                  : "All linear layers together, as expected for one pass over M tokens:");
    if (!shown.out_of_memory)
        br_print_table(stdout, &shown, 0, shown.row_count,
                       measured ? measured_columns : total_columns);
    br_free_table(&shown);
    puts("");
    print_memory(totals);
    puts("");
}

/* As a Python list. The patterns have no quotes and no spaces. */
static void print_patterns(const char *patterns)
{
    int column = printf("  ignore = [");
    const int indent = column;
    while (*patterns) {
        const int length = (int)strcspn(patterns, " ");
        if (column > indent && column + length + 4 > BR_LINE_WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s\"%.*s\"%s", column > indent ? " " : "", length, patterns,
                         patterns[length] ? "," : "");
        patterns += length + (patterns[length] != '\0');
    }
    puts("]");
}

static bool has_experts(br_rows layers)
{
    for (int64_t row = layers.first; row < layers.first + layers.count; row++)
        if (br_get_real(layers.table, row, "active_experts") > 0)
            return true;
    return false;
}

void br_print_ignore_list(br_rows layers, br_rows totals)
{
    const br_table *table = totals.table;
    if (!*br_get_text(table, totals.first, "advice") ||
        !*br_get_text(table, totals.first, "ignore") || br_is_unsupported(table, totals.first) ||
        br_get_real(table, totals.first, "layers_selected") == 0)
        return;
    print_patterns(br_get_text(table, totals.first, "ignore"));
    printf("%s:\n  lambda m, name: isinstance(m, nn.Linear) and not any(re.match(p[3:], name) "
           "for p in ignore)\n",
           trains(totals)
               ? "This is the module_filter_fn of torchao's convert_to_float8_training"
               : "llm-compressor takes this list as it is. For torchao, this is the filter");
    if (has_experts(layers))
        puts("That filter passes over stacked experts, which are parameters and not nn.Linear.");
    puts("");
}

/* The ranking has a row for each comparison, and room for this many token counts. */
static const struct shown_tokens {
    const char *time, *speedup;
} shown_tokens[] = {{"time0", "gain0"}, {"time1", "gain1"}, {"time2", "gain2"}, {"time3", "gain3"}};

/* They are spread evenly from the first to the last. */
static int64_t shown_row(int column, int64_t token_counts)
{
    const int shown = BR_COUNT(shown_tokens);
    return token_counts <= shown ? column : column * (token_counts - 1) / (shown - 1);
}

static void show_ranked(br_table *shown, br_rows totals)
{
    const br_table *table = totals.table;
    bool runs = true, is_unclear = false;
    for (int64_t row = totals.first; row < totals.first + totals.count; row++) {
        runs &= !br_is_unsupported(table, row);
        is_unclear |= br_get_real(table, row, "expected_selective_lo") < 1 &&
                      br_get_real(table, row, "expected_selective_hi") > 1;
    }
    br_borrow_row(shown, table, totals.first);
    br_put_constant(shown, "remarks", NULL);
    if (!runs) {
        br_put_text(shown, "weight_bytes_selective", NULL);
        br_put_text(shown, "remarks", br_get_text(table, totals.first, "advice"));
        return;
    }
    if (br_is_false(table, totals.first, "fits_selective"))
        br_put_constant(shown, "remarks", "the weights do not fit");
    else if (is_unclear)
        br_put_constant(shown, "remarks",
                        "the gain is unclear at some M, where its band includes 1");
    for (int i = 0; i < br_min(totals.count, BR_COUNT(shown_tokens)); i++) {
        const int64_t row = totals.first + shown_row(i, totals.count);
        br_put_real(shown, shown_tokens[i].time, br_get_real(table, row, "expected_selective_s"));
        br_put_real(shown, shown_tokens[i].speedup,
                    br_get_real(table, row, "expected_selective_speedup"));
    }
}

void br_print_ranking(const br_table *summary, int64_t token_counts)
{
    enum { LEADING = 5, SHOWN = BR_COUNT(shown_tokens) };
    br_column columns[LEADING + 2 * SHOWN + 2] = {
        {"device", "device", BR_AS_IS, BR_IF_VARIED, NULL},
        {"recipe", "recipe", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"isa", "isa", BR_AS_IS, BR_IF_VARIED, NULL},
        {"threads", "threads", BR_AS_IS, BR_IF_VARIED, NULL},
        {"weight_bytes_selective", "weights", BR_BYTES, BR_IF_KNOWN, NULL}};
    br_column *next = columns + LEADING;
    char groups[SHOWN][32];
    for (int i = 0; i < br_min(token_counts, SHOWN); i++) {
        snprintf(groups[i], sizeof groups[i], "M = %.0f",
                 br_get_real(summary, shown_row(i, token_counts), "tokens"));
        *next++ = (br_column){shown_tokens[i].time, "time", BR_SECONDS, BR_IF_KNOWN, groups[i]};
        *next++ = (br_column){shown_tokens[i].speedup, "gain", BR_SPEEDUP, BR_IF_KNOWN, groups[i]};
    }
    *next = (br_column){"remarks", "", BR_AS_IS, BR_AS_FOOTNOTES, NULL};
    br_table shown = {0};
    for (int64_t rank = 1; rank <= summary->row_count / token_counts; rank++)
        for (int64_t row = 0; row < summary->row_count; row += token_counts)
            if (br_get_cell(summary, row, "overall_rank").integer == rank)
                show_ranked(&shown, (br_rows){summary, row, token_counts});
    puts("The ranking, by the expected time of all linear layers, each choice converted as "
         "advised:");
    if (!shown.out_of_memory)
        br_print_table(stdout, &shown, 0, shown.row_count, columns);
    br_free_table(&shown);
    puts("");
}
