#include "bench/check.h"
#include "bench/tbe_check.h"
#include "bench/tbe_session.h"
#include "core/backend.h"
#include "core/clock.h"
#include "measure/cache.h"
#include "ops/tables_bench.h"

#include <stdlib.h>

/* For choosing among the ways to gather. */
#define TRIAL_LIMIT_S 3.0
enum { TRIAL_ROUNDS = 3, TRIAL_LOOKUPS = 1 << 16, MAX_TRIAL_CALLS = 256 };

/* All cases take their turns from one cycle. With one each, a gather would fetch the rows that its
 * pass is about to read. */
typedef struct cycle {
    br_tbe_session *session;
    br_tbe_phase phase;
    const br_tbe_observer *observer;
    br_candidate buffers;
    br_rotation copies;
    int64_t next_request;
} cycle;

typedef struct runner {
    cycle *shared;
    int index;
    const br_tbe_case *which;
    br_tbe_holding *holding;
    double sqnr_db;
} runner;

static bitroof_request request_of(const br_tbe_session *session, int64_t number,
                                  void *const *buffers)
{
    const br_tbe_job *job = session->group.job;
    const br_tbe_request *shape = job->request;
    const br_tbe_requests *requests = &session->requests;
    return (bitroof_request){.size = sizeof(bitroof_request),
                             .indices = requests->indices + number * requests->stride_bytes,
                             .offsets = requests->offsets,
                             .weights = job->is_weighted ? buffers[BR_TBE_WEIGHTS] : NULL,
                             .lookups = shape->indices.count,
                             .index_bits = shape->indices.bits,
                             .offset_bits = shape->offsets.bits,
                             .batch_size = job->varies_batch ? 0 : shape->batch_sizes[0],
                             .batch_sizes = job->varies_batch ? shape->batch_sizes : NULL,
                             .ranks = job->varies_batch ? (int)shape->ranks : 0};
}

static int64_t take_request(const runner *self)
{
    cycle *shared = self->shared;
    return self->which->cache == BR_HOT ? 0
                                        : shared->next_request++ % shared->session->requests.count;
}

static bitroof_matrix values_in(const br_tbe_group *group, void *const *buffers)
{
    return bitroof_dense(buffers[BR_TBE_VALUES], group->output, group->job->value_rows,
                         group->job->value_cols);
}

static bitroof_status make_pass(const runner *self, int64_t number, void *const *buffers)
{
    const br_tbe_session *session = self->shared->session;
    const br_tbe_job *job = session->group.job;
    bitroof_context *context = self->which->context;
    const bitroof_request request = request_of(session, number, buffers);
    const bitroof_matrix values = values_in(&session->group, buffers);
    if (self->shared->phase == BR_TBE_FORWARD)
        return bitroof_tables_forward(context, self->holding->tables, &request, &values);
    bitroof_tables_backward_options options;
    bitroof_tables_backward_options_init(&options, sizeof options);
    options.learning_rate = BR_TBE_LEARNING_RATE;
    options.epsilon = BR_TBE_EPSILON;
    options.stochastic_rounding = job->settings.stochastic_rounding;
    options.seed = job->seed;
    options.weight_gradients = job->is_weighted ? buffers[BR_TBE_WEIGHT_GRADIENTS] : NULL;
    options.needs_weight_gradients = session->needs_weight_gradients;
    return bitroof_tables_backward(context, self->holding->tables, &request, &values, &options);
}

static bitroof_status run_pass(void *user, void *const *unused)
{
    (void)unused;
    const runner *self = user;
    if (self->which->cache != BR_ROTATE)
        return make_pass(self, take_request(self), self->shared->session->buffers);
    void *copies[BR_MAX_BUFFERS];
    br_next_buffers(&self->shared->copies, copies);
    return make_pass(self, take_request(self), copies);
}

/* Over the request that the host holds too, and from poison. */
static bitroof_status run_checked_pass(void *user)
{
    const runner *self = user;
    const cycle *shared = self->shared;
    bitroof_context *context = self->which->context;
    const br_buffer *output =
        &shared->buffers
             .buffers[shared->phase == BR_TBE_FORWARD ? BR_TBE_VALUES : BR_TBE_WEIGHT_GRADIENTS];
    if (output->bytes)
        BR_TRY(br_device_fill(context, output->data, BR_POISON_BYTE, output->bytes));
    return make_pass(self, shared->session->requests.count - 1, shared->session->buffers);
}

static bitroof_status check_pass(void *user, void *const *unused)
{
    (void)unused;
    runner *self = user;
    const br_tbe_session *session = self->shared->session;
    const br_tbe_group *group = &session->group;
    bitroof_context *context = self->which->context;
    const br_tbe_check check = {context,
                                group->job,
                                group->random,
                                self->holding->tables,
                                self->which->dtype->format,
                                values_in(group, session->buffers),
                                group->job->is_weighted ? session->buffers[BR_TBE_WEIGHT_GRADIENTS]
                                                        : NULL};
    const bitroof_status status =
        self->shared->phase == BR_TBE_FORWARD
            ? br_check_tbe_forward(&check, run_checked_pass, self, &self->sqnr_db)
            : br_check_tbe_backward(&check, run_checked_pass, self);
    return br_blame_kernel(context, status, "%s", self->which->dtype->name);
}

static void observe_pass(void *user, double seconds, int64_t calls)
{
    const runner *self = user;
    const br_tbe_observer *observer = self->shared->observer;
    if (observer)
        observer->observe(observer->user, self->index, seconds, calls);
}

static bitroof_status run_gather(void *user, void *const *unused)
{
    (void)unused;
    const runner *self = user;
    const br_tbe_session *session = self->shared->session;
    const bitroof_request request = request_of(session, take_request(self), session->buffers);
    return br_tables_gather(self->which->context, self->holding->tables, &request,
                            self->holding->gather_variant);
}

