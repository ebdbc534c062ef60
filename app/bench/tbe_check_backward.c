/* One scan of the request finds every contribution to a few watched rows. */
#include "bench/tbe_check.h"

#include <inttypes.h>
#include <math.h>

enum { SAMPLES = 48, FILTER_SIZE = 1 << 12 };

typedef struct watched_row {
    int table;
    int64_t row, dim;
    int64_t contributions;
    int64_t position; /* of the lookup whose weight's gradient is checked, or -1 */
    double weight_gradient, weight_gradient_slack;
    double *values, *state;   /* before the pass */
    double *gradient, *slack; /* the sum of the contributions, and how much it may err */
} watched_row;

typedef struct checker {
    const br_tbe_check *check;
    bitroof_table_part state_part;
    int count;
    watched_row rows[2 * SAMPLES];
    double *new_values, *new_state; /* of the row that is being compared */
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
    const int64_t dim = feature->dim;
    double *arrays = g_new0(double, 4 * dim);
    *row = (watched_row){feature->table,
                         number,
                         dim,
                         .position = position,
                         .values = arrays,
                         .state = arrays + dim,
                         .gradient = arrays + 2 * dim,
                         .slack = arrays + 3 * dim};
    return read_both(self, row, row->values, row->state);
}

/* The rows of some lookups, and the row after each, which no lookup may name. */
static bitroof_status watch_rows(checker *self)
{
    const br_tbe_job *job = self->check->job;
    const br_ids *indices = &job->request.indices;
    const int64_t samples = br_min(SAMPLES, indices->count);
    for (int64_t i = 0; i < samples; i++) {
        const int64_t position = br_spread_sample(i, samples, indices->count);
        const br_tbe_feature *feature = br_sum_with_lookup(job, position).feature;
        const int64_t row = br_id_at(indices, position);
        if (row >= 0)
            BR_TRY(watch(self, feature, row, position));
        BR_TRY(watch(self, feature, (row + 1) % job->tables[feature->table].rows, -1));
    }
    return BITROOF_OK;
}

/* The output's gradient for a lookup, as it was rounded. Returns the length of its sum. */
static int64_t draw_gradient(const checker *self, int64_t position)
{
    const br_format *format = br_format_of(self->check->values.format);
    const br_tbe_sum sum = br_sum_with_lookup(self->check->job, position);
    const int64_t dim = sum.feature->dim;
    br_random_values(self->check->random, BR_TBE_GRADIENT_TENSOR, sum.value_index, dim,
                     self->drawn);
    for (int64_t col = 0; format->id != BITROOF_FP32 && col < dim; col++)
        self->drawn[col] = br_decode(format, br_encode(format, self->drawn[col], false));
    return sum.length;
}

static void expect_weight_gradient(const checker *self, watched_row *row, int64_t bag_length)
{
    const bool is_mean = self->check->job->settings.pooling == BITROOF_POOLING_MEAN;
    for (int64_t col = 0; col < row->dim; col++) {
        const double term =
            self->drawn[col] * row->values[col] / (is_mean ? (double)bag_length : 1);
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
        bag_length = bag_length ? bag_length : draw_gradient(self, position);
        const double factor = br_lookup_factor(self->check, position, bag_length);
        for (int64_t col = 0; col < row->dim; col++) {
            const double term = factor * self->drawn[col], sum = row->gradient[col] += term;
            row->slack[col] += 2 * BR_FP32_SPACING * (fabs(term) + fabs(sum));
        }
        row->contributions++;
        if (position == row->position && feature->has_weight_gradients)
            expect_weight_gradient(self, row, bag_length);
    }
}

