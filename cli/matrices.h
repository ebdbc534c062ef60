/* The wide matrices that bench quantize and bench dequantize work on. */
#ifndef BR_CLI_MATRICES_H
#define BR_CLI_MATRICES_H

#include "checkpoint/checkpoint.h"
#include "cli/flags.h"

extern const br_flag br_random_matrix_flags[], br_input_flags[];

typedef struct br_wide_matrix {
    const br_entry *stored; /* NULL for random values */
    int64_t rows, cols;
    bitroof_format dtype;
} br_wide_matrix;

typedef struct br_wide_matrices {
    int64_t count;
    br_wide_matrix *items;
    br_checkpoint input;
} br_wide_matrices;

/* Free them even after a failure. */
bitroof_status br_select_matrices(const br_arguments *arguments, br_wide_matrices *matrices);
void br_free_matrices(br_wide_matrices *matrices);

/* Of a stored matrix's values, and empty for a random one. */
typedef struct br_matrix_digest {
    char text[20];
} br_matrix_digest;

br_matrix_digest br_digest_matrix(const br_wide_matrix *matrix, const void *values);

/* Gives NULL for a random matrix. The caller frees *values, even after a failure. */
bitroof_status br_load_matrix(const br_wide_matrix *matrix, void **values, br_error *error);

#endif
