/* The GPU's flags, for the layer sweep. */
#ifndef BR_CLI_GEMM_SWEEP_H
#define BR_CLI_GEMM_SWEEP_H

#include "cli/bench.h"

void br_apply_gemm_flags(br_bench *bench);
bool br_uses_fast_accum(const br_bench *bench, const br_recipe *recipe);

#endif
