#include "bench/tbe_requests.h"

#include <stdlib.h>

/* Limits on what is drawn without being asked for. A stream's set-up takes about 20 us. */
#define UNASKED_BYTES (256 * BR_MIB)
enum { LEAST_REQUESTS = 4, UNASKED_STREAMS = 1 << 16 };

static int64_t stride_of(const br_tbe_job *job)
{
    return br_size_product(br_ceil_div(br_ids_bytes(&job->request->indices), BR_CACHE_LINE_BYTES),
                           BR_CACHE_LINE_BYTES);
}

/* Where it is cheap, each of a fixed number of passes gets a request of its own. */
static int64_t least_requests(const br_tbe_job *job, const br_tbe_coverage *coverage)
{
    if (job->is_trace || coverage->needs_one_only || job->request->indices.count == 0)
        return 1;
    if (job->settings.requests)
        return job->settings.requests;
    const int64_t cheap = br_min(UNASKED_BYTES / stride_of(job), UNASKED_STREAMS / job->config->T);
    return br_max(br_min(job->settings.passes, cheap), LEAST_REQUESTS);
}

int64_t br_most_tbe_requests(const br_tbe_job *job, const br_tbe_coverage *coverage)
{
    const int64_t least = least_requests(job, coverage);
    if (least == 1 || job->settings.requests)
        return least;
    const int64_t enough =
        br_ceil_div(coverage->bytes, br_size_sum(stride_of(job), coverage->pass_bytes));
    return br_max(least, br_min(enough, UNASKED_STREAMS / job->config->T));
}

static int64_t words_for(const br_tbe_table *table)
{
    return br_ceil_div(table->rows, 64);
}

static int64_t words_for_all(const br_tbe_layout *layout)
{
    int64_t words = 0;
    for (int64_t i = 0; i < layout->table_count; i++)
        words += words_for(&layout->tables[i]);
    return words;
}

int64_t br_tbe_requests_bytes(const br_device_info *device, const br_tbe_job *job,
                              const br_tbe_coverage *coverage)
{
    const int64_t indices = br_size_product(br_most_tbe_requests(job, coverage), stride_of(job));
    if (!device->shares_host_memory)
        return br_size_sum(indices, br_ids_bytes(&job->request->offsets));
    const int64_t marks = words_for_all(&job->layout) * (int64_t)sizeof(uint64_t);
    return job->is_trace
               ? marks
               : br_size_sum(br_size_sum(indices, marks), br_tbe_generation_bytes(job->config, 1));
}

int64_t br_distinct_row_bytes(const br_tbe_job *job, const int64_t *rows, bitroof_format format)
{
    int64_t bytes = 0;
    for (int64_t i = 0; i < job->layout.table_count; i++)
        bytes += rows[i] * br_tbe_row_bytes(format, job->layout.tables[i].dim);
    return bytes;
}

/* `marks` has a bit for each row. The tables are in the order of their features. */
static void count_new_rows(const br_tbe_job *job, uint64_t *marks, int64_t *rows)
{
    const br_ids indices = job->request->indices;
    for (int64_t i = 0; i < job->layout.feature_count; i++) {
        const br_tbe_feature *feature = &job->features[i];
        if (i > 0 && feature[-1].table != feature->table)
            marks += words_for(&job->layout.tables[feature[-1].table]);
        const int64_t end = br_id_at(&job->request->offsets, feature->first_bag + feature->bags);
        int64_t found = 0;
        for (int64_t at = br_id_at(&job->request->offsets, feature->first_bag); at < end; at++) {
            const int64_t row = br_id_at(&indices, at);
            if (row < 0)
                continue;
            found += !(marks[row >> 6] >> (row & 63) & 1);
            marks[row >> 6] |= UINT64_C(1) << (row & 63);
        }
        rows[feature->table] += found;
    }
}

static bitroof_status place(bitroof_context *context, const br_ids *ids, void **memory)
{
    if (br_device_of(context)->shares_host_memory) {
        *memory = ids->data;
        return BITROOF_OK;
    }
    BR_TRY(br_device_allocate(context, br_ids_bytes(ids), memory));
    return br_device_copy(context, *memory, ids->data, br_ids_bytes(ids));
}

