#include "cli/command.h"
#include "cli/tbe_config.h"
#include "cpu/system.h"
#include "embeddings/generate.h"
#include "embeddings/trace.h"
#include "io/console.h"
#include "report/terminal.h"

#include <math.h>

static const br_flag flags[] = {
    {"output", "FILE", "The .pt or .pt.gz file to write.", BR_INTO(text, output.path)},
    {"seed", "N", .help = "The same seed gives the same file. The default is 0."},
    {"indices-only", NULL, .help = "Write one tensor, not (indices, offsets, lengths)."},
    {"json", NULL, "Print JSON instead of text.", BR_INTO(switch, output.json)},
    {0}};

#define ONE_BAG "tbe-pooling-size tbe-num-tables=1 tbe-batch-size=1 indices-only"

static const br_alias aliases[] = {{"hitters", BR_FLAG_ALIAS, "[P,..]", "tbe-indices-hitters"},
                                   {"zipf", BR_FLAG_ALIAS, "Q S", "tbe-indices-zipf"},
                                   {"max-index", BR_FLAG_ALIAS, "E", "tbe-num-embeddings"},
                                   {"-e", BR_FLAG_ALIAS, "E", "tbe-num-embeddings"},
                                   {"num-indices", BR_FLAG_ALIAS, "N", ONE_BAG},
                                   {"-n", BR_FLAG_ALIAS, "N", ONE_BAG},
                                   {0}};

/* Drawing takes scratch, and then the file is made in memory, with its lengths. */
static bitroof_status check_memory(const br_tbe_config *config, br_error *error)
{
    const int64_t bytes = br_size_product(br_tbe_generation_bytes(config, 1), 2);
    const int64_t available = br_available_memory("");
    if (bytes <= available)
        return BITROOF_OK;
    return br_fail(error, BITROOF_OUT_OF_MEMORY,
                   "this trace needs up to %s of memory, and %s is free; lower T, B or L",
                   br_quantity_of((double)bytes, BR_BYTES).text,
                   br_quantity_of((double)available, BR_BYTES).text);
}

static void note_what_is_lost(const br_tbe_config *config)
{
    bool has_own_dims = config->mixed_dim;
    for (int64_t feature = 0; feature < config->T; feature++)
        has_own_dims |= br_feature_dim(config, feature) != br_default_tbe_config().D;
    if (has_own_dims)
        br_caveat("a trace has no dims, so its replay needs --tbe-embedding-dim or its list");
    if (config->weighted)
        br_caveat("the file has no weights, so its replay needs --tbe-weighted");
    if (br_tbe_table_count(config) < config->T)
        br_caveat("features that share a table each have their own in a trace");
}

static bitroof_status save(br_run *run, const br_tbe_request *request)
{
    const char *path = br_value(run->arguments, "output");
    const bool has_bags = !br_value(run->arguments, "indices-only");
    const br_tbe_request indices_only = {.indices = request->indices};
    br_show_progress(NAN, "writing the trace");
    BR_TRY(br_save_trace(path, has_bags ? request : &indices_only, &run->error));
    br_table *results = &run->report.results;
    br_add_row(results);
    br_put_text(results, "file", path);
    br_put_real(results, "T", has_bags ? (double)request->features : NAN);
    br_put_real(results, "bags", has_bags ? (double)(request->offsets.count - 1) : NAN);
    br_put_integer(results, "lookups", request->indices.count);
    return BITROOF_OK;
}

static bitroof_status generate(br_run *run, const br_tbe_config *config, uint64_t seed)
{
    BR_TRY(check_memory(config, &run->error));
    note_what_is_lost(config);
    br_tbe_request request;
    br_show_progress(NAN, "drawing the trace");
    bitroof_status status = br_generate_tbe_request(config, seed, &request, &run->error);
    if (status == BITROOF_OK)
        status = save(run, &request);
    br_free_tbe_request(&request);
    return status;
}

static bitroof_status run_generate(br_run *run)
{
    br_arguments *arguments = run->arguments;
    if (!br_value(arguments, "output"))
        return br_invalid(&run->error, "name the file to write: --output FILE.pt.gz");
    if (arguments->operand_count)
        BR_TRY(br_set_flag(arguments, "tbe-config", "tbe-config", arguments->operands[0]));
    uint64_t seed = 0;
    BR_TRY(br_read_unsigned(arguments, "seed", &seed));
    br_tbe_config config;
    bitroof_status status = br_select_tbe_config(arguments, &config);
    if (status == BITROOF_OK)
        status = generate(run, &config, seed);
    br_free_tbe_config(&config);
    return status;
}

static void print_summary(const br_run *run)
{
    const br_table *results = &run->report.results;
    const char *path = br_get_text(results, 0, "file");
    const double lookups = br_get_real(results, 0, "lookups");
    if (br_value(run->arguments, "indices-only")) {
        br_print_paragraph(stdout, 2, "Wrote %.0f indices to %s", lookups, path);
        return;
    }
    br_print_paragraph(stdout, 2, "Wrote %.0f indices in %.0f bags to %s, with T = %.0f.", lookups,
                       br_get_real(results, 0, "bags"), path, br_get_real(results, 0, "T"));
    br_print_paragraph(stdout, 2, "Replay it with: bitroof bench tbe --trace %s", path);
}

const br_command br_trace_generate_command = {
    .name = "trace generate",
    .summary = "Turn a workload config into an embedding trace",
    .usage = "[CONFIG] --output FILE [FLAGS]",
    .examples =
        (const char *const[]){
            "trace generate workload.json --output generated.pt.gz",
            "trace generate --tbe-num-tables 4 --tbe-indices-zipf 1 1.05 --output requests.pt",
            "trace generate --hitters 0.2,0.1 --zipf 2 1.1 -e 5000 -n 100000 --output drawn.pt",
            NULL},
    .flags = (const br_flag *const[]){flags, br_tbe_request_flags, NULL},
    .aliases = (const br_alias *const[]){aliases, NULL},
    .operands = 1,
    .own_output = &br_trace_output,
    .output_endings = ".pt or .pt.gz",
    .run = run_generate,
    .print = print_summary};
