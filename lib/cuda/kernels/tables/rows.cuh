/* Packs of tables' rows, and of their outputs. The tables of one launch differ in width and
 * alignment, so each thread chooses the widest pieces that its addresses allow. */
#ifndef BR_CUDA_KERNELS_TABLES_ROWS_CUH
#define BR_CUDA_KERNELS_TABLES_ROWS_CUH

#include "cuda/kernels/packs.cuh"
#include "cuda/kernels/tables/bags.cuh"

constexpr int QUAD = 4; /* the backward pass's pack, which is 16 bytes of its fp32 sums */

/* Of a pack that has `count` elements, or all. */
template <Kind kind, int length> __device__ int bytes_of(int count)
{
    return (min(count, length) * BITS<kind> + 7) / 8;
}

/* Calls `use` with a piece that divides the offsets: a whole access, half of one, or an element. */
template <Kind kind, int length, class Use> __device__ void with_piece(uintptr_t offsets, Use use)
{
    constexpr int BYTES = length * BITS<kind> / 8, LEAST = (BITS<kind> + 7) / 8,
                  WIDEST = BYTES < 16 ? BYTES : 16, HALF = WIDEST > LEAST ? WIDEST / 2 : LEAST;
    if (WIDEST == LEAST || offsets % WIDEST == 0)
        use(Words<WIDEST>{});
    else if (HALF == LEAST || offsets % HALF == 0)
        use(Words<HALF>{});
    else
        use(Words<LEAST>{});
}

/* Only so many bytes are read, and the rest are 0. */
template <class Whole, class Piece> __device__ Whole load_pieces(const void *from, int bytes)
{
    Whole whole = {};
#pragma unroll
    for (int offset = 0; offset < (int)sizeof(Whole); offset += sizeof(Piece)) {
        Piece piece = {};
        if (offset == 0 || offset < bytes)
            piece = *(const Piece *)((const uint8_t *)from + offset);
#pragma unroll
        for (int i = 0; i < Piece::COUNT; i++)
            whole.words[offset / 4 + i] |= (uint32_t)piece.words[i] << offset % 4 * 8;
    }
    return whole;
}

template <Kind kind, int length>
__device__ Raw<kind, length> load_codes(const void *from, int count)
{
    const int bytes = bytes_of<kind, length>(count);
    Raw<kind, length> raw;
    with_piece<kind, length>((uintptr_t)from | bytes, [&](auto piece) {
        raw = load_pieces<Raw<kind, length>, decltype(piece)>(from, bytes);
    });
    return raw;
}

template <Kind kind, int length>
__device__ void store_codes(void *to, int count, const Raw<kind, length> &raw)
{
    const int bytes = bytes_of<kind, length>(count);
    with_piece<kind, length>((uintptr_t)to | bytes, [&](auto piece) {
#pragma unroll
        for (int offset = 0; offset < (int)sizeof raw; offset += sizeof piece) {
#pragma unroll
            for (int i = 0; i < piece.COUNT; i++)
                piece.words[i] = raw.words[offset / 4 + i] >> offset % 4 * 8;
            if (offset == 0 || offset < bytes)
                *(decltype(piece) *)((uint8_t *)to + offset) = piece;
        }
    });
}

template <Kind kind, class Byte> __device__ Byte *element_address(Byte *data, int64_t index)
{
    return BITS<kind> < 8 ? data + (index * BITS<kind> >> 3) : data + index * (BITS<kind> / 8);
}

template <Kind kind> struct Constant {
    static constexpr Kind KIND = kind;
};

/* Kinds::with, for a kernel that has all of them. */
template <Kind... listed, class Use> __device__ void branch(Kinds<listed...>, Kind kind, Use use)
{
    ((kind == listed ? use(Constant<listed>{}) : void()), ...);
}

/* An output or its gradient, as one long row. */
struct Pooled {
    uint8_t *data;
    Kind kind;

    Pooled(const br_view &view) : data((uint8_t *)view.data), kind(view.format->id)
    {
    }

    template <Kind as> __device__ Raw<as, QUAD> load(int64_t index, int count) const
    {
        return load_codes<as, QUAD>(element_address<as>(data, index), count);
    }

    template <int length>
    __device__ void store(int64_t index, int count, const Values<length> &values) const
    {
        branch(WideKinds{}, kind, [&](auto as) {
            constexpr Kind KIND = decltype(as)::KIND;
            store_codes(element_address<KIND>(data, index), count, encode_pack<KIND>(values));
        });
    }
};

/* It stands for all fp8 without infinities, FBGEMM's included. */
constexpr Kind FINITE_FP8 = BITROOF_E4M3FNUZ;

using RowKinds = Kinds<BITROOF_FP32, BITROOF_FP16, BITROOF_BF16, BITROOF_E5M2, FINITE_FP8,
                       BITROOF_FUSED8, BITROOF_NBIT8, BITROOF_FUSED4, BITROOF_FUSED2>;