static bitroof_status place_indices(bitroof_context *context, const br_tbe_job *job, int64_t count,
                                    br_tbe_requests *requests)
{
    br_ids *indices = &job->request->indices;
    void *memory = NULL;
    if (!indices->data)
        BR_TRY(br_allocate_ids(indices, indices->count, indices->bits, br_error_of(context)));
    const bitroof_status status =
        job->is_trace ? place(context, indices, &memory)
                      : br_device_allocate(context, count * stride_of(job), &memory);
    requests->indices = memory;
    return status;
}

static bitroof_status add_request(bitroof_context *context, const br_tbe_job *job, uint64_t *marks,
                                  br_tbe_requests *requests)
{
    const br_ids *indices = &job->request->indices;
    if (!job->is_trace && indices->count) {
        BR_TRY(br_draw_tbe_indices(job->config, job->seed, requests->count, job->request,
                                   br_error_of(context)));
        BR_TRY(br_device_copy(context, requests->indices + requests->count * requests->stride_bytes,
                              indices->data, br_ids_bytes(indices)));
    }
    count_new_rows(job, marks, requests->rows_of_all);
    if (requests->count++ == 0)
        memcpy(requests->rows_of_first, requests->rows_of_all,
               (size_t)job->layout.table_count * sizeof(int64_t));
    return BITROOF_OK;
}

/* Once the requests run out, further passes touch only their own buffers. */
static bitroof_status add_requests(bitroof_context *context, const br_tbe_job *job,
                                   const br_tbe_coverage *coverage, bool (*keep_going)(void),
                                   uint64_t *marks, br_tbe_requests *requests)
{
    const int64_t least = least_requests(job, coverage), most = br_most_tbe_requests(job, coverage);
    BR_TRY(place(context, &job->request->offsets, &requests->offsets));
    BR_TRY(place_indices(context, job, most, requests));
    int64_t missing = coverage->bytes;
    while (requests->count < (missing > 0 ? most : least)) {
        BR_TRY(br_check_interrupt(keep_going, br_error_of(context)));
        BR_TRY(add_request(context, job, marks, requests));
        requests->passes += missing > 0;
        missing = coverage->bytes -
                  br_distinct_row_bytes(job, requests->rows_of_all, coverage->format) -
                  requests->count * (br_ids_bytes(&job->request->indices) + coverage->pass_bytes);
    }
    if (missing > 0 && coverage->pass_bytes)
        requests->passes += br_ceil_div(missing, coverage->pass_bytes);
    return BITROOF_OK;
}

bitroof_status br_make_tbe_requests(bitroof_context *context, const br_tbe_job *job,
                                    const br_tbe_coverage *coverage, bool (*keep_going)(void),
                                    br_tbe_requests *requests)
{
    const size_t tables = (size_t)job->layout.table_count;
    const bool borrows = br_device_of(context)->shares_host_memory;
    *requests = (br_tbe_requests){.stride_bytes = stride_of(job),
                                  .borrows_indices = borrows && job->is_trace,
                                  .borrows_offsets = borrows,
                                  .rows_of_first = calloc(tables, sizeof(int64_t)),
                                  .rows_of_all = calloc(tables, sizeof(int64_t))};
    uint64_t *marks = calloc((size_t)words_for_all(&job->layout) + 1, sizeof *marks);
    const bitroof_status status =
        marks && requests->rows_of_first && requests->rows_of_all
            ? add_requests(context, job, coverage, keep_going, marks, requests)
            : br_no_memory(br_error_of(context));
    free(marks);
    return status;
}

void br_free_tbe_requests(bitroof_context *context, br_tbe_requests *requests)
{
    if (!requests->borrows_indices)
        br_device_release(context, requests->indices);
    if (!requests->borrows_offsets)
        br_device_release(context, requests->offsets);
    free(requests->rows_of_first);
    free(requests->rows_of_all);
}
