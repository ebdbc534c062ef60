/* Finds the feature and the bag of a position, where offsets are sound. */
#ifndef BR_CUDA_KERNELS_TABLES_BAGS_CUH
#define BR_CUDA_KERNELS_TABLES_BAGS_CUH

#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/tables/launchers.h"

/* Tables have fewer rows than this. */
constexpr uint32_t PRUNED = (uint32_t)BR_PRUNED;

/* The last number from `low` to `high` that passes a test, which `low` is taken to pass. */
template <class Test> __device__ int64_t last_passing(int64_t low, int64_t high, Test passes)
{
    while (low < high) {
        const int64_t middle = (low + high + 1) >> 1;
        if (passes(middle))
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

__device__ inline int64_t start_of(const br_lookup &lookup, int64_t bag)
{
    return br_index_at(lookup.offsets, bag);
}

/* The first offset need not be 0. */
__device__ inline bool is_in_a_bag(const br_lookup &lookup, int64_t position)
{
    return position < lookup.lookups && position >= start_of(lookup, 0);
}

__device__ inline br_segment segment_at(const br_lookup &lookup, int64_t index)
{
    return br_segment_at(&lookup, &lookup.device, index);
}

__device__ inline br_segment segment_of_position(const br_lookup &lookup, int64_t position)
{
    return segment_at(lookup, last_passing(0, br_segment_count(&lookup) - 1, [&](int64_t index) {
                          return start_of(lookup, segment_at(lookup, index).first_bag) <= position;
                      }));
}

__device__ inline const br_embedding &table_of(const br_lookup &lookup, int feature)
{
    return lookup.device.tables[lookup.device.features[feature].table];
}

/* Without pooling, each position is a bag of its own. */
struct Bag {
    int feature;
    int64_t start, end, first_value;

    __device__ static Bag numbered(const br_lookup &lookup, const br_segment &segment, int64_t bag)
    {
        return {segment.feature, start_of(lookup, bag), start_of(lookup, bag + 1),
                segment.first_value + (bag - segment.first_bag) * segment.stride};
    }

    __device__ static Bag holding(const br_lookup &lookup, int64_t position)
    {
        const br_segment segment = segment_of_position(lookup, position);
        if (lookup.pooling == BITROOF_POOLING_NONE)
            return {segment.feature, position, position + 1, position * segment.stride};
        return numbered(
            lookup, segment,
            last_passing(segment.first_bag, segment.first_bag + segment.bags - 1,
                         [&](int64_t bag) { return start_of(lookup, bag) <= position; }));
    }

    __device__ float divisor(const br_lookup &lookup) const
    {
        return lookup.pooling == BITROOF_POOLING_MEAN && end > start ? (float)(end - start) : 1;
    }
};

#endif
