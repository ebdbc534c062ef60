#include "bench/matrices.h"

#include "bench/earlier_rows.h"
#include "io/claims.h"

#include <inttypes.h>

static const br_list fbgemm_rows = {3, {100, 120, 1000}},
                     fbgemm_cols = {7, {16, 64, 128, 256, 512, 1024, 2048}};
enum { LARGE_ROWS = 1 << 20, LARGE_COLS = 128 }; /* which no cache holds */

static void select_random(const br_matrix_options *options, br_wide_matrices *matrices)
{
    const br_list *rows = options->rows.count ? &options->rows : &fbgemm_rows,
                  *cols = options->cols.count ? &options->cols : &fbgemm_cols;
    const int grid = rows->count * cols->count;
    const int shapes = grid + (!options->rows.count && !options->cols.count);
    matrices->items = g_new(br_wide_matrix, (gsize)shapes * (gsize)options->dtypes.count);
    for (int type = 0; type < options->dtypes.count; type++)
        for (int i = 0; i < shapes; i++)
            matrices->items[matrices->count++] = (br_wide_matrix){
                .rows = i < grid ? rows->items[i / cols->count] : LARGE_ROWS,
                .cols = i < grid ? cols->items[i % cols->count] : LARGE_COLS,
                .dtype = (bitroof_format)(BITROOF_FP32 + options->dtypes.items[type])};
}

static bitroof_status select_stored(const br_matrix_options *options, br_wide_matrices *matrices,
                                    br_error *error)
{
    const br_selection *selection = &options->selection;
    const br_checkpoint *in = &matrices->input;
    BR_TRY(br_blame(error, "--input", br_open_checkpoint(options->path, &matrices->input, error)));
    BR_TRY(br_check_selection(selection, in, br_caveat, error));
    matrices->items = g_new(br_wide_matrix, in->count);
    int64_t others = 0;
    for (const br_entry *entry = in->entries; entry < in->entries + in->count; entry++) {
        const br_tensor *tensor = entry->tensor;
        if (tensor->rank < 2 || !tensor->bytes || entry->is_scale ||
            !br_is_selected(selection, entry))
            continue;
        if (!br_is_wide_matrix(tensor))
            others++;
        else
            matrices->items[matrices->count++] =
                (br_wide_matrix){entry, tensor->shape[0], tensor->shape[1], tensor->dtype->format};
    }
    if (matrices->count == 0)
        return br_invalid(error, "--input: %s has no 2-D tensor of fp32, fp16 or bf16%s",
                          options->path,
                          selection->include || selection->exclude ? " among those chosen" : "");
    if (others)
        br_caveat("%" PRId64 " of the %" PRId64 " weights are left out: they have more than two "
                  "axes, or are not fp32, fp16 or bf16",
                  others, others + matrices->count);
    return BITROOF_OK;
}

bitroof_status br_select_matrices(const br_matrix_options *options, br_wide_matrices *matrices,
                                  br_error *error)
{
    if (options->path)
        return select_stored(options, matrices, error);
    select_random(options, matrices);
    return BITROOF_OK;
}

void br_free_matrices(br_wide_matrices *matrices)
{
    br_close_checkpoint(&matrices->input);
    g_free(matrices->items);
}

bitroof_status br_load_matrix(const br_entry *stored, void **values, br_matrix_digest *digest,
                              br_error *error)
{
    const int64_t bytes = stored->tensor->bytes;
    *values = g_malloc((gsize)bytes);
    BR_TRY(br_read_tensor(stored->file, stored->tensor, 0, bytes, *values, error));
    snprintf(digest->text, sizeof digest->text, "x%016" PRIx64,
             br_digest_bytes(0, *values, (size_t)bytes));
    return BITROOF_OK;
}

/* Only the tensors that have earlier rows are read for this, and each once. */
bitroof_status br_check_earlier_matrix(void *matrices, const br_table *earlier, int64_t row,
                                       br_error *error)
{
    static const char *const tensor_keys[] = {BR_KEY(name), BR_KEY(tensor_digest), NULL};
    const br_checkpoint *input = &((const br_wide_matrices *)matrices)->input;
    const char *name = br_get(earlier, row, name);
    if (!*name != !input->count)
        return br_invalid(error, "its rows were made from %s" BR_START_ANEW,
                          *name ? "an --input" : "random matrices");
    if (!*name || (row > 0 && br_rows_agree(earlier, row - 1, earlier, row, tensor_keys)))
        return BITROOF_OK;
    const br_entry *stored = br_find_entry(input, name, "");
    g_autofree void *values = NULL;
    br_matrix_digest digest;
    if (stored)
        BR_TRY(br_load_matrix(stored, &values, &digest, error));
    if (stored && strcmp(digest.text, br_get(earlier, row, tensor_digest)) == 0)
        return BITROOF_OK;
    return br_invalid(
        error, "its rows were made from another '%.200s' than --input has" BR_START_ANEW, name);
}