__device__ inline Kind row_kind(const br_embedding &table)
{
    const Kind id = table.format.id;
    if (table.format.family == BR_FAMILY_FP8)
        return id == BITROOF_E5M2 ? id : FINITE_FP8;
    return id == BITROOF_NBIT4 ? BITROOF_FUSED4 : id == BITROOF_NBIT2 ? BITROOF_FUSED2 : id;
}

/* The same pack of any row of one table. Loading is apart from decoding, so that several rows are
 * in flight. */
template <Kind kind, int length> struct Columns {
    static constexpr bool IS_FUSED =
        kind == BITROOF_FUSED8 || kind == BITROOF_NBIT8 || BITS<kind> < 8;
    static constexpr Kind FIELDS = kind == BITROOF_FUSED8 ? BITROOF_FP32 : BITROOF_FP16;

    struct Pack {
        Raw<kind, length> codes;
        Raw<FIELDS, 2> fields;
    };

    const uint8_t *codes, *fields;
    int64_t stride_bytes;
    int bytes;
    br_minifloat fp8;

    __device__ Columns(const br_embedding &table, int col)
        : codes(element_address<kind>(table.data, col)), fields(table.data),
          stride_bytes(table.stride_bytes), bytes(bytes_of<kind, length>((int)table.cols - col)),
          fp8(table.format.minifloat)
    {
        if constexpr (IS_FUSED) {
            const br_row_layout layout = br_lay_out_row(&table.format, table.cols);
            codes += layout.codes_at;
            fields += layout.fields_at;
        }
    }

    /* Calls `use` with a piece that suits every row. */
    template <class Use> __device__ void choose_piece(Use use) const
    {
        with_piece<kind, length>((uintptr_t)codes | (uintptr_t)fields | stride_bytes | bytes, use);
    }

    template <class Piece> __device__ Pack load(uint32_t row, Piece) const
    {
        using Fields = Raw<FIELDS, 2>;
        Pack pack = {load_pieces<Raw<kind, length>, Piece>(codes + row * stride_bytes, bytes), {}};
        if constexpr (IS_FUSED)
            pack.fields =
                load_pieces<Fields,
                            std::conditional_t<sizeof(Piece) < sizeof(Fields), Piece, Fields>>(
                    fields + row * stride_bytes, sizeof(Fields));
        return pack;
    }

    /* Its fields become the low end of fp32's range, as subnormals cost a GPU nothing. */
    __device__ float decode_finite_fp8(uint32_t code_on_top) const
    {
        const uint32_t code = code_on_top >> 24, low = (code_on_top & BR_FP32_SIGN) |
                                                       (code & 0x7F) << (23 - fp8.mantissa_bits);
        const bool is_nan =
            (code & (fp8.nan_code | 0x7F)) == fp8.nan_code; /* 0x7F has either sign */
        return is_nan ? __uint_as_float(BR_FP32_NAN)
                      : __uint_as_float(low) * br_power_of_two(127 - fp8.bias);
    }

    __device__ Values<length> decode(const Raw<kind, length> &raw) const
    {
        if constexpr (kind == FINITE_FP8) {
            Values<length> values;
#pragma unroll
            for (int i = 0; i < length; i++)
                values.at[i] = decode_finite_fp8(raw.code_on_top(i));
            return values;
        } else {
            return decode_pack(raw);
        }
    }

    /* br_add_row_value for each element, to the first of the sums. */
    template <class Sums> __device__ void add(const Pack &pack, float weight, Sums &sums) const
    {
        const Values<length> values = decode(pack.codes);
        float factor = weight;
        if constexpr (IS_FUSED) {
            const Values<2> coding = decode_pack(pack.fields).times(weight);
            factor = coding.at[0];
#pragma unroll
            for (int i = 0; i < length; i++)
                sums.at[i] += coding.at[1];
        }
#pragma unroll
        for (int i = 0; i < length; i++)
            sums.at[i] = fmaf(factor, values.at[i], sums.at[i]);
    }
};

template <int length> __device__ Values<length> all_equal_to(float value)
{
    Values<length> values;
#pragma unroll
    for (int i = 0; i < length; i++)
        values.at[i] = value;
    return values;
}

/* br_row_value of a quad, for a table that is of one of these kinds. */
template <class Among>
__device__ Values<QUAD> row_quad(const br_embedding &table, uint32_t row, int col)
{
    Values<QUAD> values = all_equal_to<QUAD>(-0.0f);
    branch(Among{}, row_kind(table), [&](auto as) {
        const Columns<decltype(as)::KIND, QUAD> columns(table, col);
        typename decltype(columns)::Pack pack;
        columns.choose_piece([&](auto piece) { pack = columns.load(row, piece); });
        columns.add(pack, 1, values);
    });
    return values;
}

/* The backward pass gives each row to a team within one warp, so narrow rows share a warp. */
inline int row_team_shift(const br_training &job)
{
    return ceil_log2(br_min(job.widest_cols / QUAD, WARP));
}

#endif
