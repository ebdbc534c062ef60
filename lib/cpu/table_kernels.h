/* The kernels of embedding tables. Each call works on one table. */
#ifndef BR_CPU_TABLE_KERNELS_H
#define BR_CPU_TABLE_KERNELS_H

#include "core/lookup.h"
#include "core/optimizer.h"

/* A run of bags. Its offsets are sound, and its indices may not be. */
typedef struct br_bag_job {
    const br_embedding *table;
    br_index_array indices;
    br_index_array offsets; /* without data, each position is a bag of its own */
    const float *weights;
    int64_t first_bag;
    br_view values; /* a row for each bag. It has no data or format in a bare gather */
    bool takes_mean;
    bool bypass_cache; /* the values are whole lines, which the rows would evict anyway */
    bool fetches_to_l1;
} br_bag_job;

/* The first position of a bag, which counts from the job's first. */
static inline int64_t br_bag_start(const br_bag_job *job, int64_t bag)
{
    return job->offsets.data ? br_index_at(job->offsets, job->first_bag + bag)
                             : job->first_bag + bag;
}

/* What one lookup adds to the gradient of its row. */
typedef struct br_contribution {
    uint32_t row;
    float weight;
    const uint8_t *gradient;
} br_contribution;

typedef struct br_update_job {
    const br_embedding *table;
    int table_number;
    const br_step *step;
    const br_format *gradient_format;
    const br_contribution *contributions; /* by row, and within a row by position */
    int64_t count;
    float *sums; /* scratch for one row, in whole cache lines */
    /* One row may take several jobs, between which its sums stay as they are. */
    bool resumes_row;     /* the sums hold the first row's earlier contributions */
    bool leaves_row_open; /* the last row has more to come, and is not updated yet */
} br_update_job;

typedef struct br_table_kernels {
    /* Writes the values, and tells whether an index was bad. */
    bool (*pool)(const br_bag_job *);
    /* The values are gradients. Writes that of each position's weight, except for pruned rows. */
    void (*weigh)(const br_bag_job *, float *weight_gradients);
    void (*update)(const br_update_job *);
    /* Reads the rows, and returns a digest so that it must. */
    uint32_t (*gather)(const br_bag_job *, int variant);
    bool fetches_to_l1; /* what suits the CPU, for the jobs of `pool` */
} br_table_kernels;

#endif
