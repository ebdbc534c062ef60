/* `bench tbe`, `trace fit` and `trace generate`, which share the flags of a workload. */
#include "bench/tbe.h"
#include "bench/tbe_results.h"
#include "cli/command.h"
#include "embeddings/trace_commands.h"

/* A config, its rows and its bags. A trace replaces these, but not the tables' flags. */
static const br_flag request_flags[] = {
    {"tbe-config", "FILE", "FBGEMM's workload file, JSON or YAML. Flags override its fields.",
     BR_INTO(text, tbe.config_path)},
    {"tbe-num-tables", "T", "The number of features. The default is 32.", BR_INTO(text, tbe.T)},
    {"tbe-num-embeddings", "E", "The rows of each table. The default is 100000.",
     BR_INTO(text, tbe.E)},
    {"tbe-num-embeddings-list", "E,..", "The rows for each feature. It sets T too.",
     BR_INTO(text, tbe.Es)},
    {"tbe-embedding-specs", "SPECS", "The physical tables, as '(E,D),(E,D)'.",
     BR_INTO(text, tbe.embedding_specs)},
    {"tbe-feature-table-map", "N,..",
     "The table that each feature reads, counting from 0. It sets T if no other flag does.",
     BR_INTO(text, tbe.feature_table_map)},
    {"tbe-max-indices", "N", "Only checked: with both lists, it must be the sum of the rows - 1.",
     BR_INTO(text, tbe.max_indices)},
    {"tbe-batch-size", "B", "The bags of each feature. The default is 512.", BR_INTO(text, tbe.B)},
    {"tbe-batch-sizes-list", "B,..", "The bags for each feature.", BR_INTO(text, tbe.Bs)},
    {"tbe-batch-vbe-sigma", "SIGMA", "Draw B for each feature and rank.",
     BR_INTO(text, tbe.sigma_B)},
    {"tbe-batch-vbe-dist", "NAME", "normal (the default), or uniform from B to SIGMA.",
     BR_INTO(text, tbe.B_dist)},
    {"tbe-batch-vbe-ranks", "R", "The number of ranks, which drawing B needs.",
     BR_INTO(text, tbe.ranks)},
    {"tbe-pooling-size", "L", "The lookups in each bag. The default is 20.", BR_INTO(text, tbe.L),
     BR_TYPED_INTO(tbe.typed.L)},
    {"pooling-list", "L,..", "The mean length for each feature. Fractions are kept.",
     BR_INTO(text, tbe.Ls)},
    {"tbe-pooling-vl-sigma", "SIGMA", "Draw L for each bag.", BR_INTO(text, tbe.sigma_L)},
    {"tbe-pooling-vl-dist", "NAME", "normal (the default), or uniform from L to SIGMA.",
     BR_INTO(text, tbe.L_dist)},
    {"tbe-indices-hitters", "[P,..]", "The probabilities of the hottest rows.",
     BR_INTO(text, tbe.hitters)},
    {"tbe-indices-zipf", "Q S", "Any other row k weighs (k + Q)^-S. The default is 0.1 0.1.",
     BR_INTO(text, tbe.zipf)},
    {"tbe-indices-dtype", "BITS", "32 or 64 (the default).", BR_INTO(text, tbe.index_dtype)},
    {"tbe-offsets-dtype", "BITS", "32 or 64 (the default).", BR_INTO(text, tbe.offset_dtype)},
    {0}};

static const br_flag table_flags[] = {
    {"tbe-embedding-dim", "D", "The columns of each table. The default is 128.",
     BR_INTO(text, tbe.D)},
    {"tbe-embedding-dim-list", "D,..", "The columns for each feature.", BR_INTO(text, tbe.Ds)},
    {"tbe-mixed-dim", NULL, "Draw each table's columns from D/2 to 3D/2.",
     BR_INTO(maybe, tbe.mixed_dim)},
    {"tbe-weighted", NULL, "Give each lookup an fp32 weight.", BR_INTO(maybe, tbe.weighted)},
    {0}};

static const br_flag trace_flags[] = {
    {"trace", "FILE", "A .pt or .pt.gz file with (indices, offsets, lengths).",
     BR_INTO(text, tbe.trace_path)},
    {"indices-file", "FILE", "A trace's indices, as one tensor.", BR_INTO(text, tbe.indices_path)},
    {"offsets-file", "FILE", "Their offsets. --tbe-num-tables or --tbe-batch-size gives the shape.",
     BR_INTO(text, tbe.offsets_path)},
    {"tables", "N,..", "Keep these tables of the trace, in this order. They count from 0.",
     BR_INTO(text, tbe.tables)},
    {"max-rows", "E", "Fold the trace's larger tables: take each index modulo E.",
     BR_INTO(size, tbe.max_rows)},
    {0}};

