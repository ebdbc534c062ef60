/* The harness on a device whose clock only the kernels advance, and that logs what is touched. */
#include "support/support.h"

#include "cpu/backend.h"
#include "measure/roofs.h"

enum {
    CACHE_BYTES = 4096,
    INPUT_BYTES = 1000,
    OUTPUT_BYTES = 100,
    MAX_EVENTS = 200000,
    SWEEP = -1
};

typedef struct kernel {
    int id;
    double call_s, jitter; /* the jitter is a share of the time */
    double slow_until_s;   /* before this, calls get faster and faster */
    bool writes_nothing;
    uint8_t input[INPUT_BYTES], output[OUTPUT_BYTES];
} kernel;

static struct {
    bitroof_context context;
    br_backend backend;
    double clock_s, interrupt_s;
    int64_t free_bytes;
    int allocations, count;
    bool timing;
    struct event {
        int id;
        const void *input;
        bool timed;
    } events[MAX_EVENTS];
} fake;

static br_measure_options options;
static br_error error;

static double fake_now(void)
{
    return fake.clock_s;
}

static bool fake_keep_going(void)
{
    return fake.clock_s < fake.interrupt_s;
}

static bitroof_status fake_time(bitroof_context *context, br_work *work, void *user,
                                double *seconds)
{
    (void)context;
    const double start = fake.clock_s;
    fake.timing = true;
    const bitroof_status status = work(user);
    fake.timing = false;
    *seconds = fake.clock_s - start;
    return status;
}

static void log_event(int id, const void *input)
{
    if (fake.count < MAX_EVENTS)
        fake.events[fake.count++] = (struct event){id, input, fake.timing};
}

static bitroof_status fake_sweep(bitroof_context *context, const br_memory_probe *probe)
{
    (void)context;
    if (probe->bytes >= INT64_C(4) * CACHE_BYTES)
        log_event(SWEEP, NULL);
    fake.clock_s += 0.01;
    return BITROOF_OK;
}

static int64_t fake_available(bitroof_context *context)
{
    (void)context;
    return fake.free_bytes;
}

static bitroof_status fake_allocate(bitroof_context *context, int64_t bytes, void **memory)
{
    fake.allocations++;
    return br_cpu_allocate(context, bytes, memory);
}

static int set_up(void **state)
{
    (void)state;
    memset(&fake, 0, sizeof fake);
    fake.backend = br_cpu_backend;
    fake.backend.time = fake_time;
    fake.backend.probe_memory = fake_sweep;
    fake.backend.available_bytes = fake_available;
    fake.backend.allocate = fake_allocate;
    fake.context = (bitroof_context){.backend = &fake.backend,
                                     .device = {.id = "fake",
                                                .threads = 1,
                                                .cache_count = 1,
                                                .caches = {{3, CACHE_BYTES}},
                                                .alignment_bytes = 256}};
    fake.free_bytes = BR_GIB;
    fake.interrupt_s = INFINITY;
    options =
        (br_measure_options){.max_time_s = 1, .keep_going = fake_keep_going, .now_s = fake_now};
    return 0;
}

static bitroof_status run_kernel(void *user, void *const *buffers)
{
    const kernel *self = user;
    assert_memory_equal(buffers[0], self->input,
                        INPUT_BYTES); /* every copy holds the real inputs */
    if (!self->writes_nothing)
        memset(buffers[1], 7, OUTPUT_BYTES);
    log_event(self->id, buffers[0]);
    const double slowness =
        fmax(1, self->slow_until_s / fmax(fake.clock_s, self->slow_until_s / 20));
    fake.clock_s +=
        self->call_s * slowness * (1 + self->jitter * (random_below(2001) / 1000.0 - 1));
    return BITROOF_OK;
}

static bitroof_status check_kernel(void *user, void *const *buffers)
{
    (void)user;
    const uint8_t last = ((const uint8_t *)buffers[1])[OUTPUT_BYTES - 1];
    return last == 7 ? BITROOF_OK
                     : br_fail(&fake.context.error, BITROOF_WRONG_RESULT, "found %d", last);
}

