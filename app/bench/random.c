#include "bench/random.h"

#include "bench/device_memory.h"

#include <bitroof/quantize.h>
#include <math.h>

enum { PIECE_VALUES = 1 << 18 };

static double uniform(uint64_t key, uint64_t counter)
{
    return ((double)(br_random_bits(key, counter) >> 11) + 0.5) * 0x1p-53;
}

/* Box and Muller's method. Each variate comes with its negation, so the mean is exactly zero and a
 * long sum does not drift. */
void br_seed_random(br_random *random, uint64_t seed)
{
    random->seed = seed;
    memset(random->overrides, 0, sizeof random->overrides);
    for (uint64_t i = 0; i < BR_VARIATES; i += 2) {
        const double radius = sqrt(-2 * log(uniform(~seed, i)));
        random->variates[i] = (float)(radius * cos(2 * M_PI * uniform(~seed, i + 1)));
        random->variates[i + 1] = -random->variates[i];
    }
}

static void draw(const br_random *random, int tensor, int64_t first, int64_t count, float *values)
{
    const uint64_t key = br_random_bits(random->seed, (uint64_t)tensor);
    uint64_t index = (uint64_t)first;
    for (int64_t i = 0; i < count;) { /* 64 bits choose four variates */
        uint64_t bits = br_random_bits(key, index / 4) >> (index % 4 * 16);
        do {
            values[i++] = random->variates[bits & 0xFFFF];
            bits >>= 16;
        } while (++index % 4 && i < count);
    }
}

void br_random_values(const br_random *random, int tensor, int64_t first, int64_t count,
                      float *values)
{
    const br_tensor_override change =
        tensor < BR_COUNT(random->overrides) ? random->overrides[tensor] : (br_tensor_override){0};
    if (change.values) {
        for (int64_t i = 0; i < count; i++)
            values[i] = br_float_of((uint32_t)change.values[first + i] << 16);
        return;
    }
    draw(random, tensor, first, count, values);
    for (int64_t i = 0; change.halvings && i < count; i++)
        values[i] *= br_power_of_two(-change.halvings);
}

bitroof_status br_fill_random(bitroof_context *context, const br_random *random, int tensor,
                              void *data, bitroof_format format, int64_t count)
{
    const int64_t value_bytes = sizeof(float);
    g_autofree float *on_host = g_new(float, PIECE_VALUES);
    g_auto(br_device_memory) memory = {.context = context};
    void *on_device = br_take_memory(&memory, PIECE_VALUES * value_bytes);
    BR_TRY(memory.status);
    for (int64_t first = 0; first < count; first += PIECE_VALUES) {
        const int64_t length = br_min(PIECE_VALUES, count - first);
        uint8_t *piece = (uint8_t *)data + br_format_bytes(br_format_of(format), first);
        const bitroof_matrix from = bitroof_dense(on_device, BITROOF_FP32, 1, length),
                             to = bitroof_dense(piece, format, 1, length);
        br_random_values(random, tensor, first, length, on_host);
        BR_TRY(br_device_copy(context, on_device, on_host, length * value_bytes));
        BR_TRY(bitroof_cast(context, &from, &to, NULL));
    }
    return bitroof_synchronize(context);
}
