/* What Linux says about this machine and this process's share of it. `root` is "" except in tests,
 * which lay out their own /proc and /sys below it. */
#ifndef BR_CPU_SYSTEM_H
#define BR_CPU_SYSTEM_H

#include "core/backend.h"

/* The CPUs in the affinity mask, capped by the cgroup's quota. */
int br_usable_threads(const char *root);

/* What can be allocated and touched without swapping or meeting a cgroup or address-space limit. */
int64_t br_available_memory(const char *root);

/* The data caches that `threads` threads can use together. Returns their number, at least 1. */
int br_read_caches(const char *root, int threads, br_cache caches[BR_MAX_CACHES]);

#endif
