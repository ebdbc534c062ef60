/* Counts how often each value occurs, in memory that grows with the distinct values only. */
#ifndef BR_EMBEDDINGS_TALLY_H
#define BR_EMBEDDINGS_TALLY_H

#include "embeddings/request.h"

typedef struct br_count {
    int64_t value, count; /* a free slot has a count of 0 */
} br_count;

/* A hash table of our own, because a trace has millions of rows and GLib's cannot prefetch them.
 * Zero is empty. */
typedef struct br_tally {
    br_count *slots;
    int64_t capacity, distinct, total;
} br_tally;

/* `count` is at least 1. */
bitroof_status br_add_to_tally(br_tally *tally, int64_t value, int64_t count, br_error *error);

/* Leaves out pruned rows. */
bitroof_status br_tally_rows(br_tally *tally, const br_ids *indices, br_error *error);

/* Adds one tally to another. All that `from` is good for afterwards is to be freed. */
bitroof_status br_pour_tally(br_tally *from, br_tally *to, br_error *error);

void br_free_tally(br_tally *tally);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(br_tally, br_free_tally)

#endif
