/* This machine's devices, opened once for each instruction set and thread count. */
#ifndef BR_CATALOG_TARGETS_H
#define BR_CATALOG_TARGETS_H

#include "io/list.h"
#include "private.h"

enum { BR_MAX_TARGETS = 48 };

typedef struct br_target {
    bitroof_context *context;
    br_roofs roofs;     /* once br_load_roofs has run */
    struct br_fit *fit; /* then too; NULL where `calibrate --fit` has not */
} br_target;

typedef struct br_targets {
    int count;
    br_target items[BR_MAX_TARGETS];
} br_targets;

extern const char *const br_isa_names[4];

typedef struct br_target_options {
    const char *device; /* NULL is the CPU */
    br_list isas;       /* indices of br_isa_names. None is the best */
    br_list threads;    /* none is all that are usable */
} br_target_options;

/* Refuses more than BR_MAX_TARGETS combinations, and any at all for a device that is no CPU. */
bitroof_status br_check_cpu_options(const br_target_options *options, bool is_cpu, br_error *error);

/* Whether a value of --device is cpu, cuda or cuda:N, rather than a preset or a file. */
bool br_names_local_device(const char *device);

/* The threads that this process may use. */
int br_default_threads(void);

/* Close them even after a failure. */
bitroof_status br_open_targets(const br_target_options *options, br_targets *targets,
                               br_error *error);
void br_close_targets(br_targets *targets);

/* "<name>, avx2, 2 threads", without what differs between the targets. */
void br_describe_targets(const br_targets *targets, char *text, size_t size);

#endif
