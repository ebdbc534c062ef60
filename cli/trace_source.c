#include "cli/trace_source.h"

#include "cli/command.h"
#include "io/console.h"
#include "io/number.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

const br_flag br_trace_flags[] = {
    {"trace", "FILE", .help = "A .pt or .pt.gz file with (indices, offsets, lengths)."},
    {"indices-file", "FILE", .help = "A trace's indices, as one tensor."},
    {"offsets-file", "FILE",
     .help = "Their offsets. --tbe-num-tables or --tbe-batch-size gives the shape."},
    {"tables", "N,..", .help = "Keep these tables of the trace, in this order. They count from 0."},
    {"max-rows", "E", .help = "Fold the trace's larger tables: take each index modulo E."},
    {0}};

const br_alias br_trace_aliases[] = {{"requests_data_file", BR_FLAG_ALIAS, "FILE", "trace"}, {0}};

bool br_names_trace(const br_arguments *arguments)
{
    return br_value(arguments, "trace") || br_value(arguments, "indices-file") ||
           br_value(arguments, "offsets-file");
}

static bitroof_status parse_tables(const char *text, br_integers *tables, br_error *error)
{
    tables->items = calloc(strlen(text) + 1, sizeof *tables->items);
    if (!tables->items)
        return br_no_memory(error);
    do {
        char item[32];
        text += strspn(text, " ");
        const size_t length = strcspn(text, ",");
        snprintf(item, sizeof item, "%.*s", (int)length, text);
        uint64_t table;
        if (br_parse_unsigned(item, &table, error) != BITROOF_OK || table >= BR_TBE_MAX_FEATURES)
            return br_invalid(error, "'%s' is not a table's number; they count from 0", item);
        tables->items[tables->count++] = (int64_t)table;
        text += length;
    } while (*text++);
    return BITROOF_OK;
}

static bitroof_status read_source(const br_arguments *arguments, br_trace_source *source)
{
    const char *whole = br_value(arguments, "trace"), *tables = br_value(arguments, "tables");
    const char *indices = br_value(arguments, "indices-file");
    source->path = whole ? whole : indices;
    source->offsets_path = br_value(arguments, "offsets-file");
    if (whole && indices)
        return br_invalid(arguments->error,
                          "name either a whole trace, or --indices-file and --offsets-file");
    if (!source->path)
        return br_invalid(arguments->error, "--offsets-file needs --indices-file");
    BR_TRY(br_read_size(arguments, "tbe-num-tables", &source->T));
    BR_TRY(br_read_size(arguments, "tbe-batch-size", &source->B));
    BR_TRY(br_read_size(arguments, "max-rows", &source->max_rows));
    return tables ? br_blame_argument(arguments, "tables",
                                      parse_tables(tables, &source->tables, arguments->error))
                  : BITROOF_OK;
}

bitroof_status br_select_trace(const br_arguments *arguments, bool may_lack_offsets,
                               br_trace *trace)
{
    *trace = (br_trace){0};
    br_trace_source source = {.may_lack_offsets = may_lack_offsets};
    bitroof_status status = read_source(arguments, &source);
    if (status == BITROOF_OK) {
        br_show_progress(NAN, "reading the trace");
        status = br_load_trace(&source, trace, arguments->error);
    }
    free(source.tables.items);
    BR_TRY(status);
    if (trace->lacks_shape && trace->request.offsets.count > 2)
        return br_invalid(arguments->error,
                          "%s: does not say how many tables its %" PRId64
                          " bags belong to; give --tbe-num-tables or --tbe-batch-size",
                          source.offsets_path ? source.offsets_path : source.path,
                          trace->request.offsets.count - 1);
    if (trace->folded_tables)
        br_caveat("--max-rows folded %" PRId64 " of %" PRId64 " tables, so their rows repeat more "
                  "often than in the trace",
                  trace->folded_tables, trace->request.features);
    return BITROOF_OK;
}
