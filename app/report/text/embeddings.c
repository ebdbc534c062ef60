/* The text of `bench tbe`, `trace fit` and `trace generate`. */
#include "report/text.h"

#include <inttypes.h>

static void print_bench(const br_sink *sink, const br_report *report)
{
    static const br_column columns[] = {BR_COLUMN(phase),
                                        BR_COLUMN(weights_dtype),
                                        BR_COLUMN(table_bytes),
                                        BR_COLUMN(output_dtype, .showing = BR_IF_VARIED),
                                        BR_COLUMN(isa, .showing = BR_IF_VARIED),
                                        BR_COLUMN(threads, .showing = BR_IF_VARIED),
                                        BR_COLUMN(cache, .showing = BR_IF_VARIED),
                                        BR_COLUMN(time_s),
                                        BR_COLUMN(speedup),
                                        BR_COLUMN(lookups_per_s),
                                        BR_COLUMN(bytes_per_s),
                                        BR_COLUMN(roof_share),
                                        BR_COLUMN(sqnr_db),
                                        BR_COLUMN(notes, .showing = BR_AS_FOOTNOTES),
                                        {0}};
    if (report->results.row_count == 0) /* --dump-config has printed the config instead */
        return;
    br_print_timings(sink, report, columns);
    fputs("The roof is a bare gather of the same rows. GB/s counts a row each time that it is "
          "looked up.\nSQNR is against unrounded tables; 6 dB is one bit.\n",
          sink->stream);
}

static void print_fit(const br_sink *sink, const br_report *report)
{
    static const br_column columns[] = {
        BR_COLUMN(table),
        BR_COLUMN(E),
        BR_COLUMN(bags, .heading = "B"),
        BR_COLUMN(L),
        BR_COLUMN(lookups),
        BR_COLUMN(distinct),
        BR_COLUMN(hitters, .group = "hitters"),
        BR_COLUMN(hitter_share, .group = "hitters"),
        BR_COLUMN(zipf_q, .group = "fitted"),
        BR_COLUMN(zipf_s, .group = "fitted"),
        BR_COLUMN(fitted_distinct, .heading = "distinct", .group = "fitted"),
        BR_COLUMN(notes, .showing = BR_AS_FOOTNOTES),
        {0}};
    const char *config = br_get(&report->summary, 0, file);
    if (!*config) /* it was printed instead */
        return;
    br_print_table(sink->stream, &report->results, 0, report->results.row_count, columns);
    fputc('\n', sink->stream);
    br_print_paragraph(sink->stream, 2, "Run it with: bitroof bench tbe --tbe-config %s", config);
}

static void print_generated(const br_sink *sink, const br_report *report)
{
    const br_table *results = &report->results;
    const char *path = br_get(results, 0, file);
    const int64_t lookups = br_get(results, 0, lookups), bags = br_get(results, 0, bags);
    if (!bags) {
        br_print_paragraph(sink->stream, 2, "Wrote %" PRId64 " indices to %s", lookups, path);
        return;
    }
    br_print_paragraph(sink->stream, 2,
                       "Wrote %" PRId64 " indices in %" PRId64 " bags to %s, with T = %" PRId64 ".",
                       lookups, bags, path, br_get(results, 0, T));
    br_print_paragraph(sink->stream, 2, "Replay it with: bitroof bench tbe --trace %s", path);
}

const br_text_form br_bench_tbe_text = {.print = print_bench};
const br_text_form br_trace_fit_text = {.print = print_fit};
const br_text_form br_trace_generate_text = {.print = print_generated};
