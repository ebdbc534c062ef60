#include "fuzz.h"

#include "report/compare.h"
#include "report/html.h"
#include "report/merge.h"
#include "report/output.h"

static void write_every_form(const br_report *report)
{
    static br_writer *const writers[] = {br_write_json, br_write_csv, br_write_html};
    FILE *nowhere = fopen("/dev/null", "w");
    require(nowhere, &(br_error){"/dev/null"});
    for (int i = 0; i < BR_COUNT(writers); i++)
        writers[i](nowhere, report);
    fclose(nowhere);
}

/* What was read must also merge, be written in each form, and compare with itself. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = as_file("results", data, size);
    br_run merged = {.report = {.command = (char *const[]){"bitroof", NULL}, .title = ""}};
    br_run compared = {0};
    if (succeeds(br_merge_files(&merged, (const char *[]){path, NULL}), &merged.error)) {
        write_every_form(&merged.report);
        const bitroof_status status =
            br_compare(&compared, (const char *[]){path, path}, &(br_compare_options){0});
        if (!compared.fails_by_verdict)
            succeeds(status, &compared.error);
    }
    br_free_run(&merged);
    br_free_run(&compared);
    return 0;
}
