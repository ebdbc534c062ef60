/* The forward pass of embedding tables. A bag's sums stay in registers, so a row that is too wide
 * for them is cut into strips, and each takes a pass over a few bags. */
#include "cpu/kernels/exports.h"
#include "cpu/kernels/table_rows.h"
#include "cpu/kernels/unsettled_codes.h"

enum { MOST_VECTORS = 8, STRIP_BAGS = 4, BAGS_AHEAD = 4 };

/* Columns of some bags. Its last vector ends where it does, and so may overlap the one before. Only
 * where that cannot be is the vector ragged, and then it is the only one. */
typedef struct strip {
    int64_t first_bag, end_bag;
    int64_t first_col, last_col; /* where the first and the last vector start */
    int vectors;
    int64_t ragged_count;    /* or 0 */
    const vu32 *plane_masks; /* where the columns are summed in planes */
} strip;

BR_INLINE void store_sums_as(element kind, const br_bag_job *job, int64_t bag, const strip *part,
                             const vf32 *sums)
{
    const int64_t stride_bytes = bytes_of(kind, job->values.row_stride), last = part->vectors - 1;
    uint8_t *row = (uint8_t *)job->values.data + bag * stride_bytes;
    uint8_t *to = row + bytes_of(kind, part->first_col),
            *last_to = row + bytes_of(kind, part->last_col);
    const bool bypass_cache = job->bypass_cache;
    if (part->ragged_count) {
        store_wide(kind, to, *sums, part->ragged_count);
        return;
    }
    for (int64_t i = 0; i <= last; i++, to += bytes_of(kind, LANES)) {
        if (!bypass_cache)
            prefetch_to_l2(to, 1, BAGS_AHEAD * stride_bytes);
        put_bytes(i == last ? last_to : to, encode_wide(kind, sums[i]), bytes_of(kind, LANES),
                  bypass_cache);
    }
}

/* Inlined in each of the loops below, this would be most of the library's code. */
__attribute__((noinline)) static void store_sums(const br_bag_job *job, int64_t bag,
                                                 const strip *part, vf32 *sums)
{
    const int64_t length =
        job->takes_mean ? br_bag_start(job, bag + 1) - br_bag_start(job, bag) : 0;
    for (int i = 0; length > 1 && i < part->vectors; i++)
        sums[i] /= (float)length;
    switch (job->values.format->id) {
    case BITROOF_FP32: store_sums_as(FP32, job, bag, part, sums); break;
    case BITROOF_FP16: store_sums_as(FP16, job, bag, part, sums); break;
    default: store_sums_as(BF16, job, bag, part, sums); break;
    }
}

/* Without NaNs, the codes are fp16 values with another bias once they are shifted into place. */
BR_INLINE vf32 decode_through_fp16(const br_minifloat *format, vu8 codes)
{
    const int shift = 10 - format->mantissa_bits;
    const vu16 halves = (vu16)widen_i8_to_i16(codes) << shift & (uint16_t)(0x8000 | 0x7F << shift);
    return widen_fp16((vu8)halves) * br_float_of((uint32_t)(127 + 15 - format->bias) << 23);
}

/* Up to LANES values, or codes that are yet to be scaled and settled. */
BR_INLINE vf32 load_columns(row_kind kind, const br_minifloat *format, const uint8_t *from,
                            int64_t count)
{
    if (kind.fits_fp16)
        return decode_through_fp16(format, load_bytes(from, count));
    if (!kind.code_bits)
        return load_values(kind.values, format, from, count);
    if (count == LANES)
        return load_unsettled_codes(kind.code_bits, from);
    /* Nothing follows the codes of an nbit row, so no more than these may be read. */
    const vu8 raw = load_bytes(from, column_bytes(kind, count));
    return load_unsettled_codes(kind.code_bits, (const uint8_t *)&raw);
}

/* Four vectors of fp8 decode for little more than the price of one. */
BR_INLINE void add_fp8_steps(element kind, const uint8_t *from, int vectors, vf32 factor,
                             vf32 *sums)
{
    vf32 values[4];
    BR_UNROLL
    for (int i = 0; i < vectors; i++, from += LANES) {
        if (i % 4 == 0)
            decode_fp8_step(kind, load_vector(from), values);
        sums[i] = multiply_add(factor, values[i % 4], sums[i]);
    }
}

BR_INLINE void add_columns(row_kind kind, const br_minifloat *format, const uint8_t *row,
                           strip part, vf32 factor, vf32 *sums)
{
    const uint8_t *from = row + column_bytes(kind, part.first_col);
    if ((kind.values == E4M3FN || kind.values == E5M2) && part.vectors % 4 == 0 &&
        part.last_col - part.first_col == (int64_t)(part.vectors - 1) * LANES) {
        add_fp8_steps(kind.values, from, part.vectors, factor, sums);
        return;
    }
    if (part.plane_masks) {
        add_planes(load_vector(from), part.plane_masks, factor, sums);
        return;
    }
    BR_UNROLL
    for (int i = 0; i < part.vectors - 1; i++, from += column_bytes(kind, LANES))
        sums[i] = multiply_add(factor, load_columns(kind, format, from, LANES), sums[i]);
    const vf32 last = load_columns(kind, format, row + column_bytes(kind, part.last_col),
                                   part.ragged_count ? part.ragged_count : LANES);
    sums[part.vectors - 1] = multiply_add(factor, last, sums[part.vectors - 1]);
}

