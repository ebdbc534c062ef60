/* The command ends with a message when a small allocation fails, so no caller checks for that.
 * These definitions take the place of the allocator's for every library in the process, libc too.
 * A job's large buffers come from posix_memalign and mmap, whose failure is an ordinary error. */
#include "cli/console.h"
#include "io/output_folder.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#ifndef BR_SANITIZED /* the sanitizers must keep their own allocator */

#define EXPORTED __attribute__((visibility("default")))

enum { LARGEST_SLAB_BYTES = 1 << 16 }; /* the largest page size */

static struct {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
} real;

/* The first allocation comes before any thread starts. False while the search itself allocates,
 * which it does in older versions of glibc, and can do without. */
static bool find_real_allocator(void)
{
    static bool has_started;
    if (!has_started) {
        has_started = true;
        real.calloc = dlsym(RTLD_NEXT, "calloc");
        real.realloc = dlsym(RTLD_NEXT, "realloc");
        real.posix_memalign = dlsym(RTLD_NEXT, "posix_memalign");
        real.malloc = dlsym(RTLD_NEXT, "malloc");
    }
    return real.malloc;
}

/* The caller may hold any of libc's locks, so this runs no exit handlers. An output that is not
 * finished has no name yet. If cleaning up needs memory that is not there either, it is cut short.
 */
static void *or_give_up(void *block)
{
    static atomic_flag has_told = ATOMIC_FLAG_INIT;
    static _Thread_local bool is_cleaning_up;
    if (block)
        return block;
    if (!is_cleaning_up) {
        while (atomic_flag_test_and_set(&has_told))
            pause(); /* another thread is ending the command */
        is_cleaning_up = true;
        br_clear_progress();
        fputs("bitroof: out of memory\n", stderr);
        br_remove_staging_folder();
    }
    _exit(2);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */
EXPORTED void *malloc(size_t bytes)
{
    return find_real_allocator() ? or_give_up(real.malloc(bytes)) : NULL;
}

EXPORTED void *calloc(size_t count, size_t bytes)
{
    return find_real_allocator() ? or_give_up(real.calloc(count, bytes)) : NULL;
}

EXPORTED void *realloc(void *old, size_t bytes)
{
    void *block = find_real_allocator() ? real.realloc(old, bytes) : NULL;
    return bytes ? or_give_up(block) : block;
}

/* GLib cuts its small objects from slabs that it gets here. */
EXPORTED int posix_memalign(void **block, size_t alignment, size_t bytes)
{
    const int code = find_real_allocator() ? real.posix_memalign(block, alignment, bytes) : ENOMEM;
    if (code == ENOMEM && bytes <= LARGEST_SLAB_BYTES)
        or_give_up(NULL);
    return code;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

#endif
