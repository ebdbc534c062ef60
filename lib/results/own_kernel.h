/* A caller's kernel, checked, and in the form that the harness takes. */
#ifndef BR_RESULTS_OWN_KERNEL_H
#define BR_RESULTS_OWN_KERNEL_H

#include "measure/roofs.h"

#include <bitroof/measure.h>

typedef struct br_own_kernel {
    bitroof_context *context;
    const bitroof_kernel *given;
    br_cost cost;
} br_own_kernel;

/* The candidate refers to `kernel`, and that to `given`. */
bitroof_status br_adopt_kernel(bitroof_context *context, const bitroof_kernel *given,
                               br_cache_mode cache, br_own_kernel *kernel, br_candidate *candidate);

#endif
