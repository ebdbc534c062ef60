#include "bench/quantize.h"
#include "catalog/formats.h"
#include "cli/bench.h"
#include "cli/matrices.h"
#include "cli/output.h"
#include "report/text_table.h"

#include <inttypes.h>
#include <stdlib.h>

static const br_flag flags[] = {
    {"format", "FORMAT,..", BR_FORMAT_NAMES ". The default is fused8, or with --input all of them.",
     BR_INTO(list, format.formats), BR_AMONG(br_schemes, "format")},
    {0}};

/* Each step measures one matrix in every format that suits its width, and in every setting. */
typedef struct sweep {
    br_bench bench;
    bool dequantize;
    br_scheme_list schemes;
    br_wide_matrices matrices;
    br_quantize_case *cases; /* [format][setting], of the latest step */
    br_quantize_outcome *outcomes;
    br_matrix_digest digest; /* of the latest step's matrix */
} sweep;

static bool suits(const br_scheme *scheme, const br_wide_matrix *matrix)
{
    return matrix->cols % br_scheme_width_multiple(scheme) == 0;
}

static br_quantize_group group_of(const sweep *all, int64_t step)
{
    const br_wide_matrix *matrix = &all->matrices.items[step];
    br_quantize_group group = {.trip = {matrix->rows, matrix->cols, matrix->dtype, all->dequantize},
                               .cases = all->cases,
                               .options = &all->bench.options};
    for (int format = 0; format < all->schemes.count; format++) {
        const br_scheme *scheme = &all->schemes.items[format];
        for (int i = 0; i < all->bench.setting_count && suits(scheme, matrix); i++) {
            const br_setting *setting = &all->bench.settings[i];
            all->cases[group.count++] =
                (br_quantize_case){setting->target->context, scheme, setting->cache};
        }
    }
    return group;
}

static void plan_step(void *user, int64_t step, br_step_plan *plan)
{
    const sweep *all = user;
    const br_quantize_group group = group_of(all, step);
    snprintf(plan->name, sizeof plan->name, "%" PRId64 " x %" PRId64 " %s", group.trip.rows,
             group.trip.cols, br_format_of(group.trip.dtype)->name);
    const br_entry *stored = all->matrices.items[step].stored;
    plan->bytes = br_size_sum(br_quantize_bytes(&group), stored ? stored->tensor->bytes : 0);
    for (int i = 0; i < group.count; i++) {
        const br_cost cost = br_quantize_cost(&group.trip, group.cases[i].scheme);
        plan->seconds += br_candidate_seconds(
            &all->bench, &all->bench.settings[i % all->bench.setting_count], &cost);
    }
}

static void add_row(const sweep *all, const br_wide_matrix *matrix, const br_quantize_group *group,
                    int index)
{
    br_table *table = &all->bench.run->report.results;
    const br_setting *setting = &all->bench.settings[index % all->bench.setting_count];
    const br_scheme *scheme = group->cases[index].scheme;
    const br_quantize_outcome *outcome = &all->outcomes[index];
    const br_cost cost = br_quantize_cost(&group->trip, scheme);
    const char *benchmark = all->dequantize ? "dequantize" : "quantize",
               *dtype = br_format_of(matrix->dtype)->name;
    const char *name = matrix->stored ? matrix->stored->tensor->name : NULL;
    br_add_row(table);
    br_put_printf(table, "workload", "%s %s %s%s%s rows=%" PRId64 " cols=%" PRId64 "%s", benchmark,
                  br_label_scheme(scheme).text, dtype, name ? " name=" : "", name ? name : "",
                  matrix->rows, matrix->cols, br_label_setting(&all->bench, setting).text);
    br_put_text(table, "benchmark", benchmark);
    br_put_text(table, "kernel", scheme->name);
    br_put_text(table, "name", name);
    br_put_text(table, "tensor_digest", name ? all->digest.text : NULL);
    br_put_scheme(table, scheme);
    br_put_text(table, "dtype", dtype);
    br_put_integer(table, "rows", matrix->rows);
    br_put_integer(table, "cols", matrix->cols);
    br_put_real(table, "elements_per_s",
                (double)matrix->rows * (double)matrix->cols / outcome->timing.time_s.median);
    br_put_real(table, "sqnr_db", outcome->sqnr_db);
    br_put_timing(table, setting, &cost, &outcome->timing);
}

