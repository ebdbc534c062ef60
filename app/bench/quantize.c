#include "bench/quantize.h"

#include "bench/check.h"

#include <stdlib.h>

/* A case's buffers. Those that it does not use are empty. */
enum { WIDE, CODES, SCALES, TENSOR_SCALE, BUFFER_COUNT };

/* Staging for the inputs, and the kernels' scratch. */
#define WORKING_BYTES (16 * BR_MIB)

typedef struct quantize_run {
    const br_quantize_group *group;
    const br_quantize_case *conversion;
    void *original;
    double sqnr_db;
} quantize_run;

/* The cases share the wide matrices, and each has its own codes. */
typedef struct group_memory {
    void *original, *decoded;
    quantize_run *runs;
    br_candidate *candidates;
    br_timing *timings;
} group_memory;

static int64_t wide_bytes(const br_round_trip *trip)
{
    return br_wide_bytes(trip->dtype, trip->rows, trip->cols);
}

static int64_t buffer_bytes(const br_round_trip *trip, const br_scheme *scheme, int buffer)
{
    switch (buffer) {
    case WIDE: return wide_bytes(trip);
    case CODES: return br_lay_out_scheme(scheme, trip->rows, trip->cols).data_bytes;
    case SCALES: return br_lay_out_scheme(scheme, trip->rows, trip->cols).scale_bytes;
    default: return scheme->has_tensor_scale ? sizeof(float) : 0;
    }
}

static int64_t quantized_bytes(const br_round_trip *trip, const br_scheme *scheme)
{
    int64_t bytes = 0;
    for (int buffer = CODES; buffer < BUFFER_COUNT; buffer++)
        bytes = br_size_sum(bytes, buffer_bytes(trip, scheme, buffer));
    return bytes;
}

br_cost br_quantize_cost(const br_round_trip *trip, const br_scheme *scheme)
{
    const int64_t wide = wide_bytes(trip), quantized = quantized_bytes(trip, scheme);
    return (br_cost){.read_bytes = trip->dequantize ? quantized : wide,
                     .written_bytes = trip->dequantize ? wide : quantized};
}

static bitroof_status convert(const quantize_run *run, bool dequantize, void *const *buffers)
{
    const br_round_trip *trip = &run->group->trip;
    const br_scheme *scheme = run->conversion->scheme;
    const bitroof_matrix wide = bitroof_dense(buffers[WIDE], trip->dtype, trip->rows, trip->cols);
    const bitroof_matrix codes = br_scheme_matrix(scheme, trip->rows, trip->cols, buffers[CODES],
                                                  buffers[SCALES], buffers[TENSOR_SCALE]);
    if (dequantize)
        return bitroof_dequantize(run->conversion->context, &codes, &wide);
    const bitroof_quantize_options options = br_scheme_quantize_options(scheme);
    return bitroof_quantize(run->conversion->context, &wide, &codes, &options);
}

static bitroof_status run_case(void *user, void *const *buffers)
{
    const quantize_run *run = user;
    return convert(run, run->group->trip.dequantize, buffers);
}

static bitroof_status check_case(void *user, void *const *buffers)
{
    quantize_run *run = user;
    bitroof_context *context = run->conversion->context;
    const br_quantize_check check = {
        run->group->trip,
        run->conversion->scheme,
        run->original,
        {buffers[WIDE], buffers[CODES], buffers[SCALES], buffers[TENSOR_SCALE]},
        .every_row = run->group->values};
    const bitroof_status status = br_check_quantize(context, &check, &run->sqnr_db);
    return br_blame_kernel(context, status, "%s", check.scheme->name);
}

static br_candidate candidate_for(const br_round_trip *trip, const br_quantize_case *conversion)
{
    br_candidate candidate = {.context = conversion->context,
                              .cache = conversion->cache,
                              .buffer_count = BUFFER_COUNT,
                              .run = run_case,
                              .check = check_case};
    for (int i = 0; i < BUFFER_COUNT; i++)
        candidate.buffers[i] = (br_buffer){.bytes = buffer_bytes(trip, conversion->scheme, i),
                                           .is_output = (i == WIDE) == trip->dequantize};
    return candidate;
}

