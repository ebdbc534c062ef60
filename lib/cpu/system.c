#include "cpu/system.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { TEXT_BYTES = 8192, MAX_CPUS = 8192 };

/* Reads a short file. A missing one reads as empty, so this avoids stdio, which needs memory. */
__attribute__((format(printf, 2, 3))) static const char *read_text(char text[TEXT_BYTES],
                                                                   const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    size_t length = 0;
    for (ssize_t got; file >= 0 && (got = read(file, text + length, TEXT_BYTES - 1 - length)) > 0;)
        length += (size_t)got;
    text[length] = '\0';
    if (file >= 0)
        close(file);
    return text;
}

/* The number after `label`, or -1 where there is none: cgroups spell "no limit" as max or -1. */
static int64_t number_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    if (!found)
        return -1;
    char *end;
    const long long number = strtoll(found + strlen(label), &end, 10);
    return end == found + strlen(label) ? -1 : number;
}

static int64_t read_number(const char *folder, const char *file, const char *label)
{
    char text[TEXT_BYTES];
    return number_after(read_text(text, "%s/%s", folder, file), label);
}

static bool lists_controller(const char *list, const char *controller)
{
    char padded[256], wanted[32];
    snprintf(padded, sizeof padded, ",%.*s,", (int)strcspn(list, ":"), list);
    snprintf(wanted, sizeof wanted, ",%s,", controller);
    return strstr(padded, wanted) != NULL;
}

typedef int64_t limit_reader(const char *folder);

/* A limit on any ancestor binds too. In a container the upper part of the path may not exist. */
static int64_t tightest_on_path(const char *mount, char *path, limit_reader *read_limit)
{
    int64_t tightest = INT64_MAX;
    for (char *slash = path; slash;) {
        char folder[PATH_MAX];
        if (snprintf(folder, sizeof folder, "%s%s", mount, path) < PATH_MAX)
            tightest = br_min(tightest, read_limit(folder));
        slash = strrchr(path, '/');
        if (slash)
            *slash = '\0';
    }
    return tightest;
}

/* Lines of /proc/self/cgroup read "id:controllers:path". Version 2 names no controller. */
static int64_t cgroup_limit(const char *root, const char *controller, limit_reader *read_limit)
{
    char text[TEXT_BYTES], mount[PATH_MAX], *rest = NULL;
    read_text(text, "%s/proc/self/cgroup", root);
    int64_t tightest = INT64_MAX;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *list = strchr(line, ':'), *path = list ? strchr(list + 1, ':') : NULL;
        if (!path || (path != list + 1 && !lists_controller(list + 1, controller)))
            continue;
        snprintf(mount, sizeof mount, "%s/sys/fs/cgroup/%s", root,
                 path == list + 1 ? "" : controller);
        tightest = br_min(tightest, tightest_on_path(mount, path + 1, read_limit));
    }
    return tightest;
}

static int64_t cpu_quota(const char *folder)
{
    int64_t quota = read_number(folder, "cpu.max", ""),
            period = read_number(folder, "cpu.max", " ");
    if (period <= 0) {
        quota = read_number(folder, "cpu.cfs_quota_us", "");
        period = read_number(folder, "cpu.cfs_period_us", "");
    }
    /* Rounded down: a thread more would be throttled in the middle of a timing. */
    return quota > 0 && period > 0 ? br_max(quota / period, 1) : INT64_MAX;
}

static int64_t memory_headroom(const char *folder)
{
    static const struct {
        const char *limit, *usage, *file_cache[2];
    } versions[] = {
        {"memory.max", "memory.current", {"\ninactive_file ", "\nactive_file "}},
        {"memory.limit_in_bytes",
         "memory.usage_in_bytes",
         {"\ntotal_inactive_file ", "\ntotal_active_file "}},
    };
    for (int i = 0; i < BR_COUNT(versions); i++) {
        const int64_t limit = read_number(folder, versions[i].limit, "");
        if (limit < 0)
            continue;
        int64_t used = read_number(folder, versions[i].usage, "");
        for (int list = 0; list < 2; list++) /* the kernel reclaims these before it kills */
            used -= br_max(read_number(folder, "memory.stat", versions[i].file_cache[list]), 0);
        return br_max(limit - br_max(used, 0), 0);
    }
    return INT64_MAX;
}

typedef struct affinity {
    cpu_set_t sets[MAX_CPUS / CPU_SETSIZE];
} affinity;

static affinity read_affinity(void)
{
    affinity mask = {0};
    if (sched_getaffinity(0, sizeof mask.sets, mask.sets) != 0)
        CPU_SET_S(0, sizeof mask.sets, mask.sets);
    return mask;
}

int br_usable_threads(const char *root)
{
    const affinity mask = read_affinity();
    return (int)br_min(CPU_COUNT_S(sizeof mask.sets, mask.sets),
                       cgroup_limit(root, "cpu", cpu_quota));
}

int64_t br_available_memory(const char *root)
{
    int64_t available = read_number(root, "proc/meminfo", "MemAvailable:") * BR_KIB;
    if (available < 0)
        available = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < INT64_MAX) {
        const int64_t mapped = read_number(root, "proc/self/status", "VmSize:") * BR_KIB;
        available = br_min(available, br_max((int64_t)limit.rlim_cur - mapped, 0));
    }
    return br_min(available, cgroup_limit(root, "memory", memory_headroom));
}

static int64_t cache_field(const char *root, int cpu, int index, const char *field)
{
    char text[TEXT_BYTES];
    read_text(text, "%s/sys/devices/system/cpu/cpu%d/cache/index%d/%s", root, cpu, index, field);
    return strcmp(field, "type") == 0 ? text[0] : number_after(text, "");
}

/* Instances of a cache are told apart by the first CPU that shares each. */
static int count_instances(const char *root, const affinity *mask, int index, int at_most)
{
    affinity seen = {0};
    int instances = 0;
    for (int cpu = 0; cpu < MAX_CPUS && instances < at_most; cpu++) {
        if (!CPU_ISSET_S(cpu, sizeof mask->sets, mask->sets))
            continue;
        const int64_t first = cache_field(root, cpu, index, "shared_cpu_list");
        if (first >= 0 && !CPU_ISSET_S(first, sizeof seen.sets, seen.sets)) {
            CPU_SET_S(first, sizeof seen.sets, seen.sets);
            instances++;
        }
    }
    return instances ? instances : 1;
}

int br_read_caches(const char *root, int threads, br_cache caches[BR_MAX_CACHES])
{
    const affinity mask = read_affinity();
    int cpu = 0, count = 0;
    while (!CPU_ISSET_S(cpu, sizeof mask.sets, mask.sets))
        cpu++;
    for (int index = 0; count < BR_MAX_CACHES; index++) {
        const int64_t kib = cache_field(root, cpu, index, "size");
        if (kib <= 0)
            break;
        if (cache_field(root, cpu, index, "type") != 'I') /* not "Instruction" */
            caches[count++] =
                (br_cache){(int)cache_field(root, cpu, index, "level"),
                           kib * BR_KIB * count_instances(root, &mask, index, threads)};
    }
    if (count > 0)
        return count;
    /* Some sandboxes hide the caches. Assume those of a common server core. */
    caches[0] = (br_cache){1, 32 * BR_KIB * threads};
    caches[1] = (br_cache){2, 512 * BR_KIB * threads};
    caches[2] = (br_cache){3, br_max(32, 2 * (int64_t)threads) * BR_MIB};
    return 3;
}
