/* A validated request to a set of tables: which bags read which table, and where their values lie.
 */
#ifndef BR_CORE_LOOKUP_H
#define BR_CORE_LOOKUP_H

#include "core/table.h"
#include "core/view.h"

#include <bitroof/tables.h>

enum { BR_PRUNED = -1 };

typedef struct br_index_array {
    const void *data;
    bool has_64_bits;
} br_index_array;

BR_SHARED int64_t br_index_at(br_index_array array, int64_t index)
{
    return array.has_64_bits ? ((const int64_t *)array.data)[index]
                             : ((const int32_t *)array.data)[index];
}

BR_SHARED bool br_is_bad_index(int64_t index, int64_t rows)
{
    return (uint64_t)index + 1 > (uint64_t)rows;
}

/* The row that an index reads, or BR_PRUNED. */
BR_SHARED int64_t br_row_for(int64_t index, int64_t rows)
{
    return br_is_bad_index(index, rows) ? 0 : index;
}

/* What an offset other than the last counts as, given what the one before it does (or 0). The last
 * counts as `lookups`. */
BR_SHARED int64_t br_repaired_offset(int64_t offset, int64_t before, int64_t lookups)
{
    return br_min(br_max(offset, before), lookups);
}

typedef struct br_feature {
    int table;
    int64_t first_col; /* of a pooled output */
} br_feature;

/* The bags that one rank gave one feature. Segments are in the order of their bags. */
typedef struct br_segment {
    int feature;
    int64_t first_bag, bags;
    int64_t first_value, stride; /* in elements of the output */
} br_segment;

typedef struct br_table_arrays {
    const br_embedding *tables;
    const br_feature *features;
    const br_segment *segments; /* NULL unless batch sizes vary */
} br_table_arrays;

/* bitroof_faults explains the fields. */
typedef struct br_faults {
    int64_t bad_indices, bad_offsets;
    int64_t position, value;
    int feature;
} br_faults;

typedef struct br_lookup {
    br_table_arrays host, device; /* the same contents */
    int table_count, feature_count, ranks;
    bitroof_pooling pooling;
    bool offsets_are_sound; /* so they need no repair */
    br_index_array indices, offsets;
    const float *weights;
    int64_t lookups, bags, batch_size;
    br_view
        values; /* the output, or its gradient. Without pooling it has a row for each position */
    br_faults *faults; /* on the device, or NULL if they are not counted */
} br_lookup;

BR_SHARED int64_t br_segment_count(const br_lookup *lookup)
{
    return (int64_t)lookup->feature_count * lookup->ranks;
}

/* `arrays` are those of the side that is asking. */
BR_SHARED br_segment br_segment_at(const br_lookup *lookup, const br_table_arrays *arrays,
                                   int64_t index)
{
    if (arrays->segments)
        return arrays->segments[index];
    const br_segment whole_feature = {(int)index, index * lookup->batch_size, lookup->batch_size,
                                      arrays->features[index].first_col, lookup->values.row_stride};
    return whole_feature;
}

/* The number of the segment that holds a bag. */
BR_SHARED int64_t br_segment_holding(const br_lookup *lookup, const br_table_arrays *arrays,
                                     int64_t bag)
{
    if (!arrays->segments)
        return bag / lookup->batch_size;
    int64_t low = 0, high = br_segment_count(lookup) - 1;
    while (low < high) {
        const int64_t middle = (low + high + 1) / 2;
        if (arrays->segments[middle].first_bag <= bag)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

#endif