static br_candidate candidate_of(kernel *k, br_cache_mode cache)
{
    for (int i = 0; i < INPUT_BYTES; i++)
        k->input[i] = (uint8_t)random_below(256);
    return (br_candidate){&fake.context,
                          cache,
                          2,
                          {{k->input, INPUT_BYTES, false}, {k->output, OUTPUT_BYTES, true}},
                          run_kernel,
                          check_kernel,
                          .user = k};
}

static br_timing measure(kernel *k, br_cache_mode cache)
{
    const br_candidate candidate = candidate_of(k, cache);
    br_timing timing;
    fake.clock_s = fake.count = 0;
    assert_int_equal(br_measure(&candidate, 1, &options, &timing, &error), BITROOF_OK);
    return timing;
}

static int timed_calls(void)
{
    int calls = 0;
    for (int i = 0; i < fake.count; i++)
        calls += fake.events[i].timed;
    return calls;
}

static void assert_close(double actual, double expected, double share)
{
    if (!(fabs(actual - expected) <= share * expected))
        fail_msg("%g is not %g", actual, expected);
}

static void a_steady_kernel_stops_early_with_its_exact_time(void **state)
{
    (void)state;
    const br_timing timing = measure(&(kernel){.call_s = 5e-3}, BR_HOT);
    assert_close(timing.time_s.median, 5e-3, 1e-9);
    assert_close(timing.time_s.high, timing.time_s.low, 1e-9);
    assert_true(timing.samples >= 10 && fake.clock_s < 0.3);
}

static void a_noisy_kernel_runs_to_the_time_limit(void **state)
{
    (void)state;
    const br_timing timing = measure(&(kernel){.call_s = 5e-3, .jitter = 0.5}, BR_HOT);
    assert_close(fake.clock_s, 1, 0.03);
    assert_true(timing.time_s.low < 5e-3 && 5e-3 < timing.time_s.high);
}

static void short_calls_are_batched(void **state)
{
    (void)state;
    const br_timing timing = measure(&(kernel){.call_s = 1e-5}, BR_HOT);
    assert_close(timing.time_s.median, 1e-5, 1e-6);
    assert_true(timed_calls() >= 200 * timing.samples);
}

static void warm_up_is_left_out(void **state)
{
    (void)state;
    options.max_time_s = 0.5;
    const br_timing timing = measure(&(kernel){.call_s = 5e-3, .slow_until_s = 0.15}, BR_HOT);
    assert_close(timing.time_s.high, 5e-3, 1e-9);
}

static void slow_calls_get_three_samples_and_very_slow_ones_get_one(void **state)
{
    (void)state;
    assert_int_equal(measure(&(kernel){.call_s = 2}, BR_HOT).samples, 3);
    assert_int_equal(measure(&(kernel){.call_s = 11}, BR_HOT).samples, 1);
    assert_close(fake.clock_s, 22, 1e-9); /* the check, and the sample */
}

static void hot_reuses_the_callers_buffers(void **state)
{
    (void)state;
    kernel k = {.call_s = 1e-3};
    assert_int_equal(measure(&k, BR_HOT).footprint_bytes, 1024 + 128);
    assert_int_equal(fake.allocations, 0);
    for (int i = 0; i < fake.count; i++)
        assert_ptr_equal(fake.events[i].input, k.input);
}

/* The fewest calls from one use of a buffer to its next use. */
static int reuse_distance(void)
{
    int least = MAX_EVENTS;
    for (int i = 0; i < fake.count; i++)
        for (int j = i + 1; j < fake.count && j - i < least; j++)
            if (fake.events[i].id != SWEEP && fake.events[j].input == fake.events[i].input)
                least = j - i;
    return least;
}

static void rotate_touches_four_caches_between_two_uses(void **state)
{
    (void)state;
    kernel k = {.call_s = 1e-3};
    const int64_t touched = 1024 + 128, footprint = measure(&k, BR_ROTATE).footprint_bytes;
    assert_in_range(reuse_distance() * touched, 4 * CACHE_BYTES,
                    INT64_C(4) * CACHE_BYTES + touched);
    assert_int_equal(footprint, reuse_distance() * touched);
    options.rotating_bytes = 100000;
    assert_true(measure(&k, BR_ROTATE).footprint_bytes >= 100000);
    assert_in_range(reuse_distance() * touched, 100000, 100000 + touched);
    options.rotating_bytes = 1000; /* one set is enough, so nothing is copied */
    fake.allocations = 0;
    assert_int_equal(measure(&k, BR_ROTATE).footprint_bytes, touched);
    assert_int_equal(fake.allocations, 0);
}

