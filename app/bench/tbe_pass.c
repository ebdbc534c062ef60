#include "bench/tbe_pass.h"

#include "bench/tbe_check.h"

#include <math.h>

/* For choosing among the ways to gather. */
#define TRIAL_LIMIT_S 3.0
enum { TRIAL_ROUNDS = 3, TRIAL_LOOKUPS = 1 << 16, MAX_TRIAL_CALLS = 256 };

/* All cases take their turns from one cycle. With one each, a gather would fetch the rows that its
 * pass is about to read. */
typedef struct br_tbe_cycle {
    const br_tbe_job *job;
    const br_tbe_inputs *inputs;
    br_tbe_phase phase;
    br_candidate buffers;
    br_rotation copies;
    int64_t next_request;
} cycle;

static cycle *cycle_of(const br_case *each)
{
    const br_tbe_case *state = each->state;
    return state->cycle;
}

static bitroof_request request_of(const cycle *shared, int64_t number, void *const *buffers)
{
    const br_tbe_job *job = shared->job;
    const br_tbe_request *shape = &job->request;
    return (bitroof_request){.size = sizeof(bitroof_request),
                             .indices = shared->inputs->indices +
                                        number * shared->inputs->request_stride_bytes,
                             .offsets = shared->inputs->offsets,
                             .weights = job->is_weighted ? buffers[BR_TBE_WEIGHTS] : NULL,
                             .lookups = shape->indices.count,
                             .index_bits = shape->indices.bits,
                             .offset_bits = shape->offsets.bits,
                             .batch_size = job->varies_batch ? 0 : shape->batch_sizes[0],
                             .batch_sizes = job->varies_batch ? shape->batch_sizes : NULL,
                             .ranks = job->varies_batch ? (int)shape->ranks : 0};
}

static int64_t take_request(const br_case *each)
{
    cycle *shared = cycle_of(each);
    return each->setting->cache == BR_HOT ? 0 : shared->next_request++ % shared->inputs->requests;
}

static bitroof_matrix values_in(const cycle *shared, void *const *buffers)
{
    return bitroof_dense(buffers[BR_TBE_VALUES], shared->inputs->output->format,
                         shared->job->value_rows, shared->job->value_cols);
}

static bitroof_status make_pass(const br_case *each, int64_t number, void *const *buffers)
{
    const br_tbe_case *state = each->state;
    const cycle *shared = state->cycle;
    const bitroof_request request = request_of(shared, number, buffers);
    const bitroof_matrix values = values_in(shared, buffers);
    if (shared->phase == BR_TBE_FORWARD)
        return bitroof_tables_forward(each->context, state->tables, &request, &values);
    bitroof_tables_backward_options options;
    bitroof_tables_backward_options_init(&options, sizeof options);
    options.learning_rate = BR_TBE_LEARNING_RATE;
    options.epsilon = BR_TBE_EPSILON;
    options.stochastic_rounding = shared->job->settings.stochastic_rounding;
    options.seed = shared->job->seed;
    options.weight_gradients = shared->job->is_weighted ? buffers[BR_TBE_WEIGHT_GRADIENTS] : NULL;
    options.needs_weight_gradients = shared->inputs->needs_weight_gradients;
    return bitroof_tables_backward(each->context, state->tables, &request, &values, &options);
}

static bitroof_status run_pass(void *user, G_GNUC_UNUSED void *const *none)
{
    const br_case *each = user;
    if (each->setting->cache != BR_ROTATE)
        return make_pass(each, take_request(each), cycle_of(each)->inputs->buffers);
    void *copies[BR_MAX_BUFFERS];
    br_next_buffers(&cycle_of(each)->copies, copies);
    return make_pass(each, take_request(each), copies);
}

/* Over the request that the host holds too, and from poison. */
static bitroof_status run_checked_pass(const br_case *each)
{
    const cycle *shared = cycle_of(each);
    const br_buffer *output =
        &shared->buffers
             .buffers[shared->phase == BR_TBE_FORWARD ? BR_TBE_VALUES : BR_TBE_WEIGHT_GRADIENTS];
    if (output->bytes)
        BR_TRY(br_device_fill(each->context, output->data, BR_POISON_BYTE, output->bytes));
    return make_pass(each, shared->inputs->requests - 1, shared->inputs->buffers);
}

static bitroof_status check_pass(void *user, G_GNUC_UNUSED void *const *none)
{
    br_case *each = user;
    const br_tbe_case *state = each->state;
    const cycle *shared = state->cycle;
    const br_tbe_check check = {.each = each,
                                .pass = run_checked_pass,
                                .context = each->context,
                                .job = shared->job,
                                .random = each->step->rig->random,
                                .tables = state->tables,
                                .values = values_in(shared, shared->inputs->buffers),
                                .weight_gradients =
                                    shared->inputs->buffers[BR_TBE_WEIGHT_GRADIENTS]};
    const bitroof_status status = shared->phase == BR_TBE_FORWARD
                                      ? br_check_tbe_forward(&check, &each->sqnr_db)
                                      : br_check_tbe_backward(&check);
    return br_blame_kernel(each->context, status, "%s", br_tbe_dtype_of(each)->name);
}

static void add_event(void *user, double seconds, int64_t passes)
{
    const br_case *each = user;
    const br_tbe_session *session = each->step->user;
    const br_rig *rig = session->rig;
    const int track = each->variant * rig->setting_count + (int)(each->setting - rig->settings);
    const br_tbe_event event = {cycle_of(each)->phase, track, br_wall_clock_s() - seconds, seconds,
                                passes};
    g_array_append_val(session->timeline, event);
}

