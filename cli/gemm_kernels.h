/* The flags of `bench gemm` that say what is multiplied, and how. */
#ifndef BR_CLI_GEMM_KERNELS_H
#define BR_CLI_GEMM_KERNELS_H

#include "cli/gemm_sweep.h"

extern const br_flag br_kernel_flags[];

/* Adds a variant for each kernel and each value of its options. A kernel that the device or some
 * of the sweep's layers do not suit is an error if --kernels names it, and otherwise gets a line on
 * stderr. */
bitroof_status br_choose_kernels(const br_arguments *arguments, br_gemm_sweep *sweep);

#endif
