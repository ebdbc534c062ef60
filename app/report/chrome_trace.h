/* A timeline in the Trace Event format, which Perfetto and chrome://tracing show. */
#ifndef BR_REPORT_CHROME_TRACE_H
#define BR_REPORT_CHROME_TRACE_H

#include "private.h"

#include <stdio.h>

/* Its text must outlive it, and need no escapes in JSON. */
typedef struct br_event {
    const char *name, *dtype, *isa, *cache;
    int threads;
    int track;
    double start_s, seconds;
    int64_t passes;
} br_event;

/* Zero is empty. */
typedef struct br_timeline {
    int64_t count, capacity;
    br_event *events;
    bool out_of_memory; /* once set, events are missing */
} br_timeline;

void br_add_event(br_timeline *timeline, br_event event);
void br_write_chrome_trace(FILE *stream, const br_timeline *timeline, int process);

#endif
