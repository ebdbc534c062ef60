/* The --tbe-* flags, which describe an embedding workload. */
#ifndef BR_CLI_TBE_CONFIG_H
#define BR_CLI_TBE_CONFIG_H

#include "cli/flags.h"
#include "embeddings/config.h"

/* --tbe-config and the flags for rows and bags, which a trace replaces; and those for the tables'
 * dims and the lookups' weights, which it does not. */
extern const br_flag br_tbe_request_flags[], br_tbe_table_flags[];

/* The file that --tbe-config names, or else the default workload, with the flags laid over it and
 * checked. Free the config even after a failure. */
bitroof_status br_select_tbe_config(const br_arguments *arguments, br_tbe_config *config);

/* Fails if a flag describes what a trace has recorded. */
bitroof_status br_refuse_flags_beside_trace(const br_arguments *arguments);

/* Lays the other flags over a config that describes a trace, and checks it. */
bitroof_status br_complete_trace_config(const br_arguments *arguments, br_tbe_config *config);

#endif