static bitroof_status accept_gather(void *user, void *const *unused)
{
    (void)user, (void)unused;
    return BITROOF_OK; /* it has no result */
}

static bitroof_status run_trial(void *user)
{
    const runner *self = user;
    const int64_t lookups = self->shared->session->group.job->request->indices.count;
    for (int64_t i = br_min(TRIAL_LOOKUPS / (lookups + 1), MAX_TRIAL_CALLS); i >= 0; i--)
        BR_TRY(run_gather(user, NULL));
    return BITROOF_OK;
}

static bitroof_status choose_gather(runner *self)
{
    bitroof_context *context = self->which->context;
    const int variants = br_device_of(context)->probe_variants;
    br_tbe_holding *holding = self->holding;
    if (holding->knows_gather || variants == 1)
        return BITROOF_OK;
    BR_TRY(run_gather(self, NULL));
    const double end_s = br_now_s() + TRIAL_LIMIT_S;
    double least_s = INFINITY;
    int fastest = 0;
    for (int trial = 0; trial < TRIAL_ROUNDS * variants && br_now_s() < end_s; trial++) {
        double seconds;
        holding->gather_variant = trial % variants;
        BR_TRY(context->backend->time(context, run_trial, self, &seconds));
        fastest = seconds < least_s ? holding->gather_variant : fastest;
        least_s = fmin(least_s, seconds);
    }
    holding->gather_variant = fastest;
    holding->knows_gather = true;
    return BITROOF_OK;
}

/* The gradient takes the output's place. */
static bitroof_status start_cycle(cycle *shared)
{
    const br_tbe_session *session = shared->session;
    const br_tbe_group *group = &session->group;
    br_candidate *buffers = &shared->buffers;
    *buffers = br_tbe_buffers(group, shared->phase, session->buffers);
    const br_measure_options size = {.rotating_bytes = br_max(session->requests.passes, 1) *
                                                       br_footprint_bytes(buffers, group->options)};
    buffers->cache = BR_ROTATE;
    shared->copies = br_plan_rotation(buffers, &size);
    if (shared->phase == BR_TBE_BACKWARD)
        BR_TRY(br_fill_random(buffers->context, group->random, BR_TBE_GRADIENT_TENSOR,
                              session->buffers[BR_TBE_VALUES], group->output,
                              group->job->value_rows * group->job->value_cols));
    return br_start_rotation(&shared->copies);
}

static br_tbe_outcome outcome_of(const runner *self, const br_timing *pass, const br_timing *gather)
{
    const cycle *shared = self->shared;
    const br_tbe_job *job = shared->session->group.job;
    const br_tbe_requests *requests = &shared->session->requests;
    const bool is_hot = self->which->cache == BR_HOT;
    br_tbe_outcome outcome = {
        *pass, gather->time_s.median, self->sqnr_db, is_hot ? 1 : requests->count,
        br_distinct_row_bytes(job, is_hot ? requests->rows_of_first : requests->rows_of_all,
                              self->which->dtype->format)};
    outcome.timing.footprint_bytes =
        outcome.row_bytes + outcome.requests * br_ids_bytes(&job->request->indices) +
        br_ids_bytes(&job->request->offsets) +
        (self->which->cache == BR_ROTATE ? shared->copies.sets : 1) * shared->copies.touched_bytes;
    return outcome;
}

/* Each runner has two candidates and two timings: its pass's, then its gather's. */
static bitroof_status measure_runners(cycle *shared, runner *runners, br_candidate *candidates,
                                      br_timing *timings, br_tbe_outcome *outcomes, br_error *error)
{
    const br_tbe_group *group = &shared->session->group;
    bitroof_context *context = group->cases[0].context;
    bitroof_status status = start_cycle(shared);
    size_t count = 0;
    for (int i = 0; i < group->count && status == BITROOF_OK; i++) {
        const br_tbe_case *which = &group->cases[i];
        if (!br_case_has_phase(which, shared->phase))
            continue;
        context = which->context;
        runners[count] = (runner){shared, i, which, &shared->session->holdings[i], NAN};
        br_candidate *pass = &candidates[2 * count], *gather = pass + 1;
        *pass = *gather = (br_candidate){.context = context,
                                         .cache = which->cache,
                                         .run = run_gather,
                                         .check = accept_gather,
                                         .user = &runners[count]};
        pass->run = run_pass;
        pass->check = check_pass;
        pass->observe = observe_pass;
        status = choose_gather(&runners[count++]);
    }
    if (status != BITROOF_OK) {
        *error = *br_error_of(context);
        return status;
    }
    BR_TRY(br_measure(candidates, 2 * (int)count, group->options, timings, error));
    for (size_t i = 0; i < count; i++)
        outcomes[runners[i].index] = outcome_of(&runners[i], &timings[2 * i], &timings[2 * i + 1]);
    return BITROOF_OK;
}

bitroof_status br_measure_tbe(br_tbe_session *session, br_tbe_phase phase,
                              const br_tbe_observer *observer, br_tbe_outcome *outcomes,
                              br_error *error)
{
    const size_t count = (size_t)session->group.count;
    cycle shared = {.session = session, .phase = phase, .observer = observer};
    runner *runners = calloc(count, sizeof *runners);
    br_candidate *candidates = calloc(2 * count, sizeof *candidates);
    br_timing *timings = calloc(2 * count, sizeof *timings);
    const bitroof_status status =
        runners && candidates && timings
            ? measure_runners(&shared, runners, candidates, timings, outcomes, error)
            : br_no_memory(error);
    br_stop_rotation(&shared.copies);
    free(runners);
    free(candidates);
    free(timings);
    return status;
}
