#include "cli/convert_rows.h"

#include "report/text_table.h"

#include <inttypes.h>

static bool is_converted(const br_entry *entry)
{
    return entry->action == BR_QUANTIZE_TENSOR || entry->action == BR_DEQUANTIZE_TENSOR;
}

static int64_t bytes_before(const br_entry *entry)
{
    int64_t bytes = entry->tensor->bytes;
    for (int part = BR_SCALES; part < BR_PART_COUNT; part++)
        if (entry->parts[part] && entry->parts[part]->action == BR_DROP_TENSOR)
            bytes += entry->parts[part]->tensor->bytes;
    return bytes;
}

static void put_coding(br_table *table, const br_coding *coding)
{
    const br_scheme *scheme = &coding->scheme;
    br_put_text(table, "format", scheme->name);
    br_put_text(table, "fp8", br_name_options(scheme).fp8);
    br_put_text(table, "dtype", br_format_of(coding->dtype)->name);
    br_put_integer(table, "rows", coding->rows);
    br_put_integer(table, "cols", coding->cols);
}

static void add_row(br_table *table, const br_entry *entry)
{
    static const char *const coding_keys[] = {"format", "fp8", "dtype", "rows", "cols"};
    const bool quantized = entry->action == BR_QUANTIZE_TENSOR;
    br_add_row(table);
    br_put_text(table, "name", entry->tensor->name);
    br_put_text(table, "file", entry->file->path);
    br_put_boolean(table, "converted", is_converted(entry));
    for (int i = 0; i < BR_COUNT(coding_keys); i++)
        br_put_text(table, coding_keys[i], NULL);
    if (is_converted(entry))
        put_coding(table, &entry->coding);
    br_put_integer(table, "bytes_before", bytes_before(entry));
    br_put_integer(table, "bytes_after", entry->bytes_after);
    br_put_real(table, "sqnr_db", quantized ? entry->sqnr_db : NAN);
    br_put_real(table, "max_error", quantized ? entry->max_error : NAN);
    br_put_text(table, "notes", entry->note ? entry->note : "");
}

/* Converted tensors come first, so that the text form can stop after them. */
void br_report_conversion(const br_job *job, br_run *run)
{
    const br_checkpoint *in = &job->in;
    br_table *results = &run->report.results, *summary = &run->report.summary;
    int64_t converted = 0, before = 0, after = 0;
    for (const br_entry *entry = in->entries; entry < in->entries + in->count; entry++) {
        before += entry->tensor->bytes;
        after += entry->bytes_after;
        converted += is_converted(entry);
        if (is_converted(entry))
            add_row(results, entry);
    }
    for (const br_entry *entry = in->entries; entry < in->entries + in->count; entry++)
        if (entry->action == BR_COPY_TENSOR)
            add_row(results, entry);
    br_add_row(summary);
    br_put_integer(summary, "tensors", results->row_count);
    br_put_integer(summary, "converted", converted);
    br_put_integer(summary, "bytes_before", before);
    br_put_integer(summary, "bytes_after", after);
    if (job->quantizes)
        snprintf(run->title, sizeof run->title, "Quantized to %s in %s",
                 br_label_scheme(job->scheme).text, job->out);
    else
        snprintf(run->title, sizeof run->title, "Dequantized in %s", job->out);
}

void br_print_conversion(const br_run *run)
{
    static const br_column columns[] = {
        {"name", "tensor", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"rows", "rows", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"cols", "cols", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"format", "format", BR_AS_IS, BR_IF_VARIED, NULL},
        {"dtype", "dtype", BR_AS_IS, BR_IF_KNOWN, NULL},
        {"bytes_before", "before", BR_BYTES, BR_IF_KNOWN, NULL},
        {"bytes_after", "after", BR_BYTES, BR_IF_KNOWN, NULL},
        {"sqnr_db", "SQNR dB", BR_TENTHS, BR_IF_KNOWN, NULL},
        {"max_error", "max error", BR_SCIENTIFIC, BR_IF_KNOWN, NULL},
        {"notes", "", BR_AS_IS, BR_AS_FOOTNOTES, NULL},
        {0}};
    const br_table *summary = &run->report.summary;
    const int64_t converted = br_get_cell(summary, 0, "converted").integer;
    br_print_paragraph(stdout, 0, "%s", run->title);
    puts("");
    br_print_table(stdout, &run->report.results, 0, converted, columns);
    printf("%sTensors: %" PRId64 " converted, %" PRId64 " copied as they were. %s became %s.\n",
           converted ? "\n" : "", converted, run->report.results.row_count - converted,
           br_quantity_of(br_get_real(summary, 0, "bytes_before"), BR_BYTES).text,
           br_quantity_of(br_get_real(summary, 0, "bytes_after"), BR_BYTES).text);
}