static void flush_evicts_untimed_before_every_timed_call(void **state)
{
    (void)state;
    const br_timing timing = measure(&(kernel){.call_s = 1e-6}, BR_FLUSH);
    assert_close(timing.time_s.median, 1e-6, 1e-6);
    assert_true(timed_calls() >= timing.samples);
    for (int i = 1; i < fake.count; i++)
        assert_true(!fake.events[i].timed ||
                    (fake.events[i].id != SWEEP && fake.events[i - 1].id == SWEEP));
}

static void candidates_take_turns(void **state)
{
    (void)state;
    kernel first = {.id = 0, .call_s = 4e-3}, second = {.id = 1, .call_s = 8e-3, .jitter = 0.3};
    const br_candidate candidates[] = {candidate_of(&first, BR_HOT),
                                       candidate_of(&second, BR_ROTATE)};
    br_timing timings[2];
    assert_int_equal(br_measure(candidates, 2, &options, timings, &error), BITROOF_OK);
    assert_close(timings[1].time_s.median / timings[0].time_s.median, 2, 0.1);
    assert_in_range(timings[0].samples, timings[1].samples, 2 * timings[1].samples);
    int turns = 0;
    for (int i = 1; i < fake.count; i++) {
        turns += fake.events[i].id != fake.events[i - 1].id;
        assert_true(!fake.events[i].timed ||
                    fake.events[i - 1].id == fake.events[i].id); /* primed */
    }
    assert_true(turns >= timings[1].samples);
}

static void a_slow_candidates_samples_span_the_whole_session(void **state)
{
    (void)state;
    kernel quick = {.id = 0, .call_s = 2e-3, .jitter = 0.5},
           slow = {.id = 1, .call_s = 0.06, .jitter = 0.5};
    const br_candidate candidates[] = {candidate_of(&quick, BR_HOT), candidate_of(&slow, BR_HOT)};
    br_timing timings[2];
    assert_int_equal(br_measure(candidates, 2, &options, timings, &error), BITROOF_OK);
    int slow_calls[4] = {0};
    for (int i = 0; i < fake.count; i++)
        slow_calls[4 * i / fake.count] += fake.events[i].id == slow.id;
    for (int quarter = 0; quarter < 4; quarter++)
        assert_true(slow_calls[quarter] >= 2);
}

static void the_host_clock_can_include_the_launches(void **state)
{
    (void)state;
    options.with_launches = true;
    assert_close(measure(&(kernel){.call_s = 1e-3}, BR_FLUSH).time_s.median, 1e-3, 1e-6);
    assert_int_equal(timed_calls(), 0); /* by the device */
}

static void a_stale_output_does_not_pass_the_check(void **state)
{
    (void)state;
    kernel lazy = {.call_s = 1e-3, .writes_nothing = true};
    memset(lazy.output, 7, OUTPUT_BYTES);
    const br_candidate candidate = candidate_of(&lazy, BR_ROTATE);
    assert_int_equal(br_measure(&candidate, 1, &options, &(br_timing){0}, &error),
                     BITROOF_WRONG_RESULT);
    assert_string_equal(error.message, "found 255");
    assert_int_equal(timed_calls(), 0);
}

static void only_a_check_that_ran_verifies(void **state)
{
    (void)state;
    kernel kernels[2] = {{.call_s = 1e-3}, {.call_s = 1e-3}};
    br_candidate candidates[] = {candidate_of(&kernels[0], BR_HOT),
                                 candidate_of(&kernels[1], BR_HOT)};
    candidates[1].check = NULL;
    br_timing timings[2];
    assert_int_equal(br_measure(candidates, 2, &options, timings, &error), BITROOF_OK);
    assert_true(timings[0].verified);
    assert_false(timings[1].verified);
}

static void work_that_cannot_fit_is_refused_before_it_allocates(void **state)
{
    (void)state;
    kernel k = {.call_s = 1e-3};
    const br_candidate candidate = candidate_of(&k, BR_ROTATE);
    fake.free_bytes = br_measure_bytes(&candidate, 1, &options) - 1;
    assert_int_equal(br_measure(&candidate, 1, &options, &(br_timing){0}, &error),
                     BITROOF_OUT_OF_MEMORY);
    assert_int_equal(fake.allocations + fake.count, 0);
}

