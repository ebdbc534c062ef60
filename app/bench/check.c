#include "bench/check.h"

#include "bench/device_memory.h"

#include <bitroof/quantize.h>

bitroof_status br_fetch_amax(bitroof_context *context, const bitroof_matrix *matrix, float *amax)
{
    g_auto(br_device_memory) memory = {.context = context};
    float *on_device = br_take_memory(&memory, sizeof *amax);
    BR_TRY(memory.status);
    BR_TRY(bitroof_amax(context, matrix, on_device));
    return br_device_copy(context, amax, on_device, sizeof *amax);
}

bitroof_status br_check_written(bitroof_context *context, const char *name, const br_view *result)
{
    bitroof_matrix matrix =
        bitroof_dense(result->data, result->format->id, result->rows, result->cols);
    matrix.row_stride = result->row_stride;
    float amax;
    BR_TRY(br_fetch_amax(context, &matrix, &amax));
    return isfinite(amax) ? BITROOF_OK
                          : br_fail(br_error_of(context), BITROOF_WRONG_RESULT,
                                    "part of %s was not written, or is not finite", name);
}

bitroof_status br_blame_kernel(bitroof_context *context, bitroof_status status, const char *format,
                               ...)
{
    if (status != BITROOF_WRONG_RESULT)
        return status;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *kernel = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    br_error_prefix(br_error_of(context), "%s on %s is wrong", kernel, br_device_of(context)->isa);
    return status;
}