BR_INLINE void prefetch_strips(cache_level level, row_kind kind, const row_finder *finder,
                               strip part, int64_t first, int64_t end)
{
    const int64_t bytes = column_bytes(kind, (int64_t)part.vectors * LANES);
    /* The fields come before or after the codes, and may lie across two lines. */
    const int64_t far_field_byte =
        finder->fields_at + (finder->fields_at < 0 ? 0 : kind.fields_like - 1);
    for (int64_t position = first; position < end; position++) {
        const uintptr_t row = row_guess(finder, position);
        prefetch_indices(finder, position);
        BR_UNROLL
        for (int64_t at = 0; at < bytes; at += BR_CACHE_LINE_BYTES)
            prefetch_line(level, row + (uintptr_t)(column_bytes(kind, part.first_col) + at));
        prefetch_line(level, row + (uintptr_t)column_bytes(kind, part.last_col + LANES) - 1);
        if (kind.code_bits)
            prefetch_line(level, row + (uintptr_t)far_field_byte);
    }
}

/* The positions whose rows are yet to be prefetched. */
typedef struct lookahead {
    fetch_pace pace;
    int64_t next, end;
    int64_t due; /* the position before which the next burst comes */
} lookahead;

/* Measured on Zen 4 for L2, and on Zen 5 for L1, which takes about 200 lines at a time. */
static fetch_pace pace_for(const br_bag_job *job)
{
    const int64_t bytes = job->table->stride_bytes;
    if (!job->fetches_to_l1 || bytes > 512)
        return (fetch_pace){64, 16, TO_L2};
    return bytes >= 256 ? (fetch_pace){32, 16, TO_L1} : (fetch_pace){96, 32, TO_L1};
}

/* The first rows of a later strip were fetched with the bags before it. */
BR_INLINE lookahead start_lookahead(const br_bag_job *job, const row_finder *finder, strip part)
{
    const fetch_pace pace = pace_for(job);
    return (lookahead){
        pace, br_bag_start(job, part.first_bag) + (part.first_bag ? pace.distance : 0),
        br_min(br_bag_start(job, part.end_bag) + pace.distance, finder->last_position + 1), 0};
}

/* A prefetch that misses the TLB holds up the instructions behind it. In a burst, those are more
 * prefetches, whose page walks overlap with its own. */
BR_INLINE void prefetch_burst(row_kind kind, const row_finder *finder, strip part, lookahead *ahead,
                              int64_t position)
{
    const int64_t end = br_min(position + ahead->pace.distance + ahead->pace.burst, ahead->end);
    if (ahead->pace.level == TO_L1)
        prefetch_strips(TO_L1, kind, finder, part, ahead->next, end);
    else
        prefetch_strips(TO_L2, kind, finder, part, ahead->next, end);
    ahead->next = end;
    ahead->due = end < ahead->end ? position + ahead->pace.burst : INT64_MAX;
}

/* The scale in even lanes, and the bias in odd ones. */
BR_INLINE vf32 load_both_fields(int fields_like, const uint8_t *fields)
{
    uint64_t wide;
    uint32_t halves;
    if (fields_like == 8) {
        memcpy(&wide, fields, sizeof wide);
        return (vf32)((vu64){0} + wide);
    }
    memcpy(&halves, fields, sizeof halves);
    return widen_fp16((vu8)splat_u32(halves));
}

/* Biases are summed apart from the codes, which saves an addition for every vector. */
BR_INLINE void sum_bag(row_kind kind, const br_bag_job *job, const row_finder *finder, int64_t bag,
                       strip part, lookahead *ahead, vf32 *totals, bool *bad)
{
    const int64_t start = br_bag_start(job, bag), end = br_bag_start(job, bag + 1);
    const br_minifloat format = job->table->format.minifloat;
    /* A row that is only copied must keep its negative zeros. */
    const bool copies = !job->offsets.data && br_index_at(job->indices, start) != BR_PRUNED;
    vf32 sums[MOST_VECTORS], biases = splat_f32(copies ? -0.0f : 0);
    BR_UNROLL
    for (int i = 0; i < part.vectors; i++)
        sums[i] = biases;
    for (int64_t position = start; position < end; position++) {
        if (__builtin_expect(position >= ahead->due, 0))
            prefetch_burst(kind, finder, part, ahead, position);
        const uint8_t *row;
        if (!find_row(finder, position, &row, bad))
            continue;
        vf32 factor = splat_f32(finder->weights ? finder->weights[position] : 1);
        if (kind.code_bits) {
            vf32 fields = load_both_fields(kind.fields_like, row + finder->fields_at);
            if (finder->weights)
                fields *= finder->weights[position];
            biases += fields;
            factor = (vf32)permute((vu32)fields, splat_u32(0));
        }
        add_columns(kind, &format, row, part, factor, sums);
    }
    if (part.plane_masks)
        settle_planes(sums);
    BR_UNROLL
    for (int i = 0; i < part.vectors; i++)
        totals[i] = kind.code_bits ? settle_codes(kind.code_bits, sums[i]) + biases[1] : sums[i];
}

