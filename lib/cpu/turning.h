/* Casts whose output lies across their input. A tile is cast into a buffer, and transposed from it.
 */
#ifndef BR_CPU_TURNING_H
#define BR_CPU_TURNING_H

#include "core/conversion.h"
#include "cpu/tiling.h"

/* br_simplest_conversion, with the input read along its rows, so that only the output is turned. */
br_conversion br_along_the_input(const br_view *in, const br_view *out, const br_operand *scaled);

/* Contiguous down its columns, and not along its rows. */
static inline bool br_is_turned(const br_view *view)
{
    return view->col_stride != 1 && view->row_stride == 1;
}

/* The cast kernel, and then the transposing one if the output is turned. */
void br_run_cast(const br_kernels *kernels, const br_cast_job *cast);

/* A turned output's lines are scattered, so no prefetcher finds them, and fetching each before it
 * is written costs more than the cast. So it bypasses the cache as soon as it outgrows L2. */
static inline bool br_turns_far(const br_view *whole)
{
    return whole->rows * whole->cols >= BR_MIB / 2;
}

/* Copies a tile of codes to its turned place. br_cast_job explains the flags. */
void br_send_turned(const br_kernels *kernels, const br_view *staged, const br_view *out,
                    bool bypass_cache, bool ends_run);

#endif
