/* The --tbe-* flags override the fields of a config. */
#ifndef BR_EMBEDDINGS_OVERRIDES_H
#define BR_EMBEDDINGS_OVERRIDES_H

#include "embeddings/config.h"
#include "embeddings/options.h"

/* The file that the options name, or else the default workload, with the flags laid over it and
 * checked. Free the config even after a failure. */
bitroof_status br_select_tbe_config(const br_tbe_options *options, br_tbe_config *config,
                                    br_error *error);

/* Fails if a flag describes what a trace has recorded. */
bitroof_status br_check_flags_beside_trace(const br_tbe_options *options, br_error *error);

/* Lays the other flags over a config that describes a trace, and checks it. */
bitroof_status br_override_tbe_config(const br_tbe_options *options, br_tbe_config *config,
                                      br_error *error);

#endif