static const br_alias trace_aliases[] = {{"requests_data_file", BR_FLAG_ALIAS, "FILE", "trace"},
                                         {0}};

static const br_flag bench_flags[] = {
    {"emb-weights-dtype", "DTYPE,..",
     "Of the tables: fp32 (the default), fp16, bf16, or with no backward pass fp8, nfp8, int8, "
     "int4, int2, or PyTorch's fused8, fused4 and fused2.",
     BR_INTO(list, tbe.dtypes), BR_AMONG(br_tbe_dtypes, "dtype"), .fallback = "fp32"},
    {"emb-output-dtype", "DTYPE,..", "fp32 (the default), fp16 or bf16.",
     BR_INTO(list, tbe.outputs), BR_AMONG(br_tbe_dtypes, "dtype"), .fallback = "fp32"},
    {"emb-pooling-mode", "MODE", "sum (the default), mean or none.", BR_INTO(text, tbe.pooling)},
    {"emb-bounds-check", "MODE",
     "0 fatal, 1 warning (the default), 2 ignore or 3 none. " BR_BOUNDS_VARIABLE " overrides it.",
     BR_INTO(text, tbe.bounds_check)},
    {"emb-stochastic-rounding", NULL, "Round trained fp16 and bf16 rows at random.",
     BR_INTO(switch, tbe.stochastic_rounding)},
    {"emb-op-type", "TYPE",
     "split (the default) trains the rows, and dense only stores their gradient.",
     BR_INTO(text, tbe.op_type)},
    {"emb-location", "PLACE",
     "device (the default), or host memory that a GPU reads over the bus: managed, or host, which "
     "is pinned. On a CPU, host is device.",
     BR_INTO(text, tbe.location)},
    {"emb-uvm-host-mapped", NULL,
     "Pin and map managed tables, so that they may be larger than the GPU's memory.",
     BR_INTO(switch, tbe.host_mapped), BR_TYPED_INTO(tbe.typed.host_mapped)},
    {"row-wise", NULL, "Train with row-wise Adagrad, which is the default.",
     BR_INTO(maybe, tbe.row_wise)},
    {"no-row-wise", NULL, "Train with plain Adagrad.", BR_INTO(switch, tbe.no_row_wise)},
    {"weighted-num-requires-grad", "N",
     "How many features' weights get a gradient. The default is all.",
     BR_INTO(text, tbe.features_with_gradients)},
    {"bench-iterations", "N", "Time exactly this many passes, instead of up to --max-time.",
     BR_INTO(text, tbe.passes), BR_TYPED_INTO(tbe.typed.passes)},
    {"bench-warmup-iterations", "N", "Add this many untimed passes before them.",
     BR_INTO(text, tbe.warm_up_passes)},
    {"bench-num-requests", "N",
     "The distinct requests to cycle through. The default, -1, is enough to leave the cache.",
     BR_INTO(text, tbe.requests)},
    {"bench-flush-gpu-cache-size", "MIB", "On a GPU, any size above 0 means --cache flush.",
     BR_INTO(text, tbe.flush_mib), BR_TYPED_INTO(tbe.typed.flush_mib)},
    {"bench-export-trace", NULL, "Write the timed passes as Chrome traces.",
     BR_INTO(switch, tbe.exports_timeline)},
    {"bench-trace-url", "FILE", "Their names. The default is " BR_DEFAULT_TIMELINE_URL ".",
     BR_INTO(text, tbe.timeline_url)},
    {"dump-config", "FILE",
     "Also write the workload as FBGEMM's loader reads it, in JSON or YAML. A FILE of - prints it "
     "instead of measuring.",
     BR_INTO(text, tbe.dump_path)},
    {0}};

/* FBGEMM's benchmark checked no bounds by default while it had these names. */
static const br_alias early_aliases[] = {
    {"weights-precision", BR_FLAG_ALIAS, "DTYPE", "emb-weights-dtype"},
    {"output-dtype", BR_FLAG_ALIAS, "DTYPE", "emb-output-dtype"},
    {"stoc", BR_FLAG_ALIAS, NULL, "emb-stochastic-rounding"},
    {"pooling", BR_FLAG_ALIAS, "MODE", "emb-pooling-mode"},
    {"managed", BR_FLAG_ALIAS, "PLACE", "emb-location"},
    {"uvm-host-mapped", BR_FLAG_ALIAS, NULL, "emb-uvm-host-mapped"},
    {"bounds-check-mode", BR_FLAG_ALIAS, "MODE", "emb-bounds-check"},
    {0}};