int64_t br_quantize_bytes(const br_quantize_group *group)
{
    const br_round_trip *trip = &group->trip;
    int64_t bytes = br_size_product(wide_bytes(trip), 1 + trip->dequantize), check_bytes = 0;
    for (int i = 0; i < group->count; i++) {
        const br_candidate candidate = candidate_for(trip, &group->cases[i]);
        bytes = br_size_sum(bytes, quantized_bytes(trip, group->cases[i].scheme));
        bytes = br_size_sum(bytes, br_measure_bytes(&candidate, 1, group->options));
        check_bytes = br_max(check_bytes, br_quantize_check_bytes(trip, group->cases[i].scheme));
    }
    return br_size_sum(br_size_sum(bytes, check_bytes), WORKING_BYTES);
}

static bitroof_status build_wide(bitroof_context *context, const br_quantize_group *group,
                                 const br_random *random, group_memory *memory)
{
    const br_round_trip *trip = &group->trip;
    BR_TRY(br_device_allocate(context, wide_bytes(trip), &memory->original));
    if (trip->dequantize)
        BR_TRY(br_device_allocate(context, wide_bytes(trip), &memory->decoded));
    if (group->values)
        return br_device_copy(context, memory->original, group->values, wide_bytes(trip));
    return br_fill_random(context, random, 0, memory->original, trip->dtype,
                          trip->rows * trip->cols);
}

static bitroof_status build_case(const br_quantize_group *group, int index, group_memory *memory)
{
    quantize_run *run = &memory->runs[index];
    br_candidate *candidate = &memory->candidates[index];
    bitroof_context *context = group->cases[index].context;
    void *buffers[BUFFER_COUNT] = {memory->original};
    *run = (quantize_run){
        .group = group, .conversion = &group->cases[index], .original = memory->original};
    *candidate = candidate_for(&group->trip, run->conversion);
    candidate->user = run;
    candidate->buffers[WIDE].data = group->trip.dequantize ? memory->decoded : memory->original;
    for (int i = CODES; i < BUFFER_COUNT; i++) {
        BR_TRY(
            br_device_allocate(context, candidate->buffers[i].bytes, &candidate->buffers[i].data));
        buffers[i] = candidate->buffers[i].data;
    }
    return group->trip.dequantize ? convert(run, false, buffers) : BITROOF_OK;
}

static bitroof_status build_and_measure(const br_quantize_group *group, const br_random *random,
                                        group_memory *memory, br_error *error)
{
    if (!memory->runs || !memory->candidates || !memory->timings)
        return br_no_memory(error);
    bitroof_context *context = group->cases[group->count - 1].context;
    bitroof_status status = build_wide(context, group, random, memory);
    for (int i = 0; i < group->count && status == BITROOF_OK; i++) {
        context = group->cases[i].context;
        status = build_case(group, i, memory);
    }
    if (status == BITROOF_OK)
        return br_measure(memory->candidates, group->count, group->options, memory->timings, error);
    *error = *br_error_of(context);
    return status;
}

bitroof_status br_measure_quantize(const br_quantize_group *group, const br_random *random,
                                   br_quantize_outcome *outcomes, br_error *error)
{
    bitroof_context *context = group->cases[0].context;
    BR_TRY(br_check_memory(context, br_quantize_bytes(group), error));
    const size_t count = (size_t)group->count;
    group_memory memory = {.runs = calloc(count, sizeof(quantize_run)),
                           .candidates = calloc(count, sizeof(br_candidate)),
                           .timings = calloc(count, sizeof(br_timing))};
    const bitroof_status status = build_and_measure(group, random, &memory, error);
    for (size_t i = 0; i < count && status == BITROOF_OK; i++)
        outcomes[i] = (br_quantize_outcome){memory.timings[i], memory.runs[i].sqnr_db};
    for (size_t i = 0; i < count && memory.candidates; i++)
        for (int buffer = CODES; buffer < BUFFER_COUNT; buffer++)
            br_device_release(context, memory.candidates[i].buffers[buffer].data);
    br_device_release(context, memory.original);
    br_device_release(context, memory.decoded);
    free(memory.runs);
    free(memory.candidates);
    free(memory.timings);
    return status;
}
