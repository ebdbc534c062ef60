/* Checks passes over the job's own request against sums in double precision. They share no code
 * with the kernels beyond the scalar codecs. */
#ifndef BR_BENCH_TBE_CHECK_H
#define BR_BENCH_TBE_CHECK_H

#include "bench/check.h"
#include "bench/tbe_session.h"

/* FBGEMM's benchmark trains with these. */
#define BR_TBE_LEARNING_RATE 0.1f
#define BR_TBE_EPSILON 0.1f

typedef struct br_tbe_check {
    const br_case *each;
    bitroof_status (*pass)(const br_case *each); /* poisons its output, and then makes one pass */
    bitroof_context *context;
    const br_tbe_job *job;
    const br_random *random;
    const bitroof_tables *tables;
    bitroof_matrix values;   /* the output, or its gradient */
    float *weight_gradients; /* or NULL */
} br_tbe_check;

/* Every value must have been written, and sampled bags are compared. sqnr_db is against the rows
 * before they were rounded. */
bitroof_status br_check_tbe_forward(const br_tbe_check *check, double *sqnr_db);

/* Compares sampled rows, their state and their weights' gradients with what they were before. */
bitroof_status br_check_tbe_backward(const br_tbe_check *check);

/* The rest is what those two share. */

/* The spacing of fp32, relative to the value, at most. */
#define BR_FP32_SPACING 0x1p-23

/* The gap between a wide format's neighbours around the value, at most. */
double br_spacing_near(bitroof_format format, double value);

/* `sizes` gets the magnitudes that were added to make each value, and may be NULL. */
bitroof_status br_read_table_row(const br_tbe_check *check, int table, bitroof_table_part part,
                                 int64_t row, double *values, double *sizes);

/* The lookups that make one row of the output: a bag, or without pooling one of its lookups. */
typedef struct br_tbe_sum {
    const br_tbe_feature *feature;
    int64_t bag; /* among the feature's */
    int64_t first, length;
    int64_t value_index; /* where its values start in the output */
} br_tbe_sum;

br_tbe_sum br_sum_with_lookup(const br_tbe_job *job, int64_t position);

/* What multiplies a lookup's row in its sum. */
double br_lookup_factor(const br_tbe_check *check, int64_t position, int64_t length);

/* Sample `index` of `samples` among `count` things: the first, the last, and one from each stretch
 * between. */
int64_t br_spread_sample(int64_t index, int64_t samples, int64_t count);

#endif
