/* Checks and times candidates that it knows only as a function and its buffers. docs/measuring.md
 * describes the method. */
#ifndef BR_MEASURE_HARNESS_H
#define BR_MEASURE_HARNESS_H

#include "core/device.h"
#include "core/error.h"
#include "measure/statistics.h"

#include <bitroof/context.h>

typedef enum br_cache_mode { BR_HOT, BR_ROTATE, BR_FLUSH, BR_CACHE_MODE_COUNT } br_cache_mode;

enum { BR_MAX_BUFFERS = 20, BR_POISON_BYTE = 0xFF /* NaN in every wide format */ };

typedef struct br_buffer {
    void *data;
    int64_t bytes; /* a call touches all of them */
    bool is_output;
} br_buffer;

/* Gets the addresses of one set of the buffers. On failure, sets the context's message. */
typedef bitroof_status br_call(void *user, void *const *buffers);

typedef struct br_candidate {
    bitroof_context *context;
    br_cache_mode cache;
    int buffer_count;
    br_buffer buffers[BR_MAX_BUFFERS];
    br_call *run;
    br_call *check; /* sees the outputs of one run that started from poison. May be NULL */
    void *user;
    /* Provides the memory of the cache mode, and keeps it. NULL leaves that to the back end. */
    bitroof_status (*allocate)(void *user, int64_t bytes, void **memory);
    void (*observe)(void *user, double seconds, int64_t calls); /* each sample. May be NULL */
} br_candidate;

typedef struct br_measure_options {
    double max_time_s;        /* for each candidate */
    int64_t rotating_bytes;   /* 0: four times the last-level cache */
    bool (*keep_going)(void); /* asked between samples. NULL never interrupts */
    double (*now_s)(void);    /* the clock of the time limit. NULL is the host's */
    bool with_launches;       /* times with that clock, so a GPU's calls are launched one by one */
    int64_t fixed_samples; /* of one call each, whatever they take. 0 samples until it is known */
    int64_t warm_up_calls; /* before any other warm-up */
} br_measure_options;

typedef struct br_timing {
    br_estimate time_s; /* of one call */
    int64_t samples;
    int64_t footprint_bytes; /* that the timed calls cycle through */
    double mean_s;           /* unlike the median, it includes every disturbance */
    double clock_hz;         /* the mean over the samples, or 0 where it is not read */
    bool had_fixed_samples;
    bool verified; /* the candidate's check ran before it was timed, and passed */
} br_timing;

/* A call that lasts longer is sampled only once. */
#define BR_LONG_CALL_S 10.0

/* A shorter call is timed after an untimed one. Beyond this, what another candidate left behind
 * does not show. */
#define BR_PRIME_BELOW_S 50e-3

/* Checks every candidate, then samples them in turns, so that all see the same disturbances. */
bitroof_status br_measure(const br_candidate *candidates, int count,
                          const br_measure_options *options, br_timing *timings, br_error *error);

/* The device memory that br_measure allocates. Only the buffers' sizes need to be set. */
int64_t br_measure_bytes(const br_candidate *candidates, int count,
                         const br_measure_options *options);

/* The footprint that a candidate's timing will report. */
int64_t br_footprint_bytes(const br_candidate *candidate, const br_measure_options *options);

/* Fails once the user has interrupted. keep_going may be NULL. */
static inline bitroof_status br_check_interrupt(bool (*keep_going)(void), br_error *error)
{
    return !keep_going || keep_going() ? BITROOF_OK : br_fail(error, BR_INTERRUPTED, "interrupted");
}

/* Refuses work that needs more memory than the device has free. */
bitroof_status br_check_memory(bitroof_context *context, int64_t bytes, br_error *error);

#endif
