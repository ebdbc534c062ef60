/* Cuts a request into runs of bags that kernels can take, whatever its offsets hold. */
#ifndef BR_CPU_BAGS_H
#define BR_CPU_BAGS_H

#include "cpu/backend.h"

/* Where an offset is bad, points the lookup at a repaired copy in the workspace. Adds the faults to
 * `tally`, unless that is NULL. */
bitroof_status br_repair_offsets(bitroof_context *context, br_lookup *lookup, br_faults *tally);

/* The remaining functions need sound offsets. */

/* The part of a segment from one bag of the request up to another. */
br_bag_job br_bags_between(const br_lookup *lookup, const br_segment *segment, int64_t first,
                           int64_t end);

typedef void br_bag_visitor(const br_bag_job *bags, int feature, void *user);

/* Shares all bags among the threads, by their lookups. */
bitroof_status br_visit_bags(bitroof_context *context, const br_lookup *lookup,
                             br_bag_visitor *visit, void *user);

/* Adds each bad index to the tally, on one thread. */
void br_tally_bad_indices(const br_lookup *lookup, br_faults *tally);

#endif
