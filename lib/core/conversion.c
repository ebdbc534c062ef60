#include "core/conversion.h"

br_conversion br_simplest_conversion(const br_view *in, const br_view *out,
                                     const br_operand *scaled)
{
    const br_block whole = {BR_WHOLE_AXIS_SHIFT, BR_WHOLE_AXIS_SHIFT};
    br_conversion job = {.in = *in, .out = *out, .block = whole};
    if (scaled)
        job = (br_conversion){
            *in, *out, scaled->scales, scaled->block, scaled->swizzled, scaled->tensor_scale};
    if (in->col_stride != 1 && in->row_stride == 1 && out->row_stride == 1 && !job.swizzled)
        br_transpose_conversion(&job);
    if (br_has_one_block(&job) && br_view_is_dense(&job.in) && br_view_is_dense(&job.out)) {
        job.in = br_view_as_one_row(&job.in);
        job.out = br_view_as_one_row(&job.out);
        job.block = whole;
    }
    return job;
}