static void scan_feature(checker *self, int64_t index)
{
    const br_tbe_request *request = &self->check->job->request;
    const br_tbe_feature *feature = &self->check->job->features[index];
    bool may_be_watched[FILTER_SIZE] = {false}, has_any = false;
    for (const watched_row *row = self->rows; row < self->rows + self->count; row++)
        if (row->table == feature->table)
            has_any = may_be_watched[row->row % FILTER_SIZE] = true;
    const int64_t end = br_first_lookup(request, index + 1);
    for (int64_t at = br_first_lookup(request, index); has_any && at < end; at++) {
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
    return br_wrong_result(self->check->context,
                           "row %" PRId64 " of table %d, which is looked up %" PRId64
                           " times, has %s of %.9g, not %.9g",
                           row->row, row->table, row->contributions, what, found, expected);
}

/* Each value of Adagrad's state grows by the mean square of the columns that share it. */
static bitroof_status compare_squares(const checker *self, const watched_row *row, int64_t sharing)
{
    const double *gradient = row->gradient, *slack = row->slack;
    for (int64_t i = 0; i < row->dim / sharing; i++) {
        double expected = row->state[i], bound = 0;
        for (int64_t col = i * sharing; col < (i + 1) * sharing; col++) {
            expected += gradient[col] * gradient[col] / (double)sharing;
            bound += (2 * fabs(gradient[col]) + slack[col]) * slack[col] / (double)sharing;
        }
        bound += (double)(sharing + 4) * br_spacing_near(BITROOF_FP32, expected);
        BR_TRY(expect(self, row, "a state", self->new_state[i], expected,
                      row->contributions ? bound : 0));
    }
    return BITROOF_OK;
}

static bitroof_status compare_adagrad(const checker *self, const watched_row *row)
{
    const bitroof_format format = br_tbe_dtype_of(self->check->each)->format;
    const bool is_rowwise =
        self->check->job->settings.optimizer == BITROOF_OPTIMIZER_ROWWISE_ADAGRAD;
    const int64_t sharing = is_rowwise ? row->dim : 1;
    BR_TRY(compare_squares(self, row, sharing));
    for (int64_t col = 0; col < row->dim; col++) {
        const double rate =
            BR_TBE_LEARNING_RATE / (sqrt(self->new_state[col / sharing]) + BR_TBE_EPSILON);
        const double move = rate * row->gradient[col];
        const double expected = row->values[col] - move;
        const double bound = rate * row->slack[col] + br_spacing_near(format, expected) +
                             4 * BR_FP32_SPACING * (fabs(move) + fabs(expected));
        BR_TRY(expect(self, row, "a value", self->new_values[col], expected,
                      row->contributions ? bound : 0));
    }
    return BITROOF_OK;
}

static bitroof_status compare_dense(const checker *self, const watched_row *row)
{
    for (int64_t col = 0; col < row->dim; col++) {
        BR_TRY(expect(self, row, "a value", self->new_values[col], row->values[col], 0));
        BR_TRY(expect(self, row, "a gradient", self->new_state[col], row->gradient[col],
                      row->slack[col]));
    }
    return BITROOF_OK;
}

static bitroof_status compare_row(const checker *self, const watched_row *row)
{
    const br_tbe_check *check = self->check;
    bitroof_context *context = check->context;
    BR_TRY(read_both(self, row, self->new_values, self->new_state));
    BR_TRY(self->state_part == BITROOF_TABLE_GRADIENT ? compare_dense(self, row)
                                                      : compare_adagrad(self, row));
    if (!check->weight_gradients || row->position < 0)
        return BITROOF_OK;
    float found;
    BR_TRY(br_device_copy(context, &found, check->weight_gradients + row->position, sizeof found));
    return expect(self, row, "a weight with a gradient", found, row->weight_gradient,
                  row->weight_gradient_slack);
}

static void free_checker(checker *self)
{
    for (int i = 0; i < self->count; i++)
        g_free(self->rows[i].values);
    g_free(self->new_values);
    g_free(self->new_state);
    g_free(self->drawn);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(checker, free_checker)

bitroof_status br_check_tbe_backward(const br_tbe_check *check)
{
    const br_tbe_job *job = check->job;
    const bool is_dense = job->settings.optimizer == BITROOF_OPTIMIZER_DENSE;
    g_auto(checker) self = {.check = check,
                            .state_part = is_dense ? BITROOF_TABLE_GRADIENT : BITROOF_TABLE_SQUARES,
                            .new_values = g_new0(double, job->widest_dim),
                            .new_state = g_new0(double, job->widest_dim),
                            .drawn = g_new0(float, job->widest_dim)};
    BR_TRY(watch_rows(&self));
    BR_TRY(check->pass(check->each));
    for (int64_t i = 0; i < job->config.T; i++)
        scan_feature(&self, i);
    for (int i = 0; i < self.count; i++)
        BR_TRY(compare_row(&self, &self.rows[i]));
    if (!check->weight_gradients)
        return BITROOF_OK;
    const bitroof_matrix all =
        bitroof_dense(check->weight_gradients, BITROOF_FP32, 1, job->request.indices.count);
    return br_check_written(check->context, "the weights' gradient", &all, true);
}
