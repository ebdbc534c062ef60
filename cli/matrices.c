#include "cli/matrices.h"

#include "catalog/formats.h"
#include "checkpoint/selection.h"
#include "cli/command.h"
#include "io/claims.h"

#include <inttypes.h>
#include <stdlib.h>

#define FBGEMM_ROWS "100,120,1000"
#define FBGEMM_COLS "16,64,128,256,512,1024,2048"
enum { LARGE_ROWS = 1 << 20, LARGE_COLS = 128 };

const br_flag br_random_matrix_flags[] = {
    {"rows", "ROWS,..", .help = "The default is " FBGEMM_ROWS ", as in FBGEMM's benchmark."},
    {"cols", "COLS,..",
     .help = "Values in a row. The default is " FBGEMM_COLS
             ". Without either flag, 1m x 128 is added, which no cache holds."},
    {"dtype", "TYPE,..",
     .help = "Of the unquantized matrix: fp32, fp16 or bf16. The default is fp32,fp16."},
    {0}};

const br_flag br_input_flags[] = {
    {"input", "FILE",
     .help = "Use the matrices of a safetensors file or a model's folder instead of random ones."},
    {"include", "GLOB,..",
     .help = "Of --input: only the tensors whose whole name matches, as in '*.mlp.*'."},
    {"exclude", "GLOB,..", .help = "Of --input: not the tensors whose whole name matches."},
    {0}};

static bitroof_status select_random(const br_arguments *arguments, br_wide_matrices *matrices)
{
    br_list rows, cols, dtypes;
    BR_TRY(br_size_list(arguments, "rows", FBGEMM_ROWS, &rows));
    BR_TRY(br_size_list(arguments, "cols", FBGEMM_COLS, &cols));
    BR_TRY(
        br_name_list(arguments, "dtype", "fp32,fp16", BR_NAMES(br_dtype_names), "type", &dtypes));
    const int grid = rows.count * cols.count;
    const int shapes = grid + (!br_value(arguments, "rows") && !br_value(arguments, "cols"));
    matrices->items = calloc((size_t)shapes * (size_t)dtypes.count, sizeof *matrices->items);
    if (!matrices->items)
        return br_no_memory(arguments->error);
    for (int type = 0; type < dtypes.count; type++)
        for (int i = 0; i < shapes; i++)
            matrices->items[matrices->count++] =
                (br_wide_matrix){.rows = i < grid ? rows.items[i / cols.count] : LARGE_ROWS,
                                 .cols = i < grid ? cols.items[i % cols.count] : LARGE_COLS,
                                 .dtype = (bitroof_format)(BITROOF_FP32 + dtypes.items[type])};
    return BITROOF_OK;
}

static bitroof_status select_stored(const br_arguments *arguments, const char *path,
                                    br_wide_matrices *matrices)
{
    const br_selection selection = {br_value(arguments, "include"), br_value(arguments, "exclude")};
    const br_checkpoint *in = &matrices->input;
    BR_TRY(br_blame_argument(arguments, "input",
                             br_open_checkpoint(path, &matrices->input, arguments->error)));
    BR_TRY(br_check_selection(&selection, in, br_caveat, arguments->error));
    matrices->items = calloc((size_t)in->count + 1, sizeof *matrices->items);
    if (!matrices->items)
        return br_no_memory(arguments->error);
    int64_t others = 0;
    for (const br_entry *entry = in->entries; entry < in->entries + in->count; entry++) {
        const br_tensor *tensor = entry->tensor;
        if (tensor->rank < 2 || !tensor->bytes || entry->is_scale ||
            !br_is_selected(&selection, entry))
            continue;
        if (!br_is_wide_matrix(tensor))
            others++;
        else
            matrices->items[matrices->count++] =
                (br_wide_matrix){entry, tensor->shape[0], tensor->shape[1], tensor->dtype->format};
    }
    if (matrices->count == 0)
        return br_invalid(arguments->error, "--input: %s has no 2-D tensor of fp32, fp16 or bf16%s",
                          path,
                          selection.include || selection.exclude ? " among those chosen" : "");
    if (others)
        br_caveat("%" PRId64 " of the %" PRId64 " weights are left out: they have more than two "
                  "axes, or are not fp32, fp16 or bf16",
                  others, others + matrices->count);
    return BITROOF_OK;
}

bitroof_status br_select_matrices(const br_arguments *arguments, br_wide_matrices *matrices)
{
    const char *path = br_value(arguments, "input");
    if (path && br_value(arguments, "seed"))
        return br_invalid(arguments->error, "--seed cannot go with --input: nothing is random");
    BR_TRY(path ? br_refuse_flags(arguments, br_random_matrix_flags,
                                  "cannot go with --input, whose tensors have their own")
                : br_refuse_flags(arguments, br_input_flags, "needs --input"));
    return path ? select_stored(arguments, path, matrices) : select_random(arguments, matrices);
}

void br_free_matrices(br_wide_matrices *matrices)
{
    br_close_checkpoint(&matrices->input);
    free(matrices->items);
}

br_matrix_digest br_digest_matrix(const br_wide_matrix *matrix, const void *values)
{
    br_matrix_digest digest = {""};
    if (matrix->stored)
        snprintf(digest.text, sizeof digest.text, "x%016" PRIx64,
                 br_digest_bytes(0, values, (size_t)matrix->stored->tensor->bytes));
    return digest;
}

bitroof_status br_load_matrix(const br_wide_matrix *matrix, void **values, br_error *error)
{
    const br_entry *entry = matrix->stored;
    *values = entry ? malloc((size_t)entry->tensor->bytes) : NULL;
    if (!entry)
        return BITROOF_OK;
    return *values
               ? br_read_tensor(entry->file, entry->tensor, 0, entry->tensor->bytes, *values, error)
               : br_no_memory(error);
}
