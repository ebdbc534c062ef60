#include "cli/sweep_flags.h"

#include "catalog/model_source.h"

const br_flag br_measure_flags[] = {
    {"shard", "I/N",
     "Take share I of N, counting from 0, or with auto that of this task in a Slurm job array. "
     "`bitroof report` merges the shares.",
     BR_READ_BY(br_parse_shard, sweep.share.shard)},
    {"resume", NULL, "Keep the rows that --output already holds, and add only the others.",
     BR_INTO(switch, output.resume)},
    {"cache", "MODE,..",
     "rotate (the default) cycles through buffers that outgrow the cache, hot reuses one set, and "
     "flush evicts before each call.",
     BR_INTO(list, sweep.rig.cache_modes), BR_AMONG(br_cache_mode_names, "cache mode")},
    {"rotating-size", "BYTES",
     "What rotate cycles through, such as 512MiB. The default is four times the last-level cache.",
     BR_INTO(bytes, sweep.rig.rotating_bytes)},
    {"max-time", "SECONDS", "How long to sample each timing. The default is 1.",
     BR_INTO(seconds, sweep.rig.max_time_s)},
    {"seed", "N", "Of the random inputs. The default is 0.", BR_INTO(unsigned, sweep.rig.seed)},
    {"dry-run", NULL, "Say how many rows, how much memory and how long it would take.",
     BR_INTO(switch, output.dry_run)},
    {0}};

const br_flag *const br_timing_flags = br_measure_flags + 2; /* past --shard and --resume */

const br_flag br_gemm_flags[] = {
    {"disable-fast-accum", NULL, "On a GPU, sum fp8 products in full precision, which is slower.",
     BR_INTO(switch, sweep.rig.no_fast_accum)},
    {"no-cuda-graph", NULL, "On a GPU, launch each call from the host, and include that time.",
     BR_INTO(switch, sweep.rig.no_cuda_graph)},
    {0}};

/* The shards of one sweep may differ in these. */
static const char *const incidental[] = {"shard",   "resume",   "output",     "json",      "plot",
                                         "dry-run", "max-time", "export-csv", "output-dir"};

/* These change a row without changing its workload. Result files hold a digest of them, in this
 * order. */
static const char *const unspelled[BR_UNSPELLED_SETTINGS] = {
    "like", "fuse-layers", "disable-fast-accum", "tables", "max-rows"};

const br_sweep_options *br_sweep_options_of(br_arguments *arguments, const char *command)
{
    static const char *request[2 * BR_MAX_FLAGS + 2];
    br_options *options = &arguments->options;
    br_share_options *share = &options->sweep.share;
    int words = 0;
    request[words++] = command;
    for (int i = 0; i < arguments->count; i++) {
        const char *name = arguments->flags[i].name, *value = arguments->flags[i].value;
        const int setting = br_find_name(BR_NAMES(unspelled), name);
        if (setting >= 0)
            share->unspelled[setting] = value;
        if (value && br_find_name(BR_NAMES(incidental), name) < 0) {
            request[words++] = name;
            request[words++] = value;
        }
    }
    request[words] = NULL;
    share->request = request;
    const char *model = options->shapes.model;
    share->preset = model && br_find_name(br_model_preset_names(), model) >= 0 ? model : NULL;
    options->sweep.rig.target = options->target;
    return &options->sweep;
}
