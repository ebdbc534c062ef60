/* Heavy hitters and a Zipf tail, from how often each row occurs. docs/traces.md has the method. */
#ifndef BR_EMBEDDINGS_ESTIMATE_H
#define BR_EMBEDDINGS_ESTIMATE_H

#include "embeddings/tally.h"

enum { BR_MAX_HITTERS = 20 };

typedef struct br_rows_estimate {
    int64_t lookups, distinct;
    int64_t given_rows, rows; /* of the trace's table, and of the one to draw from */
    int hitter_count;
    double hitters[BR_MAX_HITTERS], hitter_share;
    double zipf_q, zipf_s;
    int64_t tail_repeats;     /* lookups of a row that came before. Few of them leave s unsure */
    double expected_distinct; /* among as many lookups that are drawn from the estimate */
    double worst_miss; /* that count's largest relative error, for all lookups or a share of them */
    double kl_bits;
} br_rows_estimate;

/* The table keeps its `rows`, unless no tail over those gives the lookups' distinct rows. */
bitroof_status br_estimate_rows(const br_tally *lookups, int64_t rows, int64_t most_rows,
                                br_rows_estimate *estimate, br_error *error);

#endif
