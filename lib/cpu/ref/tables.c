#include "cpu/ref/ref.h"

static int64_t row_at(const br_bag_job *job, int64_t position)
{
    return br_row_for(br_index_at(job->indices, position), job->table->rows);
}

/* Columns are summed this many at a time, so that a row's scale is not decoded for each. */
enum { RUN_COLS = 64 };

static void pool_columns(const br_bag_job *job, int64_t bag, int64_t first_col, int64_t cols)
{
    const int64_t start = br_bag_start(job, bag), end = br_bag_start(job, bag + 1);
    float sums[RUN_COLS] = {0};
    for (int64_t position = start; position < end; position++) {
        if (row_at(job, position) == BR_PRUNED)
            continue;
        const br_row row = br_open_row(job->table, row_at(job, position));
        const float weight = job->weights ? job->weights[position] : 1;
        for (int64_t i = 0; i < cols; i++)
            sums[i] = job->offsets.data ? br_add_row_value(&row, first_col + i, weight, sums[i])
                                        : br_row_value(&row, first_col + i);
    }
    const float divisor = job->takes_mean && end > start ? (float)(end - start) : 1;
    for (int64_t i = 0; i < cols; i++)
        br_view_set(&job->values, bag, first_col + i, sums[i] / divisor, false);
}

bool br_ref_pool(const br_bag_job *job)
{
    const int64_t bags = job->values.rows, cols = job->table->cols;
    for (int64_t bag = 0; bag < bags; bag++)
        for (int64_t col = 0; col < cols; col += RUN_COLS)
            pool_columns(job, bag, col, br_min(RUN_COLS, cols - col));
    for (int64_t position = br_bag_start(job, 0); position < br_bag_start(job, bags); position++)
        if (br_is_bad_index(br_index_at(job->indices, position), job->table->rows))
            return true;
    return false;
}

void br_ref_weigh(const br_bag_job *job, float *weight_gradients)
{
    for (int64_t bag = 0; bag < job->values.rows; bag++) {
        const int64_t start = br_bag_start(job, bag), end = br_bag_start(job, bag + 1);
        for (int64_t position = start; position < end; position++) {
            if (row_at(job, position) == BR_PRUNED)
                continue;
            const br_row row = br_open_row(job->table, row_at(job, position));
            float sum = 0;
            for (int64_t col = 0; col < job->table->cols; col++)
                sum = fmaf(br_view_get(&job->values, bag, col), br_row_value(&row, col), sum);
            weight_gradients[position] = job->takes_mean ? sum / (float)(end - start) : sum;
        }
    }
}

uint32_t br_ref_gather(const br_bag_job *job, int variant)
{
    (void)variant;
    const int64_t bytes = br_row_bytes(&job->table->format, job->table->cols);
    const int64_t end = br_bag_start(job, job->values.rows);
    uint32_t digest = 0;
    for (int64_t position = br_bag_start(job, 0); position < end; position++) {
        if (row_at(job, position) == BR_PRUNED)
            continue;
        const uint8_t *row = br_row_address(job->table, row_at(job, position));
        for (int64_t at = 0; at < bytes; at += BR_CACHE_LINE_BYTES)
            digest += row[at];
        digest += row[bytes - 1];
    }
    return digest;
}

static br_row_move choose_move(const br_update_job *job, int64_t number, const br_row *row)
{
    if (job->step->optimizer != BITROOF_OPTIMIZER_ROWWISE_ADAGRAD)
        return (br_row_move){1, job->step->learning_rate};
    float sum = 0;
    for (int64_t col = 0; col < job->table->cols; col++) {
        const float gradient =
            br_decayed_gradient(job->step, br_row_value(row, col), job->sums[col]);
        sum = fmaf(gradient, gradient, sum);
    }
    return br_rowwise_adagrad(job->step, sum / (float)job->table->cols,
                              &job->table->squares[number]);
}

/* Turns the sums from the row's gradient into its new values, and stores them. */
static void update_row(const br_update_job *job, int64_t number)
{
    const br_embedding *table = job->table;
    const br_row row = br_open_row(table, number);
    const br_row_move move = choose_move(job, number, &row);
    int32_t least = INT32_MAX, most = INT32_MIN;
    for (int64_t col = 0; col < table->cols; col++) {
        job->sums[col] = br_optimize(job->step, move, table, number * table->cols + col,
                                     br_row_value(&row, col), job->sums[col]);
        const int32_t key = br_order_key(br_bits_of(job->sums[col]));
        least = key < least ? key : least;
        most = key > most ? key : most;
    }
    uint8_t *codes = br_row_address(table, number);
    const br_row_coding coding = br_choose_row_coding(8, least, most);
    const uint32_t key = br_row_key(job->step, job->table_number, number);
    for (int64_t col = 0; col < table->cols; col++)
        br_store_code(&table->format, codes, col,
                      br_trained_code(job->step, &table->format, &coding, job->sums[col],
                                      br_column_bits(key, col)));
    if (table->format.id == BITROOF_FUSED8)
        br_store_trailer(8, &coding, codes + table->cols);
}

void br_ref_update(const br_update_job *job)
{
    const br_format *format = job->gradient_format;
    const int64_t cols = job->table->cols;
    const br_contribution *next = job->contributions, *end = next + job->count;
    while (next < end) {
        const int64_t row = next->row;
        if (next > job->contributions || !job->resumes_row)
            memset(job->sums, 0, (size_t)cols * sizeof(float));
        for (; next < end && next->row == row; next++)
            for (int64_t col = 0; col < cols; col++)
                job->sums[col] =
                    fmaf(next->weight, br_decode(format, br_load_code(format, next->gradient, col)),
                         job->sums[col]);
        if (next == end && job->leaves_row_open)
            return;
        if (job->table->gradient)
            memcpy(job->table->gradient + row * cols, job->sums, (size_t)cols * sizeof(float));
        else
            update_row(job, row);
    }
}
