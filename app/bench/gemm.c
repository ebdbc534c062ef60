#include "bench/gemm.h"

#include "bench/check.h"

#include <stdlib.h>

/* Staging for the inputs, the check's samples and the kernels' scratch. */
#define WORKING_BYTES (64 * BR_MIB)

typedef struct gemm_run {
    const br_gemm_job *job;
    const br_gemm_case *gemm;
    void *buffers[BR_GEMM_BUFFER_COUNT];
    double sqnr_db;
} gemm_run;

struct br_gemm_job {
    br_gemm_group group;
    const br_random *random;
    void *wide[BR_OPERAND_COUNT]; /* in bf16: what every quantized operand starts from */
    gemm_run runs[];
};

static bitroof_status run_case(void *user, void *const *buffers)
{
    const gemm_run *run = user;
    return br_run_gemm(run->job->group.shape, run->gemm, buffers);
}

static bitroof_status check_case(void *user, void *const *buffers)
{
    gemm_run *run = user;
    const br_gemm_case *gemm = run->gemm;
    const br_gemm_matrices matrices = br_gemm_matrices_in(run->job->group.shape, gemm, buffers);
    const bitroof_status status = br_check_gemm(gemm->context, &matrices, run->job->random,
                                                br_gemm_sum_error(gemm), &run->sqnr_db);
    return br_blame_kernel(gemm->context, status, "the %s GEMM", gemm->recipe->name);
}

/* Without addresses. */
static br_candidate candidate_for(br_shape shape, const br_gemm_case *gemm)
{
    br_candidate candidate = {.context = gemm->context,
                              .cache = gemm->cache,
                              .buffer_count = BR_GEMM_BUFFER_COUNT,
                              .run = run_case,
                              .check = check_case};
    for (int i = 0; i < BR_GEMM_BUFFER_COUNT; i++)
        candidate.buffers[i] = br_gemm_buffer(shape, gemm, i);
    return candidate;
}

static bool same_contents(const br_gemm_case *a, const br_gemm_case *b, int buffer)
{
    if (buffer >= BR_GEMM_Y)
        return a->out_format == b->out_format && a->has_bias == b->has_bias;
    return br_same_scheme(&a->schemes[buffer / BR_OPERAND_PART_COUNT],
                          &b->schemes[buffer / BR_OPERAND_PART_COUNT]);
}

/* Cases share the buffers whose contents are the same, and the first of them owns those. A bf16
 * operand is the job's, and gives -1. */
static int owner_of(const br_gemm_group *group, int index, int buffer)
{
    const br_gemm_case *gemm = &group->cases[index];
    if (buffer < BR_GEMM_Y &&
        (buffer % BR_OPERAND_PART_COUNT == BR_OPERAND_BEFORE_CAST ||
         gemm->schemes[buffer / BR_OPERAND_PART_COUNT].format == BITROOF_BF16))
        return -1;
    int owner = 0;
    while (!same_contents(&group->cases[owner], gemm, buffer))
        owner++;
    return owner;
}

/* 0 where every case is fp32. */
static int64_t wide_count(const br_gemm_group *group, int tensor)
{
    for (int i = 0; i < group->count; i++)
        if (group->cases[i].schemes[tensor].format != BITROOF_FP32)
            return br_size_product(tensor == BR_TENSOR_X ? group->shape.m : group->shape.n,
                                   group->shape.k);
    return 0;
}

int64_t br_gemm_bytes(const br_gemm_group *group)
{
    int64_t bytes = WORKING_BYTES;
    for (int tensor = 0; tensor < BR_OPERAND_COUNT; tensor++)
        bytes = br_size_sum(bytes, br_size_product(wide_count(group, tensor), sizeof(uint16_t)));
    for (int i = 0; i < group->count; i++) {
        const br_candidate candidate = candidate_for(group->shape, &group->cases[i]);
        bytes = br_size_sum(bytes, br_measure_bytes(&candidate, 1, group->options));
        for (int buffer = 0; buffer < BR_GEMM_BUFFER_COUNT; buffer++)
            if (owner_of(group, i, buffer) == i)
                bytes = br_size_sum(bytes, candidate.buffers[buffer].bytes);
    }
    return bytes;
}

/* The last case has the best instruction set and the most threads, as the flags are usually given.
 */
static bitroof_context *builder(const br_gemm_job *job)
{
    return job->group.cases[job->group.count - 1].context;
}

