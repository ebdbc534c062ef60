/* One embedding table as back ends see it, and scalar access to its rows. */
#ifndef BR_CORE_TABLE_H
#define BR_CORE_TABLE_H

#include "core/fused.h"

/* Kernels sort rows as 32-bit numbers. */
#define BR_MAX_TABLE_ROWS ((int64_t)UINT32_MAX)

typedef struct br_embedding {
    uint8_t *data;
    int64_t rows, cols, stride_bytes;
    br_format format; /* a copy that a GPU can read. FBGEMM's fp8 has an id of 0 */
    float *squares, *momentum, *gradient; /* NULL where the optimizer has none */
    int first_feature, feature_count;
} br_embedding;

BR_SHARED uint8_t *br_row_address(const br_embedding *table, int64_t row)
{
    return table->data + row * table->stride_bytes;
}

BR_SHARED int64_t br_row_bytes(const br_format *format, int64_t cols)
{
    return format->family == BR_FAMILY_FUSED ? br_lay_out_row(format, cols).bytes
                                             : br_format_bytes(format, cols);
}

/* A row whose scale and bias, if it has them, have been read. */
typedef struct br_row {
    const br_format *format;
    const uint8_t *codes;
    br_row_coding coding;
} br_row;

BR_SHARED br_row br_open_row(const br_embedding *table, int64_t number)
{
    br_row row = {&table->format, br_row_address(table, number), {1, 0, 0}};
    if (table->format.family == BR_FAMILY_FUSED) {
        const br_row_layout parts = br_lay_out_row(&table->format, table->cols);
        row.coding = br_load_trailer(parts.fields_like, row.codes + parts.fields_at);
        row.codes += parts.codes_at;
    }
    return row;
}

/* sum + weight * value, with PyTorch's roundings. */
BR_SHARED float br_add_row_value(const br_row *row, int64_t col, float weight, float sum)
{
    const uint32_t code = br_load_code(row->format, row->codes, col);
    if (row->format->family == BR_FAMILY_FUSED)
        return fmaf(weight * row->coding.scale, (float)code, sum + weight * row->coding.bias);
    return fmaf(weight, br_decode(row->format, code), sum);
}

BR_SHARED float br_row_value(const br_row *row, int64_t col)
{
    return br_add_row_value(row, col, 1, -0.0f);
}

#endif
