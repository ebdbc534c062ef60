#include "checkpoint/scan.h"

/* At -O2, compilers use vectors only for a loop whose length is a known multiple. */
enum { LANES = 8 };

static inline void extend_keys(float value, int32_t *least, int32_t *most)
{
    const int32_t key = br_order_key(br_bits_of(value));
    *least = key < *least ? key : *least;
    *most = key > *most ? key : *most;
}

void br_extend_extremes(const float *values, int64_t count, br_extremes *extremes)
{
    int32_t least = br_order_key(br_bits_of(extremes->least));
    int32_t most = br_order_key(br_bits_of(extremes->most));
    const int64_t whole = count & -(int64_t)LANES;
    for (int64_t i = 0; i < whole; i++)
        extend_keys(values[i], &least, &most);
    for (int64_t i = whole; i < count; i++)
        extend_keys(values[i], &least, &most);
    extremes->least = br_float_of((uint32_t)br_order_key((uint32_t)least));
    extremes->most = br_float_of((uint32_t)br_order_key((uint32_t)most));
}

typedef struct lanes {
    double signal[LANES], noise[LANES];
    float max_error[LANES];
} lanes;

/* Squares are doubles, so that neither huge nor subnormal values are lost. */
static inline void add_to_lane(float value, float decoded, lanes *sums, int lane)
{
    const float error = fabsf(value - decoded);
    sums->signal[lane] += (double)value * value;
    sums->noise[lane] += (double)error * error;
    sums->max_error[lane] = error > sums->max_error[lane] ? error : sums->max_error[lane];
}

void br_add_distortion(const float *values, const float *decoded, int64_t count,
                       br_distortion *distortion)
{
    lanes sums = {0};
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            add_to_lane(values[i + lane], decoded[i + lane], &sums, lane);
    for (; i < count; i++)
        add_to_lane(values[i], decoded[i], &sums, 0);
    for (int lane = 0; lane < LANES; lane++) {
        distortion->signal += sums.signal[lane];
        distortion->noise += sums.noise[lane];
        distortion->max_error = fmaxf(distortion->max_error, sums.max_error[lane]);
    }
}

int64_t br_find_non_finite(const float *values, int64_t count)
{
    int64_t index = 0;
    while (index < count && isfinite(values[index]))
        index++;
    return index;
}
