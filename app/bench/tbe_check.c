#include "bench/tbe_check.h"

#include <inttypes.h>
#include <math.h>

enum { MAX_SAMPLES = 512, LEAST_SAMPLES = 4, VALUES_TO_READ = 1 << 22 };

/* Where a quantized row keeps its scale and bias. */
static const struct quantized_layout {
    bitroof_format format, field_format;
    bool fields_come_first;
} layouts[] = {{BITROOF_FUSED8, BITROOF_FP32, false}, {BITROOF_FUSED4, BITROOF_FP16, false},
               {BITROOF_FUSED2, BITROOF_FP16, false}, {BITROOF_NBIT8, BITROOF_FP16, true},
               {BITROOF_NBIT4, BITROOF_FP16, true},   {BITROOF_NBIT2, BITROOF_FP16, true}};

/* Gives the scale and the bias, and returns the codes. */
static const uint8_t *open_row(const br_format *format, const uint8_t *row, int64_t cols,
                               double fields[2])
{
    for (const struct quantized_layout *at = layouts; at < layouts + BR_COUNT(layouts); at++) {
        if (at->format != format->id)
            continue;
        const br_format *field = br_format_of(at->field_format);
        const size_t bytes = (size_t)field->bits / 8;
        const uint8_t *stored = at->fields_come_first ? row : row + br_format_bytes(format, cols);
        for (size_t i = 0; i < 2; i++) {
            uint32_t code = 0;
            memcpy(&code, stored + i * bytes, bytes);
            fields[i] = br_decode(field, code);
        }
        return at->fields_come_first ? row + 2 * bytes : row;
    }
    return row;
}

static bitroof_status read_row(bitroof_context *context, const bitroof_matrix *matrix, int64_t row,
                               double *values, double *sizes)
{
    const br_format *format = br_format_of(matrix->format);
    const int64_t bytes = br_tbe_row_bytes(matrix->format, matrix->cols);
    g_autofree uint8_t *stored = g_malloc((size_t)bytes);
    BR_TRY(br_device_copy(context, stored, (uint8_t *)matrix->data + row * bytes, bytes));
    double fields[2] = {1, 0};
    const uint8_t *codes = open_row(format, stored, matrix->cols, fields);
    for (int64_t col = 0; col < matrix->cols; col++) {
        const uint32_t code = br_load_code(format, codes, col);
        const double scaled =
            format->family == BR_FAMILY_FUSED ? code * fields[0] : br_decode(format, code);
        values[col] = scaled + fields[1];
        if (sizes)
            sizes[col] = fabs(scaled) + fabs(fields[1]);
    }
    return BITROOF_OK;
}

bitroof_status br_read_table_row(const br_tbe_check *check, int table, bitroof_table_part part,
                                 int64_t row, double *values, double *sizes)
{
    bitroof_matrix view = {.size = sizeof view};
    BR_TRY(bitroof_tables_get_view(check->context, check->tables, table, part, &view));
    return read_row(check->context, &view, row, values, sizes);
}

double br_spacing_near(bitroof_format format, double value)
{
    if (format == BITROOF_FP16)
        return fmax(fabs(value) * 0x1p-10, 0x1p-24);
    return fmax(fabs(value) * (format == BITROOF_BF16 ? 0x1p-7 : BR_FP32_SPACING), 0x1p-126);
}

double br_lookup_factor(const br_tbe_check *check, int64_t position, int64_t length)
{
    float weight = 1;
    if (check->job->is_weighted)
        br_random_values(check->random, BR_TBE_WEIGHTS_TENSOR, position, 1, &weight);
    return check->job->settings.pooling == BITROOF_POOLING_MEAN ? weight / (double)length : weight;
}

int64_t br_spread_sample(int64_t index, int64_t samples, int64_t count)
{
    if (index == 0 || index == samples - 1)
        return index ? count - 1 : 0;
    const int64_t stretch = count / samples,
                  first = stretch * index + br_min(index, count % samples);
    return first + (int64_t)(br_random_bits(0, (uint64_t)index) % (uint64_t)stretch);
}

/* With batch sizes that vary, the output holds for each rank, for each feature, its bags. */
static int64_t rank_major_index(const br_tbe_job *job, int64_t feature, int64_t bag)
{
    const br_tbe_request *request = &job->request;
    for (int64_t rank = 0, index = 0;; rank++) {
        for (int64_t i = 0; i < request->features; i++) {
            const int64_t bags = request->batch_sizes[i * request->ranks + rank];
            if (i == feature && bag < bags)
                return index + bag * job->features[i].dim;
            bag -= i == feature ? bags : 0;
            index += bags * job->features[i].dim;
        }
    }
}

