#include "embeddings/cost.h"

int64_t br_tbe_row_bytes(bitroof_format format, int64_t dim)
{
    return bitroof_dense_stride(format, dim) * br_format_bytes(br_format_of(format), 1);
}

int64_t br_tbe_bytes(const br_tbe_job *job, const int64_t *rows, bitroof_format format)
{
    int64_t bytes = 0;
    for (int i = 0; i < job->table_count; i++)
        bytes = br_size_sum(bytes,
                            br_size_product(rows[i], br_tbe_row_bytes(format, job->tables[i].dim)));
    return bytes;
}

/* Row-wise Adagrad keeps one fp32 value for a row. The others keep one for each of its values. */
int64_t br_tbe_state_bytes(const br_tbe_job *job, const int64_t *rows)
{
    if (job->settings.optimizer != BITROOF_OPTIMIZER_ROWWISE_ADAGRAD)
        return br_tbe_bytes(job, rows, BITROOF_FP32);
    int64_t count = 0;
    for (int i = 0; i < job->table_count; i++)
        count = br_size_sum(count, rows[i]);
    return br_size_product(count, sizeof(float));
}

int64_t br_tbe_values(const br_tbe_job *job, const int64_t *rows)
{
    return br_tbe_bytes(job, rows, BITROOF_FP32) / (int64_t)sizeof(float);
}

int64_t br_tbe_output_bytes(const br_tbe_job *job, bitroof_format output)
{
    return br_size_product(br_size_product(job->value_rows, job->value_cols),
                           br_tbe_row_bytes(output, 1));
}

int64_t br_tbe_weight_bytes(const br_tbe_job *job)
{
    return job->is_weighted ? br_size_product(job->request.indices.count, sizeof(float)) : 0;
}

br_cost br_tbe_cost(const br_tbe_job *job, br_tbe_phase phase, bitroof_format format,
                    bitroof_format output)
{
    const int64_t rows = br_tbe_bytes(job, job->table_lookups, format),
                  weights = br_tbe_weight_bytes(job);
    const int64_t request = br_size_sum(
        br_size_sum(br_ids_bytes(&job->request.indices), br_ids_bytes(&job->request.offsets)),
        weights);
    const double flops =
        (double)br_tbe_values(job, job->table_lookups) * (job->is_weighted ? 2 : 1);
    if (phase == BR_TBE_FORWARD)
        return (br_cost){.read_bytes = br_size_sum(request, rows),
                         .written_bytes = br_tbe_output_bytes(job, output),
                         .flops = job->settings.pooling == BITROOF_POOLING_NONE ? 0 : flops};

    /* An optimizer reads and writes the rows and their state. Dense fills a gradient of the whole
     * tables instead, and reads the rows only for the gradients of the weights. */
    int64_t read = br_size_sum(rows, br_tbe_state_bytes(job, job->table_lookups)), written = read;
    if (job->settings.optimizer == BITROOF_OPTIMIZER_DENSE) {
        read = job->is_weighted ? rows : 0;
        written = br_tbe_state_bytes(job, job->table_rows);
    }
    const int64_t gradient = br_tbe_bytes(job, job->gradient_rows, output);
    return (br_cost){.read_bytes = br_size_sum(br_size_sum(request, gradient), read),
                     .written_bytes = br_size_sum(weights, written),
                     .flops = flops};
}
