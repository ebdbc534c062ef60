/* Compares a quantized or dequantized matrix with the scalar reference's, bit for bit. */
#ifndef BR_BENCH_QUANTIZE_CHECK_H
#define BR_BENCH_QUANTIZE_CHECK_H

#include "catalog/formats.h"
#include "private.h"

/* From a wide matrix to a format and back, and which half of that is under test. */
typedef struct br_round_trip {
    int64_t rows, cols;
    bitroof_format dtype;
    bool dequantize;
} br_round_trip;

/* Dense, and on the context's device. `wide` is the input of quantize, or the output of dequantize.
 */
typedef struct br_trip_buffers {
    void *wide, *codes, *scales, *tensor_scale;
} br_trip_buffers;

typedef struct br_quantize_check {
    br_round_trip trip;
    const br_scheme *scheme;
    const void *original; /* on the device */
    br_trip_buffers buffers;
    bool every_row; /* or only some bands of a large matrix */
} br_quantize_check;

/* The error is that of the rows which were checked. */
bitroof_status br_check_quantize(bitroof_context *context, const br_quantize_check *check,
                                 double *sqnr_db);

/* The host memory that a check takes. */
int64_t br_quantize_check_bytes(const br_round_trip *trip, const br_scheme *scheme);

#endif