static br_tbe_sum sum_of_bag(const br_tbe_job *job, int64_t bag)
{
    const br_tbe_request *request = &job->request;
    int64_t feature = 0;
    while (bag >= request->first_bags[feature + 1])
        feature++;
    const int64_t own = bag - request->first_bags[feature];
    return (br_tbe_sum){
        &job->features[feature], own, br_id_at(&request->offsets, bag), br_bag_length(request, bag),
        job->varies_batch ? rank_major_index(job, feature, own)
                          : own * job->value_cols + job->features[feature].first_col};
}

br_tbe_sum br_sum_with_lookup(const br_tbe_job *job, int64_t position)
{
    int64_t low = 0;
    for (int64_t high = br_bag_count(&job->request); high - low > 1;) {
        const int64_t middle = low + (high - low) / 2;
        *(br_id_at(&job->request.offsets, middle) <= position ? &low : &high) = middle;
    }
    const br_tbe_sum bag = sum_of_bag(job, low);
    return job->settings.pooling == BITROOF_POOLING_NONE
               ? (br_tbe_sum){bag.feature, bag.bag, position, 1, position * bag.feature->dim}
               : bag;
}

/* The bound holds for any order of the sum. */
static bitroof_status check_sum(const br_tbe_check *check, br_tbe_sum sum, br_power *total)
{
    const br_format *format = br_format_of(check->values.format);
    const int table = sum.feature->table;
    const int64_t dim = sum.feature->dim;
    g_autofree float *drawn = g_new(float, dim);
    g_autofree double *row = g_new0(double, 5 * dim);
    double *row_sizes = row + dim, *expected = row + 2 * dim, *sizes = row + 3 * dim,
           *unrounded = row + 4 * dim;
    for (int64_t position = sum.first; position < sum.first + sum.length; position++) {
        const int64_t index = br_id_at(&check->job->request.indices, position);
        if (index < 0)
            continue;
        BR_TRY(br_read_table_row(check, table, BITROOF_TABLE_ROWS, index, row, row_sizes));
        br_random_values(check->random, BR_TBE_FIRST_TABLE_TENSOR + table, index * dim, dim, drawn);
        const double factor = br_lookup_factor(check, position, sum.length);
        for (int64_t col = 0; col < dim; col++) {
            expected[col] += factor * row[col];
            sizes[col] += fabs(factor) * row_sizes[col];
            unrounded[col] += factor * drawn[col];
        }
    }
    const bitroof_matrix output =
        bitroof_dense((uint8_t *)check->values.data + br_tbe_row_bytes(format->id, sum.value_index),
                      format->id, 1, dim);
    BR_TRY(read_row(check->context, &output, 0, row, NULL));
    for (int64_t col = 0; col < dim; col++) {
        const double found = row[col];
        const double bound = (double)(sum.length + 4) * BR_FP32_SPACING * sizes[col] +
                             br_spacing_near(format->id, expected[col]);
        if (!(fabs(found - expected[col]) <= bound) &&
            !(isinf(found) && fabs(expected[col]) + bound > format->max))
            return br_wrong_result(
                check->context,
                "column %" PRId64 " of bag %" PRId64 " of feature %td is %.9g, not %.9g", col,
                sum.bag, sum.feature - check->job->features, found, expected[col]);
        br_add_power(total, unrounded[col], found);
    }
    return BITROOF_OK;
}

bitroof_status br_check_tbe_forward(const br_tbe_check *check, double *sqnr_db)
{
    const br_tbe_job *job = check->job;
    BR_TRY(check->pass(check->each));
    /* A long bag can overflow fp16. */
    BR_TRY(br_check_written(check->context, "the output", &check->values, true));
    const bool pools = job->settings.pooling != BITROOF_POOLING_NONE;
    const int64_t lookups = job->request.indices.count,
                  sums = pools ? br_bag_count(&job->request) : lookups;
    const int64_t values_in_each = br_size_product(lookups / br_max(sums, 1) + 1, job->widest_dim);
    const int64_t samples =
        br_min(sums, br_max(br_min(VALUES_TO_READ / values_in_each, MAX_SAMPLES), LEAST_SAMPLES));
    br_power total = {0};
    for (int64_t i = 0; i < samples; i++) {
        const int64_t number = br_spread_sample(i, samples, sums);
        BR_TRY(check_sum(check, pools ? sum_of_bag(job, number) : br_sum_with_lookup(job, number),
                         &total));
    }
    *sqnr_db = br_sqnr_db_of(total);
    return BITROOF_OK;
}