static void an_interrupt_ends_the_sampling_at_once(void **state)
{
    (void)state;
    kernel k = {.call_s = 1e-2};
    const br_candidate candidate = candidate_of(&k, BR_ROTATE);
    fake.interrupt_s = 0.1;
    assert_int_equal(br_measure(&candidate, 1, &options, &(br_timing){0}, &error), BR_INTERRUPTED);
    assert_true(fake.clock_s < 0.12);
}

/* The ranks are those of the usual tables for the sign test. */
static void the_interval_uses_the_binomial_ranks(void **state)
{
    (void)state;
    static const int cases[][2] = {{1, 1},  {5, 1},  {6, 1},    {9, 2},
                                   {10, 2}, {20, 6}, {100, 40}, {2000, 956}};
    static double sorted[2000];
    for (int i = 0; i < BR_COUNT(cases); i++) {
        const int count = cases[i][0], rank = cases[i][1];
        for (int j = 0; j < count; j++)
            br_insert_sorted(sorted, j, count - j);
        const br_estimate estimate = br_estimate_median(sorted, count);
        assert_true(estimate.median == (count + 1) / 2.0 && estimate.low == rank &&
                    estimate.high == count + 1 - rank);
    }
}

static void the_roof_follows_the_data(void **state)
{
    (void)state;
    const br_roofs roofs = {.ops_per_s = {100},
                            .memory = {{0}, {10, 5, 12}},
                            .cache_count = 1,
                            .caches = {{{2, 1000}, {40, 40, 40}}}};
    assert_close(br_roof_time_s(&roofs, &(br_cost){400, 0, 0, 0, 0, 0}, BR_HOT, 400), 10, 1e-12);
    assert_close(br_roof_time_s(&roofs, &(br_cost){400, 0, 0, 0, 0, 0}, BR_FLUSH, 400), 40, 1e-12);
    assert_close(br_roof_time_s(&roofs, &(br_cost){400, 0, 0, 0, 0, 0}, BR_ROTATE, 4000), 40,
                 1e-12);
    assert_close(br_roof_time_s(&roofs, &(br_cost){100, 400, 0, 0, 0, 0}, BR_ROTATE, 4000), 80,
                 1e-12);
    assert_close(br_roof_time_s(&roofs, &(br_cost){400, 200, 0, 0, 0, 0}, BR_ROTATE, 4000), 50,
                 1e-12);
    assert_close(br_roof_time_s(&roofs, &(br_cost){400, 0, 9000, 0, 0, 0}, BR_ROTATE, 4000), 90,
                 1e-12);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_steady_kernel_stops_early_with_its_exact_time, set_up),
        cmocka_unit_test_setup(a_noisy_kernel_runs_to_the_time_limit, set_up),
        cmocka_unit_test_setup(short_calls_are_batched, set_up),
        cmocka_unit_test_setup(warm_up_is_left_out, set_up),
        cmocka_unit_test_setup(slow_calls_get_three_samples_and_very_slow_ones_get_one, set_up),
        cmocka_unit_test_setup(hot_reuses_the_callers_buffers, set_up),
        cmocka_unit_test_setup(rotate_touches_four_caches_between_two_uses, set_up),
        cmocka_unit_test_setup(flush_evicts_untimed_before_every_timed_call, set_up),
        cmocka_unit_test_setup(candidates_take_turns, set_up),
        cmocka_unit_test_setup(a_slow_candidates_samples_span_the_whole_session, set_up),
        cmocka_unit_test_setup(the_host_clock_can_include_the_launches, set_up),
        cmocka_unit_test_setup(a_stale_output_does_not_pass_the_check, set_up),
        cmocka_unit_test_setup(only_a_check_that_ran_verifies, set_up),
        cmocka_unit_test_setup(work_that_cannot_fit_is_refused_before_it_allocates, set_up),
        cmocka_unit_test_setup(an_interrupt_ends_the_sampling_at_once, set_up),
        cmocka_unit_test(the_interval_uses_the_binomial_ranks),
        cmocka_unit_test(the_roof_follows_the_data)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
