/* The flags of every command that runs a sweep. */
#include "catalog/model_source.h"
#include "cli/command.h"
#include "io/number.h"

#include <inttypes.h>
#include <stdlib.h>

#define OR_BY_HAND "; give --shard I/N instead"
enum { MAX_SHARDS = 100000 };

/* A NULL `fallback` makes the variable required. */
static bitroof_status read_variable(const char *name, const char *fallback, uint64_t *value,
                                    br_error *error)
{
    const char *text = getenv(name);
    if (!text && !fallback)
        return br_invalid(error, "auto needs a Slurm job array, and %s is not set" OR_BY_HAND,
                          name);
    return br_blame(error, name, br_parse_unsigned(text ? text : fallback, value, error));
}

static bitroof_status read_job_array(uint64_t *index, uint64_t *count, br_error *error)
{
    uint64_t task, first, last, stride;
    BR_TRY(read_variable("SLURM_ARRAY_TASK_ID", NULL, &task, error));
    BR_TRY(read_variable("SLURM_ARRAY_TASK_COUNT", NULL, count, error));
    BR_TRY(read_variable("SLURM_ARRAY_TASK_MIN", "0", &first, error));
    BR_TRY(read_variable("SLURM_ARRAY_TASK_MAX", "0", &last, error));
    BR_TRY(read_variable("SLURM_ARRAY_TASK_STEP", "1", &stride, error));
    if (stride == 0 || task < first || (task - first) % stride ||
        (last && (last - first) / stride + 1 != *count))
        return br_invalid(error, "auto needs a job array that is one range, as in --array=0-7, and "
                                 "this one has gaps" OR_BY_HAND);
    *index = (task - first) / stride;
    return BITROOF_OK;
}

static bitroof_status read_fraction(const char *text, uint64_t *index, uint64_t *count,
                                    br_error *error)
{
    g_auto(GStrv) parts = g_strsplit(text, "/", 2);
    if (g_strv_length(parts) != 2 || br_parse_unsigned(parts[0], index, error) != BITROOF_OK ||
        br_parse_unsigned(parts[1], count, error) != BITROOF_OK)
        return br_invalid(error, "'%.40s' is neither I/N, as in 0/4, nor auto", text);
    return BITROOF_OK;
}

static bitroof_status read_shard(const char *text, void *shard, br_error *error)
{
    uint64_t index, count;
    BR_TRY(br_same_name(text, "auto") ? read_job_array(&index, &count, error)
                                      : read_fraction(text, &index, &count, error));
    if (count == 0 || count > MAX_SHARDS)
        return br_invalid(error, "there must be 1 to %d shards", MAX_SHARDS);
    if (index >= count)
        return br_invalid(error, "shards count from 0, so the last of %" PRIu64 " is %" PRIu64,
                          count, count - 1);
    *(br_sweep_shard *)shard = (br_sweep_shard){(int64_t)index, (int64_t)count};
    return BITROOF_OK;
}

const br_flag br_share_flags[] = {
    {"shard", "I/N",
     "Take share I of N, counting from 0, or with auto that of this task in a Slurm job array. "
     "`bitroof report` merges the shares.",
     BR_READ_BY(read_shard, sweep.share.shard)},
    {"resume", NULL, "Keep the rows that --output already holds, and add only the others.",
     BR_INTO(switch, output.resume)},
    {0}};

const br_flag br_timing_flags[] = {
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

void br_complete_sweep_options(const br_command *command, br_arguments *arguments)
{
    static const char *request[2 * BR_MAX_FLAGS + 2];
    br_options *options = &arguments->options;
    br_share_options *share = &options->sweep.share;
    int words = 0;
    request[words++] = command->name;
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
}
