/* Each team finds its block's amax, chooses the scale and writes the codes. */
#include "cuda/kernels/blocks.cuh"

namespace
{

using CodeKinds = Kinds<BITROOF_E4M3FN, BITROOF_E5M2, BITROOF_INT8>;

struct Quantize {
    Matrix in, out;
    Scales scales;
    Blocks blocks;
    br_scale_rule rule;
};

template <Kind from, Kind to, bool one_row>
__global__ void __launch_bounds__(MAX_THREADS) quantize_kernel(const Quantize job)
{
    const HeldBlock<from, one_row> block(job.in, job.blocks);
    br_scale_rule rule = job.rule;
    rule.tensor_scale = job.scales.tensor_scale();
    int32_t largest = 0;
    block.for_each_pack(
        [&](auto, const Raw<from> &raw) { largest = max(largest, largest_magnitude(raw)); });
    const br_block_scale chosen =
        br_choose_scale(&rule, __int_as_float(block.team.largest(largest)));
    if (block.leads())
        job.scales.set(block.grid_row, block.grid_col, chosen.scale);
    const Matrix out = matrix_from<to>(job.out, block.row, block.col);
    block.for_each_pack([&](auto at, const Raw<from> &raw) {
        store_pack<to>(out, at, decode_pack(raw).times(chosen.factor), true);
    });
}

template <Kind from, Kind to, bool one_row>
cudaError_t launch_quantize(br_launch_site site, const br_conversion &conversion,
                            const br_scale_rule &rule)
{
    const Blocks blocks(conversion.in, conversion.block, HELD_PACKS<from>);
    const Quantize job = {conversion.in, conversion.out, conversion, blocks, rule};
    return blocks.launch_teams(quantize_kernel<from, to, one_row>, site, job);
}

} // namespace

cudaError_t br_launch_quantize(br_launch_site site, const br_conversion *job,
                               const br_scale_rule *rule)
{
    const Kind from = kind_of(job->in), to = kind_of(job->out);
    if (!WideKinds::have(from) || !CodeKinds::have(to) || job->block.col_shift < ceil_log2(PACK) ||
        is_huge(job->in, job->block))
        return launch_quantize<ANY, ANY, false>(site, *job, *rule);
    return with_kinds<WideKinds, CodeKinds>(from, to, [&](auto source, auto target) {
        return job->block.row_shift == 0
                   ? launch_quantize<source(), target(), true>(site, *job, *rule)
                   : launch_quantize<source(), target(), false>(site, *job, *rule);
    });
}
