#include "cli/gemm_sweep.h"

/* Scales along K interrupt the sum, which leaves nothing for fast accumulation to skip. */
bool br_uses_fast_accum(const br_bench *bench, const br_recipe *recipe)
{
    return br_bench_is_on_gpu(bench) && recipe->arithmetic == BR_ARITHMETIC_FP8 &&
           recipe->w->block_cols == BITROOF_WHOLE_AXIS &&
           !br_value(bench->run->arguments, "disable-fast-accum");
}

void br_apply_gemm_flags(br_bench *bench)
{
    const br_arguments *arguments = bench->run->arguments;
    for (const br_flag *flag = br_gemm_flags; flag->name && !br_bench_is_on_gpu(bench); flag++)
        if (br_value(arguments, flag->name))
            br_tell("--%s has no meaning on a CPU, and is ignored", flag->name);
    bench->options.with_launches =
        br_bench_is_on_gpu(bench) && br_value(arguments, "no-cuda-graph");
}
