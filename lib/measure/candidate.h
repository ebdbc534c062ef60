/* What the harness is given: a function with its buffers, and the limits for timing it. */
#ifndef BR_MEASURE_CANDIDATE_H
#define BR_MEASURE_CANDIDATE_H

#include "core/device.h"
#include "core/error.h"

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

#endif
