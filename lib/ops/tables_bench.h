/* What the benchmark needs of a set of tables beyond the public calls. */
#ifndef BR_OPS_TABLES_BENCH_H
#define BR_OPS_TABLES_BENCH_H

#include <bitroof/tables.h>

/* The roof of a lookup: reads every row that the request names, and does nothing else. `variant`
 * is below the device's probe_variants, and the fastest one counts. */
bitroof_status br_tables_gather(bitroof_context *context, bitroof_tables *tables,
                                const bitroof_request *request, int variant);

/* About how much device memory a backward pass keeps for sorting, when the table with the most
 * lookups has `most_in_one_table` of them. */
int64_t br_tables_backward_bytes(const bitroof_context *context, int64_t lookups,
                                 int64_t most_in_one_table);

#endif
