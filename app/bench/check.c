#include "bench/check.h"

#include "bench/device_memory.h"

#include <bitroof/quantize.h>

/* An amax keeps a NaN. */
bitroof_status br_check_written(bitroof_context *context, const char *name,
                                const bitroof_matrix *result, bool may_overflow)
{
    g_auto(br_device_memory) memory = {.context = context};
    float amax, *on_device = br_take_memory(&memory, sizeof amax);
    BR_TRY(memory.status);
    BR_TRY(bitroof_amax(context, result, on_device));
    BR_TRY(br_device_copy(context, &amax, on_device, sizeof amax));
    if (may_overflow ? !isnan(amax) : isfinite(amax))
        return BITROOF_OK;
    return br_wrong_result(context, "part of %s was not written%s", name,
                           may_overflow ? "" : ", or is not finite");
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