typedef enum strip_form { VECTORS, RAGGED, PLANES } strip_form;

/* `vectors` and `form` repeat what the strip says, as constants. */
BR_INLINE bool pool_strip(row_kind kind, const br_bag_job *job, const strip *given, int vectors,
                          strip_form form)
{
    const row_finder finder = finder_for(job);
    strip part = *given;
    part.vectors = vectors;
    vu32 masks[7];
    if (form == PLANES)
        make_plane_masks(masks);
    part.plane_masks = form == PLANES ? masks : NULL;
    part.ragged_count = form == RAGGED ? part.ragged_count % LANES : 0;
    lookahead ahead = start_lookahead(job, &finder, part);
    bool bad = false;
    for (int64_t bag = part.first_bag; bag < part.end_bag; bag++) {
        vf32 sums[MOST_VECTORS];
        sum_bag(kind, job, &finder, bag, part, &ahead, sums, &bad);
        store_sums(job, bag, given, sums);
    }
    return bad;
}

BR_INLINE bool pool_any_strip(row_kind kind, const br_bag_job *job, const strip *part)
{
    if (sums_in_planes(kind.code_bits) && part->last_col - part->first_col == 7 * (int64_t)LANES)
        return pool_strip(kind, job, part, 8, PLANES);
    switch (part->ragged_count ? 0 : part->vectors) {
    case 0: return pool_strip(kind, job, part, 1, RAGGED);
    case 1: return pool_strip(kind, job, part, 1, VECTORS);
    case 2: return pool_strip(kind, job, part, 2, VECTORS);
    case 3: return pool_strip(kind, job, part, 3, VECTORS);
    case 4: return pool_strip(kind, job, part, 4, VECTORS);
    case 5: return pool_strip(kind, job, part, 5, VECTORS);
    case 6: return pool_strip(kind, job, part, 6, VECTORS);
    case 7: return pool_strip(kind, job, part, 7, VECTORS);
    default: return pool_strip(kind, job, part, 8, VECTORS);
    }
}

/* Moves a strip to the columns from `col`, and returns where they end. */
static int64_t place_strip(const br_embedding *table, int64_t col, strip *part)
{
    const bool can_overlap = table->cols >= LANES && table->cols * table->format.bits % 8 == 0;
    const int64_t whole_cols = can_overlap ? table->cols : table->cols / LANES * LANES;
    const int64_t end =
        col < whole_cols ? br_min(whole_cols, col + (int64_t)MOST_VECTORS * LANES) : table->cols;
    part->first_col = col;
    part->last_col = col < whole_cols ? end - LANES : col;
    part->vectors = (int)br_ceil_div(end - col, LANES);
    part->ragged_count = col < whole_cols ? 0 : end - col;
    return end;
}

BR_INLINE bool pool_bags(row_kind kind, const br_bag_job *job)
{
    const int64_t bags = job->values.rows, cols = job->table->cols;
    strip part = {0};
    const int64_t at_once = place_strip(job->table, 0, &part) == cols ? bags : STRIP_BAGS;
    bool bad = false;
    for (; part.first_bag < bags; part.first_bag = part.end_bag) {
        part.end_bag = br_min(bags, part.first_bag + at_once);
        for (int64_t col = 0; col < cols;) {
            col = place_strip(job->table, col, &part);
            bad |= pool_any_strip(kind, job, &part);
        }
    }
    if (job->bypass_cache)
        finish_streaming();
    return bad;
}

bool BR_PER_BUILD(br_pool)(const br_bag_job *job)
{
    const br_format *format = &job->table->format;
    if (!format->id && format->minifloat.mantissa_bits >= 3)
        return pool_bags((row_kind){.values = ANY_FP8, .fits_fp16 = true}, job);
    switch (format->id) {
    case BITROOF_FP32: return pool_bags((row_kind){.values = FP32}, job);
    case BITROOF_FP16: return pool_bags((row_kind){.values = FP16}, job);
    case BITROOF_BF16: return pool_bags((row_kind){.values = BF16}, job);
    case BITROOF_E4M3FN: return pool_bags((row_kind){.values = E4M3FN}, job);
    case BITROOF_E5M2: return pool_bags((row_kind){.values = E5M2}, job);
    case BITROOF_FUSED8: return pool_bags((row_kind){.code_bits = 8, .fields_like = 8}, job);
    case BITROOF_NBIT8: return pool_bags((row_kind){.code_bits = 8, .fields_like = 4}, job);
    case BITROOF_FUSED4:
    case BITROOF_NBIT4: return pool_bags((row_kind){.code_bits = 4, .fields_like = 4}, job);
    case BITROOF_FUSED2:
    case BITROOF_NBIT2: return pool_bags((row_kind){.code_bits = 2, .fields_like = 4}, job);
    default: return pool_bags((row_kind){.values = ANY_FP8}, job);
    }
}
