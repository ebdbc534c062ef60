#ifndef BR_CORE_CLOCK_H
#define BR_CORE_CLOCK_H

#include <time.h>

/* Seconds on the host's monotonic clock. */
static inline double br_now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif
