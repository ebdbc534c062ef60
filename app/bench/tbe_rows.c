#include "bench/tbe_rows.h"

#include "ops/location.h"

#include <bitroof/quantize.h>
#include <stdlib.h>

enum { TABLE_ALIGNMENT_BYTES = 256, PIECE_VALUES = 1 << 17 };

typedef struct filler {
    bitroof_context *context;
    const br_random *random;
    bool (*keep_going)(void);
    float *on_host;
    void *on_device;
} filler;

static int64_t piece_bytes(const br_tbe_job *job)
{
    return br_max(PIECE_VALUES, job->widest_dim) * (int64_t)sizeof(float);
}

static int64_t block_bytes(const br_tbe_job *job, bitroof_format format)
{
    return br_size_sum(br_tbe_table_bytes(job, format),
                       job->layout.table_count * TABLE_ALIGNMENT_BYTES);
}

int64_t br_tbe_rows_bytes(const br_tbe_job *job, bitroof_format format)
{
    return br_size_sum(br_tbe_device_share(job, block_bytes(job, format)), 2 * piece_bytes(job));
}

static bitroof_status fill_table(const filler *self, int tensor, const bitroof_matrix *table)
{
    bitroof_context *context = self->context;
    const int64_t cols = table->cols, piece_rows = br_max(PIECE_VALUES / cols, 1);
    for (int64_t row = 0; row < table->rows; row += piece_rows) {
        BR_TRY(br_check_interrupt(self->keep_going, br_error_of(context)));
        const int64_t rows = br_min(piece_rows, table->rows - row);
        const bitroof_matrix from = bitroof_dense(self->on_device, BITROOF_FP32, rows, cols);
        const bitroof_matrix to =
            bitroof_dense((uint8_t *)table->data + row * br_tbe_row_bytes(table->format, cols),
                          table->format, rows, cols);
        br_random_values(self->random, tensor, row * cols, rows * cols, self->on_host);
        BR_TRY(br_device_copy(context, self->on_device, self->on_host,
                              rows * cols * (int64_t)sizeof(float)));
        BR_TRY(br_format_of(table->format)->family == BR_FAMILY_FUSED
                   ? bitroof_quantize(context, &from, &to, NULL)
                   : bitroof_cast(context, &from, &to, NULL));
    }
    return BITROOF_OK;
}

static bitroof_status fill_tables(filler *self, const br_tbe_job *job, bitroof_format format,
                                  br_tbe_rows *rows)
{
    bitroof_context *context = self->context;
    BR_TRY(br_device_allocate(context, piece_bytes(job), &self->on_device));
    rows->block = (br_placed){NULL, block_bytes(job, format), job->settings.location};
    BR_TRY(br_allocate_placed(context, "the tables", &rows->block));
    uint8_t *next = rows->block.memory;
    for (int i = 0; i < job->layout.table_count; i++) {
        const br_tbe_table *table = &job->layout.tables[i];
        rows->tables[i] = bitroof_dense(next, format, table->rows, table->dim);
        BR_TRY(fill_table(self, BR_TBE_FIRST_TABLE_TENSOR + i, &rows->tables[i]));
        next +=
            br_round_up(table->rows * br_tbe_row_bytes(format, table->dim), TABLE_ALIGNMENT_BYTES);
    }
    return bitroof_synchronize(context);
}

bitroof_status br_make_tbe_rows(bitroof_context *context, const br_tbe_job *job,
                                const br_random *random, bitroof_format format,
                                bool (*keep_going)(void), br_tbe_rows *rows)
{
    *rows = (br_tbe_rows){calloc((size_t)job->layout.table_count, sizeof(bitroof_matrix)), {0}};
    filler self = {context, random, keep_going, malloc((size_t)piece_bytes(job)), NULL};
    const bitroof_status status = rows->tables && self.on_host
                                      ? fill_tables(&self, job, format, rows)
                                      : br_no_memory(br_error_of(context));
    br_device_release(context, self.on_device);
    free(self.on_host);
    return status;
}

void br_free_tbe_rows(bitroof_context *context, br_tbe_rows *rows)
{
    br_release_placed(context, &rows->block);
    free(rows->tables);
}