#define NEWER_GENERATOR "shape the requests with --tbe-indices-hitters and --tbe-indices-zipf"

/* The first are those of the older `device` command, which replays traces. */
static const br_alias other_aliases[] = {
    {"num-tables", BR_FLAG_ALIAS, "T", "tbe-num-tables"},
    {"num-embeddings", BR_FLAG_ALIAS, "E", "tbe-num-embeddings"},
    {"embedding-dim", BR_FLAG_ALIAS, "D", "tbe-embedding-dim"},
    {"batch-size", BR_FLAG_ALIAS, "B", "tbe-batch-size"},
    {"bag-size", BR_FLAG_ALIAS, "L", "tbe-pooling-size"},
    {"mixed", BR_FLAG_ALIAS, NULL, "tbe-mixed-dim"},
    {"weighted", BR_FLAG_ALIAS, NULL, "tbe-weighted"},
    {"dense", BR_FLAG_ALIAS, NULL, "emb-op-type=dense"},
    {"iters", BR_FLAG_ALIAS, "N", "bench-iterations"},
    {"warmup-runs", BR_FLAG_ALIAS, "N", "bench-warmup-iterations"},
    {"num-requests", BR_FLAG_ALIAS, "N", "bench-num-requests"},
    {"flush-gpu-cache-size-mb", BR_FLAG_ALIAS, "MIB", "bench-flush-gpu-cache-size"},
    {"export-trace", BR_FLAG_ALIAS, NULL, "bench-export-trace"},
    {"trace-url", BR_FLAG_ALIAS, "FILE", "bench-trace-url"},
    {"emb-weights-dtype", BR_VALUE_ALIAS, "nbit8", "int8"},
    {"emb-weights-dtype", BR_VALUE_ALIAS, "nbit4", "int4"},
    {"emb-weights-dtype", BR_VALUE_ALIAS, "nbit2", "int2"},
    {"emb-cache-dtype", BR_NO_MEANING, "DTYPE", NULL},
    {"cache-precision", BR_NO_MEANING, "DTYPE", NULL},
    {"cache-load-factor", BR_NO_MEANING, "SHARE", NULL},
    {"ssd-prefix", BR_NO_MEANING, "PATH", NULL},
    {"upload-perf-data", BR_NO_MEANING, NULL, NULL},
    {"alpha", BR_REFUSED, "ALPHA", NEWER_GENERATOR},
    {"reuse", BR_REFUSED, "SHARE", NEWER_GENERATOR},
    {0}};

static bitroof_status check_subcommand(const char *word, br_error *error)
{
    static const char *const names[] = {"device", "device-with-speclist"};
    int index;
    if (strpbrk(word, "./"))
        return br_invalid(
            error, "%s: a trace goes after --trace, and a workload after --tbe-config", word);
    return br_choose_name(BR_NAMES(names), "FBGEMM command", word, &index, error);
}

static bitroof_status run_bench(br_run *run, const br_arguments *arguments)
{
    static const br_flag results[] = {
        {.name = "json"}, {.name = "output"}, {.name = "dry-run"}, {0}};
    br_tbe_options options = arguments->options.tbe;
    options.has_early_flags = br_uses_aliases(arguments, early_aliases);
    if (arguments->operand_count)
        BR_TRY(check_subcommand(arguments->operands[0], &run->error));
    if (g_strcmp0(options.dump_path, "-") == 0)
        BR_TRY(br_refuse_flags(arguments, results, "does not go with --dump-config -"));
    return br_bench_tbe(run, &arguments->options.sweep, &options, stderr);
}

const br_command br_bench_tbe_command = {
    .name = "bench tbe",
    .summary = "Time table-batched embeddings, on FBGEMM's workloads or a recorded trace",
    .usage = "[device] [--tbe-config FILE | --trace FILE] [FLAGS]",
    .examples =
        (const char *const[]){
            "bench tbe",
            "bench tbe --emb-weights-dtype fp32,fp16,int8,int4 --tbe-indices-zipf 1 1.05",
            "bench tbe --tbe-config workload.yaml --tbe-batch-size 2048 --bench-iterations 100",
            "bench tbe --trace fbgemm_t856_bs65536.pt.gz --tables 0,1,2,3 --max-rows 1m", NULL},
    .flags = (const br_flag *const[]){request_flags, table_flags, trace_flags, bench_flags,
                                      br_device_flags, br_cpu_flags, br_share_flags,
                                      br_timing_flags, br_output_flags, NULL},
    .aliases = (const br_alias *const[]){early_aliases, trace_aliases, other_aliases, NULL},
    .operands = 1,
    .run = run_bench,
    .text = &br_bench_tbe_text};