static bitroof_status add_rows(void *user)
{
    sweep *all = user;
    for (int64_t step = 0; step < all->matrices.count; step++) {
        const br_quantize_group group = group_of(all, step);
        for (int i = 0; i < group.count; i++)
            if (br_row_is_due(&all->bench.ledger, step))
                add_row(all, &all->matrices.items[step], &group, i);
    }
    return BITROOF_OK;
}

static bitroof_status measure_step(void *user, int64_t step)
{
    sweep *all = user;
    const br_wide_matrix *matrix = &all->matrices.items[step];
    br_error *error = &all->bench.run->error;
    br_quantize_group group = group_of(all, step);
    void *values;
    bitroof_status status = br_load_matrix(matrix, &values, error);
    group.values = values;
    if (status == BITROOF_OK) {
        all->digest = br_digest_matrix(matrix, values);
        status = br_measure_quantize(&group, all->bench.random, all->outcomes, error);
    }
    free(values);
    return status;
}

/* Only the tensors that have earlier rows are read for this, and each once. */
static bitroof_status check_earlier_row(void *user, const br_table *earlier, int64_t row)
{
    const sweep *all = user;
    const br_checkpoint *input = &all->matrices.input;
    br_error *error = &all->bench.run->error;
    const char *name = br_get_text(earlier, row, "name"),
               *digest = br_get_text(earlier, row, "tensor_digest");
    if (!*name != !input->count)
        return br_invalid(error, "its rows were made from %s" BR_START_ANEW,
                          *name ? "an --input" : "random matrices");
    if (!*name || (row > 0 && br_rows_agree(earlier, row - 1, earlier, row,
                                            (const char *const[]){"name", "tensor_digest", NULL})))
        return BITROOF_OK;
    const br_wide_matrix matrix = {.stored = br_find_entry(input, name, "")};
    void *values;
    const bitroof_status status = br_load_matrix(&matrix, &values, error);
    const bool is_same = status == BITROOF_OK && values &&
                         strcmp(br_digest_matrix(&matrix, values).text, digest) == 0;
    free(values);
    BR_TRY(status);
    return is_same ? BITROOF_OK
                   : br_invalid(
                         error,
                         "its rows were made from another '%.200s' than --input has" BR_START_ANEW,
                         name);
}

/* A format that suits none of the matrices is an error. */
static bitroof_status check_widths(const sweep *all)
{
    for (int format = 0; format < all->schemes.count; format++) {
        const br_scheme *scheme = &all->schemes.items[format];
        int64_t unsuited = 0;
        for (int64_t i = 0; i < all->matrices.count; i++)
            unsuited += !suits(scheme, &all->matrices.items[i]);
        if (unsuited == all->matrices.count && br_value(all->bench.run->arguments, "format"))
            return br_invalid(&all->bench.run->error, "%s needs a multiple of %" PRId64 " columns",
                              scheme->name, br_scheme_width_multiple(scheme));
        if (unsuited && (format == 0 || scheme[-1].name != scheme->name))
            br_caveat("%s skips %" PRId64 " of the %" PRId64
                      " matrices: it needs a multiple of %" PRId64 " columns",
                      scheme->name, unsuited, all->matrices.count,
                      br_scheme_width_multiple(scheme));
    }
    return BITROOF_OK;
}

/* Also drops the matrices that no format suits. */
static int64_t count_rows(sweep *all)
{
    int64_t rows = 0, kept = 0;
    for (int64_t i = 0; i < all->matrices.count; i++) {
        const int count = group_of(all, i).count;
        if (count)
            all->matrices.items[kept++] = all->matrices.items[i];
        rows += count;
    }
    all->matrices.count = kept;
    return rows;
}

