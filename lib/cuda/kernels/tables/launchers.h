/* The launchers of the embedding tables' kernels. All but the first need sound offsets. */
#ifndef BR_CUDA_KERNELS_TABLES_LAUNCHERS_H
#define BR_CUDA_KERNELS_TABLES_LAUNCHERS_H

#include "cuda/kernels/launchers.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "core/lookup.h"
#include "core/optimizer.h"

/* Writes what each offset counts as. The tally may be NULL. */
cudaError_t br_launch_offset_repair(br_launch_site site, const br_lookup *lookup, int64_t *repaired,
                                    br_reduction_state *state, br_faults *tally);
cudaError_t br_launch_index_check(br_launch_site site, const br_lookup *lookup,
                                  br_reduction_state *state, br_faults *tally);

cudaError_t br_launch_pool(br_launch_site site, const br_lookup *lookup);
cudaError_t br_launch_gather(br_launch_site site, const br_lookup *lookup, int variant,
                             unsigned *sink);

/* What one lookup adds to the gradient of its row. */
typedef struct __attribute__((aligned(16))) br_contribution {
    int64_t first_value; /* in elements of the output's gradient */
    float weight;
    int table;
} br_contribution;

/* Tables' positions do not interleave, so a stable sort by row alone brings together all uses of
 * one row of one table. */
typedef struct __attribute__((aligned(8))) br_use {
    uint32_t row, position;
} br_use;

/* The contributions to one row. With a count of 0, they were summed into hot row `first`. */
typedef struct __attribute__((aligned(16))) br_run {
    uint32_t row;
    int table;
    uint32_t first, count;
} br_run;

typedef struct br_progress {
    br_step step;
    unsigned runs, hot_runs;
} br_progress;

/* A backward pass, and the scratch in which each kernel leaves its results for the next. */
typedef struct br_training {
    br_lookup lookup;
    br_backward backward;
    int64_t widest_cols; /* rounded up to a multiple of 4 */
    uint32_t no_row;     /* sorts after every row */
    int64_t hot_length;  /* the contributions that make a row hot */
    bool has_fused_rows;

    br_progress *progress;
    br_contribution *by_position, *by_row;
    br_use *uses, *spare_uses;
    float *divisors; /* of the weights' gradients, or 0 where there is none */
    uint32_t *sort_counts;
    br_run *runs, *hot_runs;
    float *hot_sums, *wide_sums;
} br_training;

/* In the order in which they run. The first also begins the step, and takes an empty request. */
cudaError_t br_launch_listing(br_launch_site site, const br_training *job);
cudaError_t br_launch_weighing(br_launch_site site, const br_training *job);
cudaError_t br_launch_sort(br_launch_site site, br_training *job); /* may swap the two lists */
cudaError_t br_launch_grouping(br_launch_site site, const br_training *job);
cudaError_t br_launch_hot_sums(br_launch_site site, const br_training *job);
cudaError_t br_launch_update(br_launch_site site, const br_training *job);

int64_t br_sort_count_bytes(int64_t lookups);
int64_t br_wide_sums_bytes(br_launch_site site, const br_training *job);

#ifdef __cplusplus
}
#endif

#endif
