/* Checks passes over the job's own request against sums in double precision. They share no code
 * with the kernels beyond the scalar codecs. */
#ifndef BR_BENCH_TBE_CHECK_H
#define BR_BENCH_TBE_CHECK_H

#include "bench/random.h"
#include "bench/tbe_job.h"
#include "core/backend.h"

typedef struct br_tbe_check {
    bitroof_context *context;
    const br_tbe_job *job;
    const br_random *random;
    const bitroof_tables *tables;
    bitroof_format format;   /* of their rows */
    bitroof_matrix values;   /* the output, or its gradient */
    float *weight_gradients; /* or NULL */
} br_tbe_check;

/* Each calls `pass`, which must poison its output and then make one pass. */

/* Every value must have been written, and sampled bags are compared. sqnr_db is against the rows
 * before they were rounded. */
bitroof_status br_check_tbe_forward(const br_tbe_check *check, br_work *pass, void *user,
                                    double *sqnr_db);

/* Compares sampled rows, their state and
 * their weights' gradients with what they were before. */
bitroof_status br_check_tbe_backward(const br_tbe_check *check, br_work *pass, void *user);

/* For those two. */

/* The spacing of fp32, relative to the value, at most. */
#define BR_FP32_SPACING 0x1p-23

/* A row of a matrix on the device. `sizes` gets the magnitudes that were added to make each value,
 * and may be NULL. */
bitroof_status br_read_tbe_row(bitroof_context *context, const bitroof_matrix *matrix, int64_t row,
                               double *values, double *sizes);
bitroof_status br_read_table_row(const br_tbe_check *check, int table, bitroof_table_part part,
                                 int64_t row, double *values, double *sizes);

/* The gap between a wide format's neighbours around the value, at most. */
double br_spacing_near(bitroof_format format, double value);

/* What multiplies a lookup's row in its bag. */
double br_lookup_factor(const br_tbe_check *check, int64_t position, int64_t bag_length);

/* Unlike br_check_written it lets infinities pass, since a long bag can overflow fp16. */
bitroof_status br_check_all_written(bitroof_context *context, const bitroof_matrix *matrix,
                                    const char *what);

/* Sample `index` of `samples` among `count` things: the first, the last, and one from each stretch
 * between. */
int64_t br_spread_sample(int64_t index, int64_t samples, int64_t count);

/* The feature that has a bag, and the bag that has a position. */
const br_tbe_feature *br_feature_of_bag(const br_tbe_job *job, int64_t bag);
int64_t br_bag_of_position(const br_tbe_job *job, int64_t position);

#endif