static bitroof_status fill_inputs(const br_gemm_job *job, int index)
{
    const br_shape shape = job->group.shape;
    void *const *buffers = job->runs[index].buffers;
    br_gemm_case gemm = job->group.cases[index];
    gemm.context = builder(job);
    for (int tensor = 0; tensor < BR_OPERAND_COUNT; tensor++) {
        const int codes = br_gemm_part(tensor, BR_OPERAND_CODES);
        if (owner_of(&job->group, index, codes) != index)
            continue;
        BR_TRY(gemm.schemes[tensor].scale_format
                   ? br_prepare_operand(shape, &gemm, tensor, buffers)
                   : br_fill_random(gemm.context, job->random, tensor, buffers[codes],
                                    gemm.schemes[tensor].format,
                                    (tensor == BR_TENSOR_X ? shape.m : shape.n) * shape.k));
    }
    if (!gemm.has_bias || owner_of(&job->group, index, BR_GEMM_BIAS) != index)
        return BITROOF_OK;
    return br_fill_random(gemm.context, job->random, BR_TENSOR_BIAS, buffers[BR_GEMM_BIAS],
                          gemm.out_format, shape.n);
}

static bitroof_status build_case(br_gemm_job *job, int index, br_candidate *candidate)
{
    bitroof_context *context = builder(job);
    gemm_run *run = &job->runs[index];
    *run = (gemm_run){.job = job, .gemm = &job->group.cases[index]};
    *candidate = candidate_for(job->group.shape, run->gemm);
    candidate->user = run;
    for (int i = 0; i < BR_GEMM_BUFFER_COUNT; i++) {
        const int owner = owner_of(&job->group, index, i);
        if (owner != index)
            run->buffers[i] =
                owner < 0 ? job->wide[i / BR_OPERAND_PART_COUNT] : job->runs[owner].buffers[i];
        else if (candidate->buffers[i].bytes)
            BR_TRY(br_device_allocate(context, candidate->buffers[i].bytes, &run->buffers[i]));
        candidate->buffers[i].data = run->buffers[i];
    }
    return fill_inputs(job, index);
}

static bitroof_status build_job(br_gemm_job *job, br_candidate *candidates)
{
    bitroof_context *context = builder(job);
    for (int tensor = 0; tensor < BR_OPERAND_COUNT; tensor++) {
        const int64_t count = wide_count(&job->group, tensor);
        if (count == 0)
            continue;
        BR_TRY(br_device_allocate(context, count * (int64_t)sizeof(uint16_t), &job->wide[tensor]));
        BR_TRY(
            br_fill_random(context, job->random, tensor, job->wide[tensor], BITROOF_BF16, count));
    }
    for (int i = 0; i < job->group.count; i++)
        BR_TRY(build_case(job, i, &candidates[i]));
    return BITROOF_OK;
}

bitroof_status br_build_gemms(const br_gemm_group *group, const br_random *random,
                              br_gemm_job **job, br_candidate *candidates, br_error *error)
{
    *job = NULL;
    BR_TRY(br_check_memory(group->cases[0].context, br_gemm_bytes(group), error));
    *job = calloc(1, sizeof **job + (size_t)group->count * sizeof(gemm_run));
    if (!*job)
        return br_no_memory(error);
    (*job)->group = *group;
    (*job)->random = random;
    const bitroof_status status = build_job(*job, candidates);
    if (status != BITROOF_OK)
        *error = builder(*job)->error;
    return status;
}

void br_free_gemms(br_gemm_job *job)
{
    if (!job)
        return;
    bitroof_context *context = builder(job);
    for (int i = 0; i < job->group.count; i++)
        for (int buffer = 0; buffer < BR_GEMM_BUFFER_COUNT; buffer++)
            if (owner_of(&job->group, i, buffer) == i)
                br_device_release(context, job->runs[i].buffers[buffer]);
    for (int tensor = 0; tensor < BR_OPERAND_COUNT; tensor++)
        br_device_release(context, job->wide[tensor]);
    free(job);
}

bitroof_status br_measure_gemms(const br_gemm_group *group, const br_random *random,
                                br_gemm_outcome *outcomes, br_error *error)
{
    br_gemm_job *job = NULL;
    br_candidate *candidates = calloc((size_t)group->count, sizeof *candidates);
    br_timing *timings = calloc((size_t)group->count, sizeof *timings);
    bitroof_status status = candidates && timings
                                ? br_build_gemms(group, random, &job, candidates, error)
                                : br_no_memory(error);
    if (status == BITROOF_OK)
        status = br_measure(candidates, group->count, group->options, timings, error);
    for (int i = 0; i < group->count && status == BITROOF_OK; i++)
        outcomes[i] = (br_gemm_outcome){timings[i], job->runs[i].sqnr_db};
    br_free_gemms(job);
    free(candidates);
    free(timings);
    return status;
}
