#include "cpu/pool.h"

#include "core/clock.h"

#include <fenv.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Waking a sleeping thread takes tens of microseconds, more than a small GEMM. So a thread spins
 * for about the gap between two calls before it sleeps. */
#define SPIN_S 200e-6
/* After this it yields as it spins, in case the thread that it waits for needs the same CPU. */
#define GREEDY_S 10e-6

/* A counter that one thread waits on. It has no lock, so a fork cannot catch it half held. */
typedef struct signal_word {
    _Alignas(BR_CACHE_LINE_BYTES) atomic_uint value;
    atomic_bool sleeping;
} signal_word;

typedef struct worker {
    signal_word start;
    struct br_crew *crew;
    pthread_t thread;
    int index;
} worker;

typedef struct br_crew {
    signal_word finish;
    _Alignas(BR_CACHE_LINE_BYTES) atomic_int_fast64_t next_task;
    atomic_int busy;
    br_task *run; /* NULL tells the workers to end */
    const void *job;
    int64_t count;
    femode_t float_modes; /* the caller's, so that no result depends on who ran a task */
    unsigned fork_generation;
    int started; /* workers 1 to started - 1 have threads; the caller is worker 0 */
    worker workers[];
} br_crew;

static atomic_uint fork_generation;

static void count_fork(void)
{
    atomic_fetch_add(&fork_generation, 1);
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

static void relax(void)
{
#if defined(__x86_64__)
    __asm__ volatile("pause");
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void advance(signal_word *word)
{
    atomic_fetch_add(&word->value, 1);
    if (atomic_load(&word->sleeping))
        syscall(SYS_futex, &word->value, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

static void await_change(signal_word *word, unsigned seen)
{
    const double start_s = br_now_s();
    while (atomic_load(&word->value) == seen) {
        const double waited_s = br_now_s() - start_s;
        if (waited_s < GREEDY_S) {
            relax();
        } else if (waited_s < SPIN_S) {
            sched_yield();
        } else {
            atomic_store(&word->sleeping, true);
            syscall(SYS_futex, &word->value, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
            atomic_store(&word->sleeping, false);
        }
    }
}

static void take_tasks(br_crew *crew, int index)
{
    for (int64_t task = index; task < crew->count; task = atomic_fetch_add(&crew->next_task, 1))
        crew->run(crew->job, task, index);
}

static void *work(void *argument)
{
    worker *self = argument;
    br_crew *crew = self->crew;
    for (unsigned jobs = 0;; jobs++) {
        await_change(&self->start, jobs);
        if (!crew->run)
            return NULL;
        fesetmode(&crew->float_modes);
        take_tasks(crew, self->index);
        if (atomic_fetch_sub(&crew->busy, 1) == 1)
            advance(&crew->finish);
    }
}

static bool is_inherited(const br_crew *crew)
{
    return crew->fork_generation != atomic_load(&fork_generation);
}

void br_pool_stop(br_pool *pool)
{
    br_crew *crew = pool->crew;
    if (crew && !is_inherited(crew)) {
        crew->run = NULL;
        for (int i = 1; i < crew->started; i++)
            advance(&crew->workers[i].start);
        for (int i = 1; i < crew->started; i++)
            pthread_join(crew->workers[i].thread, NULL);
    }
    free(crew);
    pool->crew = NULL;
}

static bitroof_status ensure_crew(br_pool *pool, br_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (pool->crew && !is_inherited(pool->crew))
        return BITROOF_OK;
    br_pool_stop(pool);
    pthread_once(&once, watch_forks);
    const size_t bytes = sizeof(br_crew) + (size_t)pool->threads * sizeof(worker);
    pool->crew = aligned_alloc(BR_CACHE_LINE_BYTES, bytes);
    if (!pool->crew)
        return br_no_memory(error);
    memset(pool->crew, 0, bytes);
    pool->crew->fork_generation = atomic_load(&fork_generation);
    pool->crew->started = 1;
    return BITROOF_OK;
}

/* Workers block every signal, so that the host program's handlers run on its own threads. */
static bitroof_status start_workers(br_crew *crew, int wanted, br_error *error)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int failure = 0;
    while (crew->started < wanted && !failure) {
        worker *next = &crew->workers[crew->started];
        next->crew = crew;
        next->index = crew->started;
        failure = pthread_create(&next->thread, NULL, work, next);
        crew->started += !failure;
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (failure)
        return br_fail(error, BITROOF_SYSTEM_ERROR, "cannot start thread %d of %d (%s); use fewer",
                       crew->started + 1, wanted, strerror(failure));
    return BITROOF_OK;
}

bitroof_status br_pool_run(br_pool *pool, br_task *run, const void *job, int64_t count,
                           br_error *error)
{
    const int workers = (int)br_min(pool->threads, count);
    if (workers <= 1) {
        for (int64_t task = 0; task < count; task++)
            run(job, task, 0);
        return BITROOF_OK;
    }
    BR_TRY(ensure_crew(pool, error));
    br_crew *crew = pool->crew;
    if (crew->started < workers)
        BR_TRY(start_workers(crew, workers, error));
    crew->run = run;
    crew->job = job;
    crew->count = count;
    fegetmode(&crew->float_modes);
    atomic_store(&crew->next_task, workers);
    atomic_store(&crew->busy, workers - 1);
    const unsigned finished = atomic_load(&crew->finish.value);
    for (int i = 1; i < workers; i++)
        advance(&crew->workers[i].start);
    take_tasks(crew, 0);
    await_change(&crew->finish, finished);
    return BITROOF_OK;
}
