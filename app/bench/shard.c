#include "bench/shard.h"

#include "io/console.h"
#include "io/names.h"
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

bitroof_status br_parse_shard(const char *text, void *shard, br_error *error)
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

/* Sizes recur in a sweep. Each round starts one shard later, or one would get every largest. */
int64_t br_deal_step(int64_t step, int64_t rows, int64_t *loads, int64_t shards)
{
    const int64_t first = (step + step / shards) % shards;
    int64_t lightest = first;
    for (int64_t i = 1; i < shards; i++)
        if (loads[(first + i) % shards] < loads[lightest])
            lightest = (first + i) % shards;
    loads[lightest] += rows;
    return lightest;
}
