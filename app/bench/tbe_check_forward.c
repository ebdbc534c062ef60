#include "bench/tbe_check.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_SAMPLES = 512, LEAST_SAMPLES = 4, VALUES_TO_READ = 1 << 22 };

/* Arrays of the widest dim. */
enum { ROW, ROW_SIZES, EXPECTED, SIZES, UNROUNDED, FOUND, ARRAYS };

typedef struct checker {
    const br_tbe_check *check;
    double *arrays[ARRAYS];
    float *drawn;
    double signal, noise;
} checker;

/* A bag, or without pooling one of its lookups. */
typedef struct sample {
    const br_tbe_feature *feature;
    int64_t bag; /* among the feature's */
    int64_t first, length;
    int64_t value_index;
} sample;

static sample sample_of(const br_tbe_job *job, int64_t number)
{
    const br_ids *offsets = &job->request->offsets;
    const bool pools = job->settings.pooling != BITROOF_POOLING_NONE;
    const int64_t bag = pools ? number : br_bag_of_position(job, number);
    const br_tbe_feature *feature = br_feature_of_bag(job, bag);
    sample chosen = {feature, bag - feature->first_bag, number, 1, number * feature->dim};
    if (pools) {
        chosen.first = br_id_at(offsets, bag);
        chosen.length = br_id_at(offsets, bag + 1) - chosen.first;
        chosen.value_index = br_pooled_value_index(job, feature, chosen.bag);
    }
    return chosen;
}

static bitroof_status add_lookup(checker *self, const sample *bag, int64_t position)
{
    const br_tbe_check *check = self->check;
    double *const *arrays = self->arrays;
    const int64_t row = br_id_at(&check->job->request->indices, position), dim = bag->feature->dim;
    if (row < 0)
        return BITROOF_OK;
    BR_TRY(br_read_table_row(check, bag->feature->table, BITROOF_TABLE_ROWS, row, arrays[ROW],
                             arrays[ROW_SIZES]));
    br_random_values(check->random, BR_TBE_FIRST_TABLE_TENSOR + bag->feature->table, row * dim, dim,
                     self->drawn);
    const double factor = br_lookup_factor(check, position, bag->length);
    for (int64_t col = 0; col < dim; col++) {
        arrays[EXPECTED][col] += factor * arrays[ROW][col];
        arrays[SIZES][col] += fabs(factor) * arrays[ROW_SIZES][col];
        arrays[UNROUNDED][col] += factor * self->drawn[col];
    }
    return BITROOF_OK;
}

/* The bound holds for any order of the sum. */
static bitroof_status compare(checker *self, const sample *bag)
{
    const br_tbe_check *check = self->check;
    double *const *arrays = self->arrays;
    for (int64_t col = 0; col < bag->feature->dim; col++) {
        const double expected = arrays[EXPECTED][col], found = arrays[FOUND][col];
        const double bound = (double)(bag->length + 4) * BR_FP32_SPACING * arrays[SIZES][col] +
                             br_spacing_near(check->values.format, expected);
        const br_format *format = br_format_of(check->values.format);
        if (!(fabs(found - expected) <= bound) &&
            !(isinf(found) && fabs(expected) + bound > format->max))
            return br_fail(br_error_of(check->context), BITROOF_WRONG_RESULT,
                           "column %" PRId64 " of bag %" PRId64 " of feature %td is %.9g, not %.9g",
                           col, bag->bag, bag->feature - check->job->features, found, expected);
        self->signal += arrays[UNROUNDED][col] * arrays[UNROUNDED][col];
        self->noise += (found - arrays[UNROUNDED][col]) * (found - arrays[UNROUNDED][col]);
    }
    return BITROOF_OK;
}

static bitroof_status check_sample(checker *self, const sample *bag)
{
    const bitroof_matrix *values = &self->check->values;
    const int64_t dim = bag->feature->dim;
    for (int i = EXPECTED; i <= UNROUNDED; i++)
        memset(self->arrays[i], 0, (size_t)dim * sizeof(double));
    for (int64_t position = bag->first; position < bag->first + bag->length; position++)
        BR_TRY(add_lookup(self, bag, position));
    const bitroof_matrix own =
        bitroof_dense((uint8_t *)values->data + br_tbe_row_bytes(values->format, bag->value_index),
                      values->format, 1, dim);
    BR_TRY(br_read_tbe_row(self->check->context, &own, 0, self->arrays[FOUND], NULL));
    return compare(self, bag);
}

static bitroof_status check_samples(checker *self)
{
    const br_tbe_job *job = self->check->job;
    const br_tbe_request *request = job->request;
    const int64_t count = job->settings.pooling == BITROOF_POOLING_NONE
                              ? request->indices.count
                              : request->offsets.count - 1;
    const int64_t values_in_each =
        br_size_product(request->indices.count / br_max(count, 1) + 1, job->widest_dim);
    const int64_t samples =
        br_min(count, br_max(br_min(VALUES_TO_READ / values_in_each, MAX_SAMPLES), LEAST_SAMPLES));
    for (int64_t i = 0; i < samples; i++) {
        const sample bag = sample_of(job, br_spread_sample(i, samples, count));
        BR_TRY(check_sample(self, &bag));
    }
    return BITROOF_OK;
}

bitroof_status br_check_tbe_forward(const br_tbe_check *check, br_work *pass, void *user,
                                    double *sqnr_db)
{
    BR_TRY(pass(user));
    BR_TRY(br_check_all_written(check->context, &check->values, "the output"));
    const size_t dim = (size_t)check->job->widest_dim;
    double *memory = calloc(dim * ARRAYS, sizeof *memory);
    checker self = {.check = check, .drawn = calloc(dim, sizeof(float))};
    for (size_t i = 0; memory && i < ARRAYS; i++)
        self.arrays[i] = memory + i * dim;
    const bitroof_status status =
        memory && self.drawn ? check_samples(&self) : br_no_memory(br_error_of(check->context));
    *sqnr_db = 10 * log10(self.signal / self.noise);
    free(memory);
    free(self.drawn);
    return status;
}
