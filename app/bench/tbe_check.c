#include "bench/tbe_check.h"

#include "bench/check.h"

#include <stdlib.h>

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

bitroof_status br_read_tbe_row(bitroof_context *context, const bitroof_matrix *matrix, int64_t row,
                               double *values, double *sizes)
{
    const br_format *format = br_format_of(matrix->format);
    const int64_t bytes = br_tbe_row_bytes(matrix->format, matrix->cols);
    uint8_t *stored = malloc((size_t)bytes);
    if (!stored)
        return br_no_memory(br_error_of(context));
    const bitroof_status status =
        br_device_copy(context, stored, (uint8_t *)matrix->data + row * bytes, bytes);
    double fields[2] = {1, 0};
    const uint8_t *codes = open_row(format, stored, matrix->cols, fields);
    for (int64_t col = 0; status == BITROOF_OK && col < matrix->cols; col++) {
        const uint32_t code = br_load_code(format, codes, col);
        const double scaled =
            format->family == BR_FAMILY_FUSED ? code * fields[0] : br_decode(format, code);
        values[col] = scaled + fields[1];
        if (sizes)
            sizes[col] = fabs(scaled) + fabs(fields[1]);
    }
    free(stored);
    return status;
}

bitroof_status br_read_table_row(const br_tbe_check *check, int table, bitroof_table_part part,
                                 int64_t row, double *values, double *sizes)
{
    bitroof_matrix view = {.size = sizeof view};
    BR_TRY(bitroof_tables_get_view(check->context, check->tables, table, part, &view));
    return br_read_tbe_row(check->context, &view, row, values, sizes);
}

double br_spacing_near(bitroof_format format, double value)
{
    if (format == BITROOF_FP16)
        return fmax(fabs(value) * 0x1p-10, 0x1p-24);
    return fmax(fabs(value) * (format == BITROOF_BF16 ? 0x1p-7 : BR_FP32_SPACING), 0x1p-126);
}

double br_lookup_factor(const br_tbe_check *check, int64_t position, int64_t bag_length)
{
    float weight = 1;
    if (check->job->is_weighted)
        br_random_values(check->random, BR_TBE_WEIGHTS_TENSOR, position, 1, &weight);
    return check->job->settings.pooling == BITROOF_POOLING_MEAN ? weight / (double)bag_length
                                                                : weight;
}

bitroof_status br_check_all_written(bitroof_context *context, const bitroof_matrix *matrix,
                                    const char *what)
{
    float amax;
    BR_TRY(br_fetch_amax(context, matrix, &amax));
    return isnan(amax) ? br_fail(br_error_of(context), BITROOF_WRONG_RESULT,
                                 "part of %s was not written", what)
                       : BITROOF_OK;
}

int64_t br_spread_sample(int64_t index, int64_t samples, int64_t count)
{
    if (index == 0 || index == samples - 1)
        return index ? count - 1 : 0;
    const int64_t stretch = count / samples,
                  first = stretch * index + br_min(index, count % samples);
    return first + (int64_t)(br_random_bits(0, (uint64_t)index) % (uint64_t)stretch);
}

const br_tbe_feature *br_feature_of_bag(const br_tbe_job *job, int64_t bag)
{
    const br_tbe_feature *feature = job->features;
    while (bag >= feature->first_bag + feature->bags)
        feature++;
    return feature;
}

int64_t br_bag_of_position(const br_tbe_job *job, int64_t position)
{
    const br_ids *offsets = &job->request->offsets;
    int64_t low = 0;
    for (int64_t high = offsets->count - 1; high - low > 1;) {
        const int64_t middle = low + (high - low) / 2;
        *(br_id_at(offsets, middle) <= position ? &low : &high) = middle;
    }
    return low;
}
