#include "measure/parts.h"

#include "core/backend.h"
#include "measure/cache.h"

#include <stdlib.h>

enum { LEAST_ROUNDS = 3, MAX_ROUNDS = 101 };

/* Stands in for a context's back end during one step. */
typedef struct stopwatch {
    br_backend slots;
    const br_backend *real;
    double *seconds;
} stopwatch;

/* The arguments of one slot are set. */
typedef struct operation {
    bitroof_context *context;
    const br_product *product;
    const br_factor_cast *by_factor;
    const br_two_way_cast *two_ways;
    const br_scaler_sync *sync;
    const br_production *production;
    const br_operand *copied;
    const br_view *copy, *scanned;
    bool saturate;
    float *amax;
} operation;

static bitroof_status run_operation(void *user)
{
    const operation *op = user;
    const br_backend *backend = op->context->backend;
    if (op->product)
        return backend->gemm(op->context, op->product);
    if (op->copied)
        return backend->cast(op->context, op->copied, op->copy, op->saturate);
    if (op->production)
        return backend->produce(op->context, op->production, op->amax);
    if (op->by_factor)
        return backend->cast_by_factor(op->context, op->by_factor);
    if (op->two_ways)
        return backend->quantize_two_ways(op->context, op->two_ways);
    return op->sync ? backend->sync_scalers(op->context, op->sync)
                    : backend->amax(op->context, op->scanned, op->amax);
}

static bitroof_status time_operation(br_step_part part, operation op)
{
    const stopwatch *watch = (const stopwatch *)op.context->backend;
    double seconds = 0;
    op.context->backend = watch->real;
    const bitroof_status status = watch->real->time(op.context, run_operation, &op, &seconds);
    op.context->backend = &watch->slots;
    watch->seconds[part] += seconds;
    return status;
}

static bitroof_status timed_gemm(bitroof_context *context, const br_product *product)
{
    return time_operation(BR_STEP_GEMM, (operation){context, .product = product});
}

static bitroof_status timed_cast(bitroof_context *context, const br_operand *in, const br_view *out,
                                 bool saturate)
{
    return time_operation(BR_STEP_CAST,
                          (operation){context, .copied = in, .copy = out, .saturate = saturate});
}

static bitroof_status timed_by_factor(bitroof_context *context, const br_factor_cast *cast)
{
    return time_operation(BR_STEP_CAST, (operation){context, .by_factor = cast});
}

static bitroof_status timed_two_ways(bitroof_context *context, const br_two_way_cast *cast)
{
    return time_operation(BR_STEP_CAST, (operation){context, .two_ways = cast});
}

static bitroof_status timed_produce(bitroof_context *context, const br_production *job, float *amax)
{
    return time_operation(BR_STEP_CAST, (operation){context, .production = job, .amax = amax});
}

static bitroof_status timed_amax(bitroof_context *context, const br_view *in, float *amax)
{
    return time_operation(BR_STEP_AMAX, (operation){context, .scanned = in, .amax = amax});
}

static bitroof_status timed_sync(bitroof_context *context, const br_scaler_sync *sync)
{
    return time_operation(BR_STEP_SYNC, (operation){context, .sync = sync});
}

typedef struct part_sampler {
    br_rotation rotation;
    bool is_short;
    int64_t rounds;
    double sorted[BR_STEP_PART_COUNT][MAX_ROUNDS];
} part_sampler;

static bitroof_status run_next(part_sampler *self)
{
    const br_candidate *candidate = self->rotation.candidate;
    void *buffers[BR_MAX_BUFFERS];
    br_next_buffers(&self->rotation, buffers);
    return candidate->run(candidate->user, buffers);
}

/* As in the harness, a short step follows an untimed one, which wakes the threads. */
static bitroof_status sample_step(part_sampler *self, int64_t round)
{
    bitroof_context *context = self->rotation.candidate->context;
    if (self->rotation.candidate->cache == BR_FLUSH)
        BR_TRY(br_evict(&self->rotation));
    else if (self->is_short)
        BR_TRY(run_next(self));
    double seconds[BR_STEP_PART_COUNT] = {0};
    stopwatch watch = {*context->backend, context->backend, seconds};
    watch.slots.gemm = timed_gemm;
    watch.slots.cast = timed_cast;
    watch.slots.cast_by_factor = timed_by_factor;
    watch.slots.quantize_two_ways = timed_two_ways;
    watch.slots.produce = timed_produce;
    watch.slots.amax = timed_amax;
    watch.slots.sync_scalers = timed_sync;
    context->backend = &watch.slots;
    const bitroof_status status = run_next(self);
    context->backend = watch.real;
    for (int part = 0; part < BR_STEP_PART_COUNT; part++)
        br_insert_sorted(self->sorted[part], round, seconds[part]);
    return status;
}

static part_sampler plan_sampler(const br_candidate *candidate, const br_timing *timing,
                                 const br_measure_options *options)
{
    const double step_s = timing->time_s.median, budget_s = BR_PARTS_SHARE * options->max_time_s;
    const bool is_short = step_s < BR_PRIME_BELOW_S;
    const int64_t affordable =
        (int64_t)fmin(budget_s / fmax(step_s * (1 + is_short), 1e-9), MAX_ROUNDS);
    return (part_sampler){
        .rotation = br_plan_rotation(candidate, options),
        .is_short = is_short,
        .rounds = br_min(br_max(affordable, step_s > 1 ? 1 : LEAST_ROUNDS), timing->samples)};
}

/* *current is the context whose message explains a failure. */
static bitroof_status sample_in_turns(part_sampler *samplers, int count,
                                      const br_measure_options *options, bitroof_context **current)
{
    for (int i = 0; i < count; i++) {
        *current = samplers[i].rotation.candidate->context;
        BR_TRY(br_start_rotation(&samplers[i].rotation));
    }
    for (int64_t round = 0; round < MAX_ROUNDS; round++) {
        for (int i = 0; i < count; i++) {
            if (round >= samplers[i].rounds)
                continue;
            *current = samplers[i].rotation.candidate->context;
            BR_TRY(br_check_interrupt(options->keep_going, &(*current)->error));
            BR_TRY(sample_step(&samplers[i], round));
        }
    }
    return BITROOF_OK;
}

bitroof_status br_measure_parts(const br_candidate *candidates, const br_timing *timings, int count,
                                const br_measure_options *options, br_step_parts *parts,
                                br_error *error)
{
    part_sampler *samplers = calloc((size_t)count, sizeof *samplers);
    if (!samplers)
        return br_no_memory(error);
    for (int i = 0; i < count; i++)
        samplers[i] = plan_sampler(&candidates[i], &timings[i], options);
    bitroof_context *current = candidates->context;
    const bitroof_status status = sample_in_turns(samplers, count, options, &current);
    if (status != BITROOF_OK)
        *error = current->error;
    for (int i = 0; i < count; i++) {
        for (int part = 0; part < BR_STEP_PART_COUNT && status == BITROOF_OK; part++)
            parts[i].seconds[part] =
                br_estimate_median(samplers[i].sorted[part], samplers[i].rounds).median;
        br_stop_rotation(&samplers[i].rotation);
    }
    free(samplers);
    return status;
}
