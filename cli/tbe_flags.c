/* The flags that tbe_options.c reads, and their names in older versions of FBGEMM. */
#include "cli/tbe_options.h"

const br_flag br_tbe_option_flags[] = {
    {"emb-weights-dtype", "DTYPE,..",
     .help =
         "Of the tables: fp32 (the default), fp16, bf16, or with no backward pass fp8, nfp8, int8, "
         "int4, int2, or PyTorch's fused8, fused4 and fused2."},
    {"emb-output-dtype", "DTYPE,..", .help = "fp32 (the default), fp16 or bf16."},
    {"emb-pooling-mode", "MODE", .help = "sum (the default), mean or none."},
    {"emb-bounds-check", "MODE",
     .help = "0 fatal, 1 warning (the default), 2 ignore or 3 none. " BR_BOUNDS_VARIABLE
             " overrides it."},
    {"emb-stochastic-rounding", NULL, .help = "Round trained fp16 and bf16 rows at random."},
    {"emb-op-type", "TYPE",
     .help = "split (the default) trains the rows, and dense only stores their gradient."},
    {"emb-location", "PLACE",
     .help = "device (the default), or host memory that a GPU reads over the bus: managed, or "
             "host, which "
             "is pinned. On a CPU, host is device."},
    {"emb-uvm-host-mapped", NULL,
     .help = "Pin and map managed tables, so that they may be larger than the GPU's memory."},
    {"row-wise", NULL, .help = "Train with row-wise Adagrad, which is the default."},
    {"no-row-wise", NULL, .help = "Train with plain Adagrad."},
    {"weighted-num-requires-grad", "N",
     .help = "How many features' weights get a gradient. The default is all."},
    {"bench-iterations", "N",
     .help = "Time exactly this many passes, instead of up to --max-time."},
    {"bench-warmup-iterations", "N", .help = "Add this many untimed passes before them."},
    {"bench-num-requests", "N",
     .help =
         "The distinct requests to cycle through. The default, -1, is enough to leave the cache."},
    {"bench-flush-gpu-cache-size", "MIB",
     .help = "On a GPU, any size above 0 means --cache flush."},
    {0}};

const br_alias br_tbe_early_aliases[] = {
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
const br_alias br_tbe_other_aliases[] = {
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
    {"emb-cache-dtype", BR_NO_MEANING, "DTYPE", NULL},
    {"cache-precision", BR_NO_MEANING, "DTYPE", NULL},
    {"cache-load-factor", BR_NO_MEANING, "SHARE", NULL},
    {"ssd-prefix", BR_NO_MEANING, "PATH", NULL},
    {"upload-perf-data", BR_NO_MEANING, NULL, NULL},
    {"alpha", BR_REFUSED, "ALPHA", NEWER_GENERATOR},
    {"reuse", BR_REFUSED, "SHARE", NEWER_GENERATOR},
    {0}};
