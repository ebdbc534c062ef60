/* A device as the roofline sees it. */
#ifndef BR_CATALOG_DEVICE_H
#define BR_CATALOG_DEVICE_H

#include "private.h"

typedef struct br_device {
    const char *id;
    const char *name;
    const char *source;                    /* of the peaks and the bandwidth */
    double ops_per_s[BR_ARITHMETIC_COUNT]; /* dense; 0 where it lacks the type or none is given */
    double bytes_per_s;
    int processors; /* of a GPU. This and the two sizes are 0 where unknown */
    double l2_bytes, capacity_bytes;
    double compute_efficiency, memory_efficiency;
    double launch_s;          /* no kernel takes less */
    const struct br_fit *fit; /* NULL unless it has constants of its own for the expected time */
} br_device;

enum { BR_PRESET_COUNT = 12 };
extern const br_device br_presets[BR_PRESET_COUNT];

/* The preset of a GPU, found by its figures, since one name covers several models. NULL if none. */
const br_device *br_match_preset(int processors, double nominal_bytes_per_s);

/* Measured roofs already include what efficiencies stand for. A GPU keeps the launch floor. */
br_device br_device_from_roofs(const br_roofs *roofs, bool is_gpu);

/* Fails, naming the fields, for figures that no device has together, as when one is off by 1000. */
bitroof_status br_check_plausible(const br_roofs *roofs, bool is_gpu, br_error *error);

#endif
