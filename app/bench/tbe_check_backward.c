/* One scan of the request finds every contribution to a few watched rows. */
#include "bench/tbe_check.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SAMPLES = 48, FILTER_SIZE = 1 << 12 };

/* Arrays of the widest dim. The first four are each watched row's own. */
enum { ROW, STATE, GRADIENT, SLACK, OWN_ARRAYS, NEW_ROW = 0, NEW_STATE, SHARED_ARRAYS };

typedef struct watched_row {
    int table;
    int64_t row, dim;
    int64_t contributions;
    int64_t position; /* of the lookup whose weight's gradient is checked, or -1 */
    double weight_gradient, weight_gradient_slack;
    double *arrays[OWN_ARRAYS];
} watched_row;

typedef struct checker {
    const br_tbe_check *check;
    bitroof_table_part state_part;
    int count;
    watched_row rows[2 * SAMPLES];
    double *shared[SHARED_ARRAYS];
    float *drawn;
} checker;

static bitroof_status read_both(const checker *self, const watched_row *row, double *values,
                                double *state)
{
    BR_TRY(br_read_table_row(self->check, row->table, BITROOF_TABLE_ROWS, row->row, values, NULL));
    return br_read_table_row(self->check, row->table, self->state_part, row->row, state, NULL);
}

static bitroof_status watch(checker *self, const br_tbe_feature *feature, int64_t number,
                            int64_t position)
{
    watched_row *row = &self->rows[self->count++];
    row->table = feature->table;
    row->row = number;
    row->dim = feature->dim;
    row->position = position;
    return read_both(self, row, row->arrays[ROW], row->arrays[STATE]);
}

/* The rows of some lookups, and the row after each, which no lookup may name. */
static bitroof_status watch_rows(checker *self)
{
    const br_tbe_job *job = self->check->job;
    const br_ids *indices = &job->request->indices;
    const int64_t samples = br_min(SAMPLES, indices->count);
    for (int64_t i = 0; i < samples; i++) {
        const int64_t position = br_spread_sample(i, samples, indices->count);
        const br_tbe_feature *feature = br_feature_of_bag(job, br_bag_of_position(job, position));
        const int64_t row = br_id_at(indices, position);
        if (row >= 0)
            BR_TRY(watch(self, feature, row, position));
        BR_TRY(watch(self, feature, (row + 1) % job->layout.tables[feature->table].rows, -1));
    }
    return BITROOF_OK;
}

/* The output's gradient for a lookup, as it was rounded. Returns the length of its bag. */
static int64_t draw_gradient(const checker *self, const br_tbe_feature *feature, int64_t position)
{
    const br_tbe_job *job = self->check->job;
    const br_format *format = br_format_of(self->check->values.format);
    const int64_t bag = br_bag_of_position(job, position);
    const int64_t first = job->settings.pooling == BITROOF_POOLING_NONE
                              ? position * feature->dim
                              : br_pooled_value_index(job, feature, bag - feature->first_bag);
    br_random_values(self->check->random, BR_TBE_GRADIENT_TENSOR, first, feature->dim, self->drawn);
    for (int64_t col = 0; format->id != BITROOF_FP32 && col < feature->dim; col++)
        self->drawn[col] = br_decode(format, br_encode(format, self->drawn[col], false));
    return br_id_at(&job->request->offsets, bag + 1) - br_id_at(&job->request->offsets, bag);
}

static void expect_weight_gradient(const checker *self, watched_row *row, int64_t bag_length)
{
    const bool is_mean = self->check->job->settings.pooling == BITROOF_POOLING_MEAN;
    for (int64_t col = 0; col < row->dim; col++) {
        const double term =
            self->drawn[col] * row->arrays[ROW][col] / (is_mean ? (double)bag_length : 1);
        row->weight_gradient += term;
        row->weight_gradient_slack += (double)(row->dim + 4) * BR_FP32_SPACING * fabs(term);
    }
}

/* An addition errs by a share of its term and of the sum so far. */
static void contribute(checker *self, const br_tbe_feature *feature, int64_t position,
                       int64_t number)
{
    int64_t bag_length = 0;
    for (watched_row *row = self->rows; row < self->rows + self->count; row++) {
        if (row->table != feature->table || row->row != number)
            continue;
        bag_length = bag_length ? bag_length : draw_gradient(self, feature, position);
        const double factor = br_lookup_factor(self->check, position, bag_length);
        for (int64_t col = 0; col < row->dim; col++) {
            const double term = factor * self->drawn[col], sum = row->arrays[GRADIENT][col] += term;
            row->arrays[SLACK][col] += 2 * BR_FP32_SPACING * (fabs(term) + fabs(sum));
        }
        row->contributions++;
        if (position == row->position && feature->has_weight_gradients)
            expect_weight_gradient(self, row, bag_length);
    }
}

static void scan_feature(checker *self, const br_tbe_feature *feature)
{
    const br_tbe_request *request = self->check->job->request;
    bool may_be_watched[FILTER_SIZE] = {false}, has_any = false;
    for (const watched_row *row = self->rows; row < self->rows + self->count; row++)
        if (row->table == feature->table)
            has_any = may_be_watched[row->row % FILTER_SIZE] = true;
    const int64_t end = br_id_at(&request->offsets, feature->first_bag + feature->bags);
    for (int64_t at = br_id_at(&request->offsets, feature->first_bag); has_any && at < end; at++) {
        const int64_t number = br_id_at(&request->indices, at);
        if (may_be_watched[(uint64_t)number % FILTER_SIZE])
            contribute(self, feature, at, number);
    }
}

