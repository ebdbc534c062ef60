/* What an open device says of itself. */
#ifndef BR_CORE_DEVICE_H
#define BR_CORE_DEVICE_H

#include "core/common.h"

#include <bitroof/tables.h>

/* The kinds of multiplication that have a peak of their own. */
typedef enum br_arithmetic {
    BR_ARITHMETIC_FP32,
    BR_ARITHMETIC_BF16,
    BR_ARITHMETIC_FP8,
    BR_ARITHMETIC_FP4,
    BR_ARITHMETIC_INT8,
    BR_ARITHMETIC_COUNT
} br_arithmetic;

typedef enum br_access { BR_READ, BR_WRITE, BR_COPY, BR_ACCESS_COUNT } br_access;

enum { BR_MAX_CACHES = 3 };

typedef struct br_cache {
    int level;
    int64_t bytes; /* summed over the cores that the context uses */
} br_cache;

typedef struct br_arithmetic_unit {
    const char *instruction; /* NULL where the device cannot multiply the type at all */
    br_arithmetic runs_as;   /* a wider type where it is emulated */
    double sum_error;        /* bounds a sum's error, relative to the sum of the magnitudes */
} br_arithmetic_unit;

/* Scales within the sum can keep a type from its own unit. */
typedef struct br_detour {
    br_arithmetic type;
    bitroof_format block_scales; /* 0 ends a list */
    br_arithmetic runs_as;
} br_detour;

typedef struct br_device_info {
    char id[16]; /* as --device spells it */
    char name[96];
    char isa[16];
    int threads; /* 0 on a GPU */
    int cache_count;
    br_cache caches[BR_MAX_CACHES]; /* innermost first; there is at least one */
    int64_t alignment_bytes;        /* that gives kernels their full speed */
    bool shares_host_memory;
    bool multiplies_transposes; /* GEMM takes a transposed wide view at no cost, so copy none */
    int probe_variants;         /* ways to run a memory probe; the fastest sets the roof */
    int64_t probe_bytes; /* that one sample of a probe must move to outlast the clock's cost */
    br_arithmetic_unit units[BR_ARITHMETIC_COUNT];
    br_detour detours[3];
    double peak_clock_hz; /* 0 where the clock is not read */
    int processors;       /* of a GPU. With the next figure, they tell which model it is */
    double nominal_bytes_per_s;
} br_device_info;

/* `block_scales` is the format of the scales along K, or 0. */
static inline br_arithmetic br_runs_as(const br_device_info *device, br_arithmetic type,
                                       bitroof_format block_scales)
{
    for (int i = 0; i < BR_COUNT(device->detours) && block_scales; i++)
        if (device->detours[i].type == type && device->detours[i].block_scales == block_scales)
            return device->detours[i].runs_as;
    return device->units[type].runs_as;
}

static inline bool br_is_gpu(const br_device_info *device)
{
    return device->threads == 0;
}

static inline int64_t br_last_cache_bytes(const br_device_info *device)
{
    return device->caches[device->cache_count - 1].bytes;
}

/* A block of memory on a device, or on the host within its reach. */
typedef struct br_placed {
    void *memory;
    int64_t bytes;
    bitroof_location location;
} br_placed;

/* Issues some operations on a device. */
typedef bitroof_status br_work(void *user);

#endif
