#include "bench/random.h"

#include <bitroof/quantize.h>
#include <math.h>
#include <stdlib.h>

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

typedef struct fill_job {
    const br_random *random;
    int tensor;
    br_view target;
    float *on_host;
    void *on_device;
} fill_job;

static bitroof_status fill_pieces(bitroof_context *context, fill_job *job)
{
    const int64_t value_bytes = sizeof(float);
    BR_TRY(br_device_allocate(context, PIECE_VALUES * value_bytes, &job->on_device));
    for (int64_t first = 0; first < job->target.cols; first += PIECE_VALUES) {
        const br_view piece = br_view_part(&job->target, 0, first, 1, PIECE_VALUES);
        const bitroof_matrix from = bitroof_dense(job->on_device, BITROOF_FP32, 1, piece.cols);
        const bitroof_matrix to = bitroof_dense(piece.data, piece.format->id, 1, piece.cols);
        br_random_values(job->random, job->tensor, first, piece.cols, job->on_host);
        BR_TRY(br_device_copy(context, job->on_device, job->on_host, piece.cols * value_bytes));
        BR_TRY(bitroof_cast(context, &from, &to, NULL));
    }
    return bitroof_synchronize(context);
}

bitroof_status br_fill_random(bitroof_context *context, const br_random *random, int tensor,
                              void *data, bitroof_format format, int64_t count)
{
    fill_job job = {random, tensor, br_dense_view(data, format, 1, count),
                    malloc(PIECE_VALUES * sizeof(float)), NULL};
    if (!job.on_host)
        return br_no_memory(br_error_of(context));
    const bitroof_status status = fill_pieces(context, &job);
    br_device_release(context, job.on_device);
    free(job.on_host);
    return status;
}
