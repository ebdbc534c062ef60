/* The text of bench gemm, linear, quantize and dequantize. */
#include "report/text.h"

#define IF_VARIED(key) BR_COLUMN(key, .showing = BR_IF_VARIED)

static void print_quantize(const br_sink *sink, const br_report *report)
{
    static const br_column columns[] = {BR_COLUMN(name, .heading = "tensor"),
                                        BR_COLUMN(dtype),
                                        BR_COLUMN(rows),
                                        BR_COLUMN(cols),
                                        BR_COLUMN(format),
                                        IF_VARIED(fp8),
                                        IF_VARIED(block),
                                        IF_VARIED(mx_scale),
                                        IF_VARIED(isa),
                                        IF_VARIED(threads),
                                        IF_VARIED(cache),
                                        BR_COLUMN(time_s),
                                        BR_COLUMN(elements_per_s),
                                        BR_COLUMN(bytes_per_s),
                                        BR_COLUMN(roof_share),
                                        BR_COLUMN(sqnr_db),
                                        BR_COLUMN(notes, .showing = BR_AS_FOOTNOTES),
                                        {0}};
    br_print_timings(sink, report, columns);
    fputs("SQNR is the signal-to-noise ratio after a round trip; each 6 dB is worth one bit.\n",
          sink->stream);
}

const br_text_form br_bench_quantize_text = {.print = print_quantize};
