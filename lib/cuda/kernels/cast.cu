#include "cuda/kernels/rows.cuh"

namespace
{

constexpr int PACKS = 4;

/* The shortest pack that fills a byte keeps ANY's accesses close together. */
template <Kind to> constexpr int LENGTH = to == ANY ? 2 : STORED_PACK<to>;

using CodeKinds = Kinds<BITROOF_E4M3FN, BITROOF_E5M2, BITROOF_INT8, BITROOF_E2M1>;

struct Cast {
    Matrix in, out;
    Scales scales;
    br_block block;
    Stretches stretches;
    bool saturate;
};

/* `col` counts from the start of a stretch, which starts a block or lies within one. */
__device__ uint32_t load_scale(const Scales &scales, int col_shift, int col)
{
    return scales.data ? scales.load(0, (unsigned)col >> min(col_shift, 31)) : __float_as_uint(1);
}

template <Kind from, Kind to>
__global__ void __launch_bounds__(BLOCK_THREADS) cast_kernel(const Cast job)
{
    const Team team(job.stretches.team_shift);
    const Share share = job.stretches.share(team.index, team);
    const int col_shift = job.block.col_shift;
    const Matrix in = matrix_from<from>(job.in, share.row, share.col),
                 out = matrix_from<to>(job.out, share.row, share.col);
    const Scales scales = job.scales.from(share.row >> job.block.row_shift, share.col >> col_shift);
    const float tensor_scale = scales.tensor_scale();
    Raw<from, LENGTH<to>> raw[PACKS];
    uint32_t scale_codes[PACKS];
#pragma unroll
    for (int pack = 0; pack < PACKS && share.place(pack).exists(); pack++) {
        raw[pack] = load_pack<from, LENGTH<to>>(in, share.place(pack));
        scale_codes[pack] = load_scale(scales, col_shift, share.place(pack).col);
    }
#pragma unroll
    for (int pack = 0; pack < PACKS && share.place(pack).exists(); pack++) {
        const Place<> at = share.place(pack);
        const auto unscaled = decode_pack(raw[pack]);
        auto values = unscaled.times(scales.decode(scale_codes[pack]) * tensor_scale);
        if (to == ANY && col_shift == 0 && at.count > 1) /* each element has its own scale */
            values.at[1] = unscaled.at[1] * scales.decode(load_scale(scales, 0, at.col + 1));
        store_pack<to>(out, at, values, job.saturate);
    }
}

template <Kind from, Kind to>
cudaError_t launch_cast(br_launch_site site, const br_conversion &conversion, bool saturate)
{
    const Stretches stretches(conversion.in, LENGTH<to>, PACKS);
    const Cast job = {conversion.in,    conversion.out, conversion,
                      conversion.block, stretches,      saturate};
    return launch(cast_kernel<from, to>, stretches.blocks(), BLOCK_THREADS, site, job);
}

} // namespace

cudaError_t br_launch_cast(br_launch_site site, const br_conversion *job, bool saturate)
{
    const Kind from = job->block.col_shift < ceil_log2(PACK) ? ANY : kind_of(job->in);
    const Kind to = job->out.format->family == BR_FAMILY_FP8 && !saturate ? ANY : kind_of(job->out);
    const auto run = [&](auto source, auto target) {
        return launch_cast<source(), target()>(site, *job, saturate);
    };
    if (WideKinds::have(from) && WideKinds::have(to))
        return with_kinds<WideKinds, WideKinds>(from, to, run);
    if (WideKinds::have(from) && CodeKinds::have(to))
        return with_kinds<WideKinds, CodeKinds>(from, to, run);
    if (CodeKinds::have(from) && WideKinds::have(to))
        return with_kinds<CodeKinds, WideKinds>(from, to, run);
    return launch_cast<ANY, ANY>(site, *job, saturate);
}