static bitroof_status run_gather(void *user, G_GNUC_UNUSED void *const *none)
{
    const br_case *each = user;
    const br_tbe_case *state = each->state;
    const bitroof_request request =
        request_of(state->cycle, take_request(each), state->cycle->inputs->buffers);
    return br_tables_gather(each->context, state->tables, &request, state->gather->variant);
}

static bitroof_status run_trial(void *user)
{
    const int64_t lookups = cycle_of(user)->job->request.indices.count;
    for (int64_t i = br_min(TRIAL_LOOKUPS / (lookups + 1), MAX_TRIAL_CALLS); i >= 0; i--)
        BR_TRY(run_gather(user, NULL));
    return BITROOF_OK;
}

static bitroof_status choose_gather(br_case *each, struct br_gather *gather)
{
    const int variants = br_device_of(each->context)->probe_variants;
    if (gather->is_fastest || variants == 1)
        return BITROOF_OK;
    BR_TRY(run_gather(each, NULL));
    const double end_s = br_wall_clock_s() + TRIAL_LIMIT_S;
    double least_s = INFINITY;
    int fastest = 0;
    for (int trial = 0; trial < TRIAL_ROUNDS * variants && br_wall_clock_s() < end_s; trial++) {
        double seconds;
        gather->variant = trial % variants;
        BR_TRY(br_device_time(each->context, run_trial, each, &seconds));
        fastest = seconds < least_s ? gather->variant : fastest;
        least_s = fmin(least_s, seconds);
    }
    *gather = (struct br_gather){fastest, true};
    return BITROOF_OK;
}

/* The gradient takes the output's place. */
static bitroof_status start_cycle(cycle *shared, const br_rig *rig)
{
    const br_tbe_inputs *inputs = shared->inputs;
    br_candidate *buffers = &shared->buffers;
    const br_measure_options size = {.rotating_bytes = br_max(inputs->passes, 1) *
                                                       br_footprint_bytes(buffers, &rig->options)};
    buffers->cache = BR_ROTATE;
    shared->copies = br_plan_rotation(buffers, &size);
    if (shared->phase == BR_TBE_BACKWARD)
        BR_TRY(br_fill_random(buffers->context, rig->random, BR_TBE_GRADIENT_TENSOR,
                              inputs->buffers[BR_TBE_VALUES], inputs->output->format,
                              shared->job->value_rows * shared->job->value_cols));
    return br_start_rotation(&shared->copies);
}

static void take_timings(br_case *each, const br_timing *pass, const br_timing *gather)
{
    br_tbe_case *state = each->state;
    const cycle *shared = state->cycle;
    const br_tbe_inputs *inputs = shared->inputs;
    const br_tbe_request *request = &shared->job->request;
    const br_cache_mode cache = each->setting->cache;
    state->requests = cache == BR_HOT ? 1 : inputs->requests;
    state->row_bytes =
        br_tbe_bytes(shared->job, cache == BR_HOT ? inputs->rows_of_first : inputs->rows_of_all,
                     br_tbe_dtype_of(each)->format);
    each->cost.own_roof_s = gather->time_s.median;
    each->timing = *pass;
    each->timing.footprint_bytes =
        state->row_bytes + state->requests * br_ids_bytes(&request->indices) +
        br_ids_bytes(&request->offsets) +
        (cache == BR_ROTATE ? shared->copies.sets : 1) * shared->copies.touched_bytes;
}

/* Each case has two candidates: its pass, and then its gather, which has no result to check. */
static bitroof_status measure_cases(br_step *step, cycle *shared)
{
    br_tbe_session *session = step->user;
    const br_rig *rig = step->rig;
    const size_t count = (size_t)step->count;
    g_autofree br_candidate *candidates = g_new0(br_candidate, 2 * count);
    g_autofree br_timing *timings = g_new0(br_timing, 2 * count);
    BR_TRY(br_take_error(shared->buffers.context, start_cycle(shared, rig), rig->error));
    for (size_t i = 0; i < count; i++) {
        br_case *each = &step->cases[i];
        br_tbe_case *state = each->state;
        state->cycle = shared;
        state->tables =
            session->inputs.tables[each->variant][each->setting->device - rig->devices.items];
        state->gather = &session->inputs.gathers[each->variant][each->setting - rig->settings];
        each->sqnr_db = NAN;
        br_candidate *pass = &candidates[2 * i], *gather = pass + 1;
        *pass = *gather = *each->candidate;
        pass->run = run_pass;
        pass->check = check_pass;
        pass->observe = session->timeline ? add_event : NULL;
        gather->run = run_gather;
        BR_TRY(br_take_error(each->context, choose_gather(each, state->gather), rig->error));
    }
    BR_TRY(br_measure(candidates, 2 * step->count, &rig->options, timings, rig->error));
    for (size_t i = 0; i < count; i++)
        take_timings(&step->cases[i], &timings[2 * i], &timings[2 * i + 1]);
    return BITROOF_OK;
}

bitroof_status br_measure_tbe_step(br_step *step)
{
    br_tbe_session *session = step->user;
    BR_TRY(br_build_tbe_inputs(session, br_tbe_output_of(step)));
    cycle shared = {
        session->job, &session->inputs, br_tbe_phase_of(step),
        .buffers = br_tbe_buffers(session, br_tbe_phase_of(step), br_tbe_output_of(step)->format)};
    const bitroof_status status = measure_cases(step, &shared);
    br_stop_rotation(&shared.copies);
    return status;
}