/* The operand stands for a flag that names a file. */
static bitroof_status take_operand(const br_arguments *arguments, const char *flag,
                                   const char **path)
{
    if (arguments->operand_count && *path)
        return br_invalid(arguments->error, "%s is given twice", flag);
    if (arguments->operand_count)
        *path = arguments->operands[0];
    return BITROOF_OK;
}

static const br_flag fit_flags[] = {
    {"output", "FILE",
     "Write the config to a .json or .yaml file, and print the fit instead. An .html file gets a "
     "report of the fit.",
     BR_INTO(text, output.path)},
    {"json", NULL, "Print the fit as JSON.", BR_INTO(switch, output.json)},
    {"tbe-num-tables", "T", "For a trace that does not state its shape.", BR_INTO(text, tbe.T)},
    {"tbe-batch-size", "B", "The same. One of the two is enough.", BR_INTO(text, tbe.B)},
    {"tbe-embedding-dim", "D", "The config's columns, which no trace states. The default is 128.",
     BR_INTO(text, tbe.D)},
    {0}};

static const br_alias fit_aliases[] = {{"indices", BR_FLAG_ALIAS, "FILE", "indices-file"}, {0}};

static bitroof_status run_fit(br_run *run, const br_arguments *arguments)
{
    br_tbe_options options = arguments->options.tbe;
    BR_TRY(take_operand(arguments, "--trace", &options.trace_path));
    if (!br_names_trace(&options))
        return br_invalid(&run->error, "name a trace: bitroof trace fit FILE.pt.gz");
    return br_fit_trace(run, &options);
}

const br_command br_trace_fit_command = {
    .name = "trace fit",
    .summary = "Turn an embedding trace into a workload config that can be shared",
    .usage = "FILE [FLAGS]",
    .examples =
        (const char *const[]){
            "trace fit requests.pt.gz --output workload.json",
            "trace fit --indices-file indices.pt --offsets-file offsets.pt --tbe-num-tables 2",
            "trace fit --indices indices.pt", NULL},
    .flags = (const br_flag *const[]){fit_flags, trace_flags, NULL},
    .aliases = (const br_alias *const[]){fit_aliases, trace_aliases, NULL},
    .operands = 1,
    .own_output = &br_workload_output,
    .output_endings = ".json, .yaml, .yml or .html",
    .run = run_fit,
    .text = &br_trace_fit_text};

static const br_flag generate_flags[] = {
    {"output", "FILE", "The .pt or .pt.gz file to write.", BR_INTO(text, output.path)},
    {"seed", "N", "The same seed gives the same file. The default is 0.",
     BR_INTO(unsigned, tbe.seed)},
    {"indices-only", NULL, "Write one tensor, not (indices, offsets, lengths).",
     BR_INTO(switch, tbe.indices_only)},
    {"json", NULL, "Print JSON instead of text.", BR_INTO(switch, output.json)},
    {0}};

#define ONE_BAG "tbe-pooling-size tbe-num-tables=1 tbe-batch-size=1 indices-only"

static const br_alias generate_aliases[] = {
    {"hitters", BR_FLAG_ALIAS, "[P,..]", "tbe-indices-hitters"},
    {"zipf", BR_FLAG_ALIAS, "Q S", "tbe-indices-zipf"},
    {"max-index", BR_FLAG_ALIAS, "E", "tbe-num-embeddings"},
    {"-e", BR_FLAG_ALIAS, "E", "tbe-num-embeddings"},
    {"num-indices", BR_FLAG_ALIAS, "N", ONE_BAG},
    {"-n", BR_FLAG_ALIAS, "N", ONE_BAG},
    {0}};

static bitroof_status run_generate(br_run *run, const br_arguments *arguments)
{
    br_tbe_options options = arguments->options.tbe;
    if (!run->output.path)
        return br_invalid(&run->error, "name the file to write: --output FILE.pt.gz");
    BR_TRY(take_operand(arguments, "--tbe-config", &options.config_path));
    return br_generate_trace(run, &options);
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
    .flags = (const br_flag *const[]){generate_flags, request_flags, NULL},
    .aliases = (const br_alias *const[]){generate_aliases, NULL},
    .operands = 1,
    .own_output = &br_trace_output,
    .output_endings = ".pt or .pt.gz",
    .run = run_generate,
    .text = &br_trace_generate_text};