static bitroof_status expect(const checker *self, const watched_row *row, const char *what,
                             double found, double expected, double bound)
{
    if (fabs(found - expected) <= bound)
        return BITROOF_OK;
    return br_fail(br_error_of(self->check->context), BITROOF_WRONG_RESULT,
                   "row %" PRId64 " of table %d, which is looked up %" PRId64
                   " times, has %s of %.9g, not %.9g",
                   row->row, row->table, row->contributions, what, found, expected);
}

/* Each value of Adagrad's state grows by the mean square of the columns that share it. */
static bitroof_status compare_squares(const checker *self, const watched_row *row, int64_t sharing)
{
    const double *gradient = row->arrays[GRADIENT], *slack = row->arrays[SLACK];
    for (int64_t i = 0; i < row->dim / sharing; i++) {
        double expected = row->arrays[STATE][i], bound = 0;
        for (int64_t col = i * sharing; col < (i + 1) * sharing; col++) {
            expected += gradient[col] * gradient[col] / (double)sharing;
            bound += (2 * fabs(gradient[col]) + slack[col]) * slack[col] / (double)sharing;
        }
        bound += (double)(sharing + 4) * br_spacing_near(BITROOF_FP32, expected);
        BR_TRY(expect(self, row, "a state", self->shared[NEW_STATE][i], expected,
                      row->contributions ? bound : 0));
    }
    return BITROOF_OK;
}

static bitroof_status compare_adagrad(const checker *self, const watched_row *row,
                                      bitroof_format format)
{
    const int64_t sharing = row->dim / br_tbe_state_cols(self->check->job, row->dim);
    BR_TRY(compare_squares(self, row, sharing));
    for (int64_t col = 0; col < row->dim; col++) {
        const double rate =
            BR_TBE_LEARNING_RATE / (sqrt(self->shared[NEW_STATE][col / sharing]) + BR_TBE_EPSILON);
        const double move = rate * row->arrays[GRADIENT][col];
        const double expected = row->arrays[ROW][col] - move;
        const double bound = rate * row->arrays[SLACK][col] + br_spacing_near(format, expected) +
                             4 * BR_FP32_SPACING * (fabs(move) + fabs(expected));
        BR_TRY(expect(self, row, "a value", self->shared[NEW_ROW][col], expected,
                      row->contributions ? bound : 0));
    }
    return BITROOF_OK;
}

static bitroof_status compare_dense(const checker *self, const watched_row *row)
{
    for (int64_t col = 0; col < row->dim; col++) {
        BR_TRY(expect(self, row, "a value", self->shared[NEW_ROW][col], row->arrays[ROW][col], 0));
        BR_TRY(expect(self, row, "a gradient", self->shared[NEW_STATE][col],
                      row->arrays[GRADIENT][col], row->arrays[SLACK][col]));
    }
    return BITROOF_OK;
}

static bitroof_status compare_row(const checker *self, const watched_row *row)
{
    const br_tbe_check *check = self->check;
    bitroof_context *context = check->context;
    BR_TRY(read_both(self, row, self->shared[NEW_ROW], self->shared[NEW_STATE]));
    BR_TRY(self->state_part == BITROOF_TABLE_GRADIENT ? compare_dense(self, row)
                                                      : compare_adagrad(self, row, check->format));
    if (!check->weight_gradients || row->position < 0)
        return BITROOF_OK;
    float found;
    BR_TRY(br_device_copy(context, &found, check->weight_gradients + row->position, sizeof found));
    return expect(self, row, "a weight with a gradient", found, row->weight_gradient,
                  row->weight_gradient_slack);
}

static bitroof_status check_step(checker *self, br_work *pass, void *user)
{
    const br_tbe_check *check = self->check;
    const br_tbe_job *job = check->job;
    BR_TRY(watch_rows(self));
    BR_TRY(pass(user));
    for (int64_t i = 0; i < job->layout.feature_count; i++)
        scan_feature(self, &job->features[i]);
    for (int i = 0; i < self->count; i++)
        BR_TRY(compare_row(self, &self->rows[i]));
    if (!check->weight_gradients)
        return BITROOF_OK;
    const bitroof_matrix all =
        bitroof_dense(check->weight_gradients, BITROOF_FP32, 1, job->request->indices.count);
    return br_check_all_written(check->context, &all, "the weights' gradient");
}

bitroof_status br_check_tbe_backward(const br_tbe_check *check, br_work *pass, void *user)
{
    const size_t dim = (size_t)check->job->widest_dim;
    const bool is_dense = check->job->settings.optimizer == BITROOF_OPTIMIZER_DENSE;
    checker self = {.check = check,
                    .state_part = is_dense ? BITROOF_TABLE_GRADIENT : BITROOF_TABLE_SQUARES,
                    .drawn = calloc(dim, sizeof(float))};
    double *memory =
        calloc(dim, (BR_COUNT(self.rows) * OWN_ARRAYS + SHARED_ARRAYS) * sizeof *memory);
    double *next = memory;
    for (int i = 0; memory && i < SHARED_ARRAYS; i++, next += dim)
        self.shared[i] = next;
    for (int i = 0; memory && i < BR_COUNT(self.rows) * OWN_ARRAYS; i++, next += dim)
        self.rows[i / OWN_ARRAYS].arrays[i % OWN_ARRAYS] = next;
    const bitroof_status status = memory && self.drawn ? check_step(&self, pass, user)
                                                       : br_no_memory(br_error_of(check->context));
    free(memory);
    free(self.drawn);
    return status;
}
