/* Fused rows, in both directions. Dense rows of whole packs are aligned to a pack, and so are their
 * trailers. All others go with ANY, and move their codes a byte at a time. */
#include "cuda/kernels/blocks.cuh"
#include "cuda/kernels/rows.cuh"

#include "core/fused.h"

namespace
{

constexpr int DEQUANTIZED_PACKS = 4;
constexpr br_block WHOLE_ROW = {0, BR_WHOLE_AXIS_SHIFT};

using FusedKinds = Kinds<BITROOF_FUSED8, BITROOF_FUSED4, BITROOF_FUSED2>;

template <class Plan> struct Fused {
    Matrix values, rows;
    Plan plan;
};

template <Kind wide, Kind fused> struct Trailer {
    static constexpr int BYTES = BITS<fused> == 8 ? 8 : 4;
    alignas(wide == ANY ? 1 : BITS<fused>) uint8_t bytes[BYTES];

    __device__ static Trailer *of(const Matrix &rows, int64_t row)
    {
        return (Trailer *)(address_of<fused, int64_t>(rows, row, 0) +
                           br_fused_code_bytes(BITS<fused>, rows.cols));
    }
};

/* The least and the greatest float are among three extremes of the same bits as integers, which
 * are cheaper to find than order keys. 16-bit codes go two to a word. */
template <Kind wide> struct Extremes {
    static constexpr bool PAIRED = BITS<wide> == 16;
    uint32_t least = UINT32_MAX, most = 0, most_signed = PAIRED ? 0x80008000u : 0x80000000u;

    __device__ void include(const Raw<wide> &raw)
    {
#pragma unroll
        for (const uint32_t word : raw.words) {
            least = PAIRED ? __vminu2(least, word) : min(least, word);
            most = PAIRED ? __vmaxu2(most, word) : max(most, word);
            most_signed =
                PAIRED ? __vmaxs2(most_signed, word) : max((int32_t)most_signed, (int32_t)word);
        }
    }

    __device__ static int32_t key_of(uint32_t code_on_top)
    {
        return br_order_key(__float_as_uint(decode_top<wide>(code_on_top)));
    }

    __device__ br_row_coding choose_coding(const Team &team, int bits) const
    {
        constexpr int OTHER = 32 - BITS<wide>;
        const int32_t low = (int32_t)min(least, least << OTHER),
                      high = (int32_t)max(most, most << OTHER),
                      high_signed = max((int32_t)most_signed, (int32_t)(most_signed << OTHER));
        const bool has_packs = least <= most;
        const int32_t least_key = has_packs ? key_of(high < 0 ? high : low) : INT32_MAX;
        const int32_t most_key =
            has_packs ? key_of(high_signed < 0 ? low : high_signed) : INT32_MIN;
        return br_choose_row_coding(bits, ~team.largest<0>(~least_key), team.largest<1>(most_key));
    }
};

template <Kind wide, Kind fused, class Index>
__device__ void store_codes(const Matrix &rows, Place<Index> at, const Values<> &levels)
{
    if constexpr (wide != ANY) {
        store_pack<fused>(rows, at, levels, true);
    } else {
        Values<> padded;
#pragma unroll
        for (int i = 0; i < PACK; i++)
            padded.at[i] = i < at.count ? levels.at[i] : 0;
        const Raw<fused> raw = encode_pack<fused>(padded);
#pragma unroll
        for (int i = 0; i < PACK; i += 8 / BITS<fused>)
            if (i < at.count)
                address_of<fused>(rows, at.row, at.col)[i * BITS<fused> / 8] =
                    (uint8_t)raw.codes_from(i);
    }
}

template <Kind wide, Kind fused, int length>
__device__ Raw<fused, length> load_codes(const Matrix &rows, Place<> at)
{
    if constexpr (wide != ANY) {
        return load_pack<fused, length>(rows, at);
    } else {
        Raw<fused, length> raw = {};
#pragma unroll
        for (int i = 0; i < length; i += 8 / BITS<fused>)
            if (i < at.count)
                raw.insert(i, address_of<fused>(rows, at.row, at.col)[i * BITS<fused> / 8]);
        return raw;
    }
}

template <Kind wide, Kind fused>
__global__ void __launch_bounds__(MAX_THREADS) quantize_fused_kernel(const Fused<Blocks> job)
{
    const HeldBlock<wide, true> held(job.values, job.plan);
    Extremes<wide> extremes;
    held.for_each_pack([&](auto, const Raw<wide> &raw) { extremes.include(raw); });
    const br_row_coding coding = extremes.choose_coding(held.team, BITS<fused>);
    const Matrix out = matrix_from<fused>(job.rows, held.row, 0);
    held.for_each_pack([&](auto at, const Raw<wide> &raw) {
        Values<> levels = decode_pack(raw);
#pragma unroll
        for (int i = 0; i < PACK; i++)
            levels.at[i] = (levels.at[i] - coding.bias) * coding.factor;
        store_codes<wide, fused>(out, at, levels);
    });
    if (held.leads()) {
        Trailer<wide, fused> trailer;
        br_store_trailer(BITS<fused>, &coding, trailer.bytes);
        *trailer.of(out, 0) = trailer;
    }
}

template <Kind wide> constexpr int LENGTH = wide == ANY ? 4 : STORED_PACK<wide>;

template <Kind wide, Kind fused>
__global__ void __launch_bounds__(BLOCK_THREADS) dequantize_fused_kernel(const Fused<Stretches> job)
{
    const Team team(job.plan.team_shift);
    const Share share = job.plan.share(team.index, team);
    if (!share.place(0).exists())
        return;
    const auto trailer = *Trailer<wide, fused>::of(job.rows, share.row);
    const Matrix in = matrix_from<fused>(job.rows, share.row, share.col),
                 out = matrix_from<wide>(job.values, share.row, share.col);
    Raw<fused, LENGTH<wide>> raw[DEQUANTIZED_PACKS];
#pragma unroll
    for (int pack = 0; pack < DEQUANTIZED_PACKS && share.place(pack).exists(); pack++)
        raw[pack] = load_codes<wide, fused, LENGTH<wide>>(in, share.place(pack));
    const br_row_coding coding = br_load_trailer(BITS<fused>, trailer.bytes);
#pragma unroll
    for (int pack = 0; pack < DEQUANTIZED_PACKS && share.place(pack).exists(); pack++) {
        auto values = decode_pack(raw[pack]);
#pragma unroll
        for (int i = 0; i < LENGTH<wide>; i++)
            values.at[i] = fmaf(values.at[i], coding.scale, coding.bias);
        store_pack<wide>(out, share.place(pack), values, false);
    }
}

/* Rows of a fused and of an nbit format lie 4 bytes apart, so a warp moves one byte by byte. */
__global__ void __launch_bounds__(BLOCK_THREADS) repack_kernel(const Matrix in, const Matrix out)
{
    const Team warp(WARP_SHIFT);
    if (warp.index >= in.rows)
        return;
    const br_row_layout from = br_lay_out_row(&in.format, in.cols),
                        to = br_lay_out_row(&out.format, in.cols);
    const uint8_t *__restrict__ source = in.data + warp.index * in.row_stride_bytes;
    uint8_t *__restrict__ target = out.data + warp.index * out.row_stride_bytes;
    for (int64_t at = warp.member; at < br_fused_code_bytes(in.format.bits, in.cols); at += WARP)
        target[to.codes_at + at] = source[from.codes_at + at];
    if (warp.member == 0) {
        const br_row_coding coding = br_load_trailer(from.fields_like, source + from.fields_at);
        br_store_trailer(to.fields_like, &coding, target + to.fields_at);
    }
}

template <class Use>
cudaError_t with_fused_kinds(const br_view &values, const br_view &rows, Use use)
{
    const Kind wide = kind_of(rows) == ANY || is_huge(rows, WHOLE_ROW) ? ANY : kind_of(values);
    return with_kinds<WideKindsOrAny, FusedKinds>(wide, rows.format->id, use);
}

} // namespace

cudaError_t br_launch_quantize_fused(br_launch_site site, const br_view *in, const br_view *out)
{
    return with_fused_kinds(*in, *out, [&](auto wide, auto fused) {
        const Blocks rows(*in, WHOLE_ROW, HELD_PACKS<wide()>);
        return rows.launch_teams(quantize_fused_kernel<wide(), fused()>, site,
                                 Fused<Blocks>{*in, *out, rows});
    });
}

cudaError_t br_launch_repack(br_launch_site site, const br_view *in, const br_view *out)
{
    return launch(repack_kernel, blocks_for(in->rows, WARP_SHIFT), BLOCK_THREADS, site, Matrix(*in),
                  Matrix(*out));
}

cudaError_t br_launch_dequantize_fused(br_launch_site site, const br_view *in, const br_view *out)
{
    return with_fused_kinds(*out, *in, [&](auto wide, auto fused) {
        const Stretches stretches(*out, LENGTH<wide()>, DEQUANTIZED_PACKS);
        return launch(dequantize_fused_kernel<wide(), fused()>, stretches.blocks(), BLOCK_THREADS,
                      site, Fused<Stretches>{*out, *in, stretches});
    });
}
