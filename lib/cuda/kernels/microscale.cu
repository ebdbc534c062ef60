/* Quantizing to MX and NVFP4. Their blocks are so short that choosing a scale costs about as much
 * as coding its elements, so a pack is a whole NVFP4 block, or half of an MX one. */
#include "cuda/kernels/rows.cuh"

namespace
{

constexpr int LENGTH = 16, PACKS = 2;

using CodeKinds = Kinds<BITROOF_E4M3FN, BITROOF_E5M2, BITROOF_E2M1>;

struct Microscale {
    Matrix in, out;
    Scales scales;
    Stretches stretches;
    br_scale_rule rule;
};

template <bool is_mx>
__device__ br_block_scale choose_scale(const br_scale_rule &rule, int32_t largest)
{
    if constexpr (is_mx)
        return br_choose_mx_scale(&rule,
                                  __int_as_float(max(largest, __shfl_xor_sync(~0u, largest, 1))));
    else
        return br_choose_nvfp4_scale(&rule, __int_as_float(largest));
}

template <Kind from, Kind to, bool is_mx>
__global__ void __launch_bounds__(BLOCK_THREADS) microscale_kernel(const Microscale job)
{
    constexpr int BLOCK_SHIFT = is_mx ? 5 : 4;
    const Team team(job.stretches.team_shift);
    const Share share = job.stretches.share(team.index, team);
    const Matrix in = matrix_from<from>(job.in, share.row, share.col),
                 out = matrix_from<to>(job.out, share.row, share.col);
    Scales scales = job.scales.from(share.row, share.col >> BLOCK_SHIFT);
    scales.format = is_mx ? BITROOF_E8M0 : BITROOF_E4M3FN; /* as it was, but now a constant */
    Raw<from, LENGTH> raw[PACKS] = {};
#pragma unroll
    for (int pack = 0; pack < PACKS; pack++)
        if (share.place(pack).exists())
            raw[pack] = load_pack<from, LENGTH>(in, share.place(pack));
    br_scale_rule rule = job.rule;
    rule.tensor_scale = scales.tensor_scale();
#pragma unroll
    for (int pack = 0; pack < PACKS; pack++) {
        const br_block_scale chosen = choose_scale<is_mx>(rule, largest_magnitude(raw[pack]));
        const Place<> at = share.place(pack);
        if (!at.exists())
            continue;
        if (!is_mx || team.member % 2 == 0)
            scales.set(0, (unsigned)at.col >> BLOCK_SHIFT, chosen.scale);
        store_pack<to>(out, at, decode_pack(raw[pack]).times(chosen.factor), true);
    }
}

} // namespace

cudaError_t br_launch_microscale(br_launch_site site, const br_conversion *conversion,
                                 const br_scale_rule *rule)
{
    const Kind from = kind_of(conversion->in, LENGTH), to = kind_of(conversion->out, LENGTH);
    if (!WideKinds::have(from) || !CodeKinds::have(to) || conversion->block.row_shift != 0)
        return br_launch_quantize(site, conversion, rule);
    const Microscale job = {conversion->in, conversion->out, *conversion,
                            Stretches(conversion->in, LENGTH, PACKS), *rule};
    return with_kinds<WideKinds, CodeKinds>(from, to, [&](auto source, auto target) {
        const auto kernel = rule->method == BR_SCALE_NVFP4
                                ? microscale_kernel<source(), BITROOF_E2M1, false>
                                : microscale_kernel<source(), target(), true>;
        return launch(kernel, job.stretches.blocks(), BLOCK_THREADS, site, job);
    });
}
