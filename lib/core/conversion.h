/* An element-wise operation between two views of one shape, one of which may have scales. */
#ifndef BR_CORE_CONVERSION_H
#define BR_CORE_CONVERSION_H

#include "core/view.h"

typedef struct br_conversion {
    br_view in, out;
    br_view scales; /* its data is NULL where there are none */
    br_block block;
    bool swizzled;
    float *tensor_scale;
} br_conversion;

static inline bool br_has_one_block(const br_conversion *job)
{
    return br_block_count(job->in.rows, job->block.row_shift) == 1 &&
           br_block_count(job->in.cols, job->block.col_shift) == 1;
}

/* The same operation, seen along the other axis. The scales must not be swizzled. */
static inline void br_transpose_conversion(br_conversion *job)
{
    job->in = br_view_transposed(&job->in);
    job->out = br_view_transposed(&job->out);
    job->scales = br_view_transposed(&job->scales);
    const br_block block = {job->block.col_shift, job->block.row_shift};
    job->block = block;
}

/* Kernels are fastest along long contiguous rows, so this transposes or joins rows where that is
 * free. `scaled` is the side with the scales, or NULL. */
br_conversion br_simplest_conversion(const br_view *in, const br_view *out,
                                     const br_operand *scaled);

#endif