static bitroof_status run_sweep(br_run *run, sweep *all)
{
    BR_TRY(br_select_schemes(&run->arguments->options.format,
                             br_value(run->arguments, "input") ? BR_EVERY_FORMAT : "fused8",
                             &all->schemes, &run->error));
    BR_TRY(br_select_matrices(run->arguments, &all->matrices));
    BR_TRY(br_open_bench(run, &all->bench));
    BR_TRY(check_widths(all));
    const size_t most_cases = (size_t)all->schemes.count * (size_t)all->bench.setting_count;
    all->cases = calloc(most_cases, sizeof *all->cases);
    all->outcomes = calloc(most_cases, sizeof *all->outcomes);
    if (!all->cases || !all->outcomes)
        return br_no_memory(&run->error);
    br_set_bench_title(&all->bench,
                       all->dequantize ? "Dequantize, measured" : "Quantize, measured");
    const int64_t rows = count_rows(all);
    const br_steps steps = {all->matrices.count, rows, all, plan_step, measure_step};
    all->bench.ledger.maker = (br_row_maker){all, add_rows};
    all->bench.ledger.files_only_list_rows = true;
    all->bench.ledger.check_earlier_row = check_earlier_row;
    return br_run_steps(&all->bench, &steps);
}

static bitroof_status run_bench(br_run *run, bool dequantize)
{
    sweep all = {.dequantize = dequantize};
    const bitroof_status status = run_sweep(run, &all);
    free(all.cases);
    free(all.outcomes);
    br_free_matrices(&all.matrices);
    br_close_bench(&all.bench);
    return status;
}

static bitroof_status run_bench_quantize(br_run *run)
{
    return run_bench(run, false);
}

static bitroof_status run_bench_dequantize(br_run *run)
{
    return run_bench(run, true);
}

static void print_bench(const br_run *run)
{
    static const br_column columns[] = {
        {"name", "tensor", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"dtype", "dtype", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"rows", "rows", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"cols", "cols", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"format", "format", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"fp8", "fp8", BR_AS_IS, BR_IF_VARIED, NULL},
        {"block", "block", BR_AS_IS, BR_IF_VARIED, NULL},
        {"mx_scale", "scale", BR_AS_IS, BR_IF_VARIED, NULL},
        {"isa", "isa", BR_AS_IS, BR_IF_VARIED, NULL},
        {"threads", "threads", BR_AS_IS, BR_IF_VARIED, NULL},
        {"cache", "cache", BR_AS_IS, BR_IF_VARIED, NULL},
        {"time_s", "time", BR_SECONDS, BR_IF_KNOWN, NULL},
        {"elements_per_s", "elements/us", BR_MEGA, BR_IF_KNOWN, NULL},
        {"bytes_per_s", "GB/s", BR_GIGA, BR_IF_KNOWN, NULL},
        {"roof_share", "roof", BR_PERCENT, BR_IF_KNOWN, NULL},
        {"sqnr_db", "SQNR dB", BR_TENTHS, BR_IF_KNOWN, NULL},
        {"notes", "", BR_AS_IS, BR_AS_FOOTNOTES, NULL},
        {0}};
    br_print_bench(run, columns);
    puts("SQNR is the signal-to-noise ratio after a round trip; each 6 dB is worth one bit.");
}

static const br_flag *const flag_tables[] = {flags,
                                             br_device_flags,
                                             br_random_matrix_flags,
                                             br_input_flags,
                                             br_format_option_flags,
                                             br_cpu_flags,
                                             br_measure_flags,
                                             br_output_flags,
                                             NULL};
static const char usage[] = "[--rows ROWS,.. --cols COLS,.. | --input FILE] [FLAGS]";

const br_command br_bench_quantize_command = {
    .name = "bench quantize",
    .summary = "Time quantizing to fused rows, fp8, int8, MX and NVFP4",
    .usage = usage,
    .examples =
        (const char *const[]){
            "bench quantize",
            "bench quantize --format fp8-rowwise,mxfp4,nvfp4 --rows 4k --cols 4k --dtype bf16",
            "bench quantize --rows 1000 --cols 1k --threads 1 --cache hot,flush",
            "bench quantize --input model.safetensors --include '*.0.mlp.*' --max-time 0.1", NULL},
    .flags = flag_tables,
    .run = run_bench_quantize,
    .print = print_bench};

const br_command br_bench_dequantize_command = {
    .name = "bench dequantize",
    .summary = "Time decoding those formats to fp32, fp16 or bf16",
    .usage = usage,
    .examples =
        (const char *const[]){
            "bench dequantize",
            "bench dequantize --format fused8,fused4,fused2 --rows 1m --cols 128 --dtype fp32",
            NULL},
    .flags = flag_tables,
    .run = run_bench_dequantize,
    .print = print_bench};
