/* The cache modes: copies of a candidate's buffers to rotate through, and a sweep that evicts. */
#ifndef BR_MEASURE_CACHE_H
#define BR_MEASURE_CACHE_H

#include "measure/candidate.h"

typedef struct br_rotation {
    const br_candidate *candidate;
    int64_t sets, next;
    int64_t touched_bytes; /* by one call */
    int64_t set_bytes;     /* with the padding that aligns each buffer */
    int64_t offsets[BR_MAX_BUFFERS];
    int64_t sweep_bytes; /* 0 unless the mode is flush */
    uint8_t *memory;     /* the copies or the sweep; NULL where neither is needed */
} br_rotation;

/* Large enough to leave nothing else in the caches, and a size that a memory probe takes. */
int64_t br_beyond_cache_bytes(const br_device_info *device);

br_rotation br_plan_rotation(const br_candidate *candidate, const br_measure_options *options);
int64_t br_rotation_bytes(const br_rotation *rotation);

/* Allocates and fills. Stop it even after a failure. */
bitroof_status br_start_rotation(br_rotation *rotation);
void br_stop_rotation(br_rotation *rotation);

void br_next_buffers(br_rotation *rotation, void *buffers[BR_MAX_BUFFERS]);

/* Reads the sweep. Reading leaves no dirty lines for the timed call to write back. */
bitroof_status br_evict(const br_rotation *rotation);

#endif
