#include "results/results.h"

#include "ops/validate.h"
#include "results/output_file.h"
#include "results/output_kind.h"
#include "results/row.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

bitroof_status bitroof_results_create(bitroof_context *context, bitroof_results **results)
{
    if (results)
        *results = NULL;
    BR_TRY(br_check_context(context));
    if (!results)
        return br_invalid(&context->error, "results is NULL");
    bitroof_results *made = calloc(1, sizeof *made);
    if (made) {
        made->command[0] = program_invocation_name;
        made->report.command = made->command;
        br_describe_machine(&made->report.machine, &context->device);
    }
    if (!made || made->report.machine.out_of_memory) {
        bitroof_results_destroy(made);
        return br_no_memory(&context->error);
    }
    *results = made;
    return BITROOF_OK;
}

void bitroof_results_destroy(bitroof_results *results)
{
    if (results)
        br_free_report(&results->report);
    free(results);
}

int64_t bitroof_results_count(const bitroof_results *results)
{
    return results ? results->report.results.row_count : 0;
}

static bool names_cell(const bitroof_results *results, int64_t row, const char *key)
{
    return key && row >= 0 && row < bitroof_results_count(results);
}

double bitroof_results_number(const bitroof_results *results, int64_t row, const char *key)
{
    if (!names_cell(results, row, key))
        return NAN;
    const br_table *table = &results->report.results;
    const br_cell cell = br_get_cell(table, row, key);
    return cell.kind == BR_BOOLEAN ? (double)cell.integer : br_get_real(table, row, key);
}

const char *bitroof_results_text(const bitroof_results *results, int64_t row, const char *key)
{
    return names_cell(results, row, key) ? br_get_text(&results->report.results, row, key) : "";
}

static br_writer *writer_for(const char *path)
{
    const char *extension = path ? strrchr(path, '.') : NULL;
    if (extension && strcasecmp(extension, ".json") == 0)
        return br_write_json;
    return extension && strcasecmp(extension, ".csv") == 0 ? br_write_csv : NULL;
}

static bitroof_status write_file(const char *path, const br_report *report, br_error *error)
{
    br_output_file file;
    BR_TRY(br_check_replaceable(path, &br_result_output, error));
    BR_TRY(br_open_output(&file, path, error));
    writer_for(path)(file.stream, report);
    return br_commit_output(&file, error);
}

bitroof_status bitroof_results_save(bitroof_context *context, const bitroof_results *results,
                                    const char *path)
{
    BR_TRY(br_check_context(context));
    br_error *error = &context->error;
    if (!results)
        return br_invalid(error, "results is NULL");
    if (!writer_for(path))
        return br_invalid(error, "path: '%.400s' must end in .json or .csv", path ? path : "");
    /* The caller's locale may have decimal commas. This changes it for this thread alone. */
    const locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return br_no_memory(error);
    const locale_t callers = uselocale(plain);
    const bitroof_status status = write_file(path, &results->report, error);
    uselocale(callers);
    freelocale(plain);
    return status;
}
