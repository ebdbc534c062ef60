/* The embedding workload's checks catch a back end that is wrong, and its requests rotate. */
#include "bench/tbe.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static const br_tbe_dtype fp32 = {"fp32", BITROOF_FP32, false};
static const br_backend *real;
static br_random variates;
static br_error error;

typedef struct trial {
    br_tbe_config config;
    br_tbe_request request;
    br_tbe_job job;
    br_backend backend; /* a copy, to tamper with */
    br_tbe_case which;
    br_measure_options options;
    br_tbe_session *session;
    br_tbe_outcome outcome;
} trial;

static int set_up(void **state)
{
    trial *self = *state = calloc(1, sizeof *self);
    self->config = br_default_tbe_config();
    self->config.T = 3;
    self->config.E = 200;
    self->config.D = 12;
    self->config.weighted = true;
    self->config.batch_params = (br_tbe_batch_params){6, 2, BR_TBE_NORMAL, 2, {0}};
    self->config.pooling_params.L = 4;
    self->job = (br_tbe_job){.config = &self->config,
                             .settings = {.optimizer = BITROOF_OPTIMIZER_ROWWISE_ADAGRAD,
                                          .features_with_gradients = BR_TBE_UNSET},
                             .request = &self->request};
    self->which = (br_tbe_case){.dtype = &fp32, .cache = BR_ROTATE};
    self->options = (br_measure_options){.rotating_bytes = 64 * BR_KIB, .fixed_samples = 3};
    br_seed_random(&variates, 0);
    assert_int_equal(bitroof_context_create(&self->which.context, NULL), BITROOF_OK);
    real = self->which.context->backend;
    self->backend = *real;
    self->which.context->backend = &self->backend;
    return 0;
}

static void open_session(trial *self)
{
    const br_tbe_group group = {&self->job,   &variates, BITROOF_FP32,
                                &self->which, 1,         &self->options};
    assert_int_equal(br_draw_tbe_bags(&self->config, 0, &self->request, &error), BITROOF_OK);
    assert_int_equal(br_prepare_tbe_job(&self->job, &error), BITROOF_OK);
    assert_int_equal(br_open_tbe(&group, &self->session, &error), BITROOF_OK);
}

static int tear_down(void **state)
{
    trial *self = *state;
    br_close_tbe(self->session);
    br_free_tbe_job(&self->job);
    br_free_tbe_request(&self->request);
    bitroof_context_destroy(self->which.context);
    free(self);
    return 0;
}

static bitroof_status measure(trial *self, br_tbe_phase phase)
{
    return br_measure_tbe(self->session, phase, NULL, &self->outcome, &error);
}

static void assert_wrong(trial *self, br_tbe_phase phase, const char *fragment)
{
    assert_int_equal(measure(self, phase), BITROOF_WRONG_RESULT);
    if (!strstr(error.message, fragment))
        fail_msg("'%s' lacks '%s'", error.message, fragment);
}

static bitroof_status look_up_nothing(bitroof_context *context, const br_lookup *lookup)
{
    (void)context, (void)lookup;
    return BITROOF_OK;
}

static bitroof_status train_twice(bitroof_context *context, const br_lookup *lookup,
                                  const br_backward *backward)
{
    BR_TRY(real->train(context, lookup, backward));
    return real->train(context, lookup, backward);
}

static void test_a_wrong_back_end_is_caught(void **state)
{
    trial *self = *state;
    open_session(self);
    self->backend.look_up = look_up_nothing;
    assert_wrong(self, BR_TBE_FORWARD, "not written");
    self->backend.train = train_twice;
    assert_wrong(self, BR_TBE_BACKWARD, "a state");
}

/* The tables keep what they were made with, while the checks follow the job. */
static void test_other_arithmetic_is_caught(void **state)
{
    trial *self = *state;
    self->job.settings.optimizer = BITROOF_OPTIMIZER_DENSE;
    open_session(self);
    self->job.settings.pooling = BITROOF_POOLING_MEAN;
    assert_wrong(self, BR_TBE_FORWARD, "of bag 0 of feature 0");
    assert_wrong(self, BR_TBE_BACKWARD, "a gradient");
    self->job.settings.pooling = BITROOF_POOLING_SUM;
    self->job.features[1].has_weight_gradients = false;
    assert_wrong(self, BR_TBE_BACKWARD, "a weight");
}

static void test_a_device_with_memory_of_its_own(void **state)
{
    trial *self = *state;
    self->which.context->device.shares_host_memory = false;
    open_session(self);
    for (int phase = 0; phase < BR_TBE_PHASES; phase++) {
        assert_int_equal(measure(self, (br_tbe_phase)phase), BITROOF_OK);
        assert_int_equal(self->outcome.timing.samples, 3);
        assert_true(self->outcome.timing.footprint_bytes >= self->options.rotating_bytes);
        assert_true(self->outcome.requests > 4);
        assert_in_range(self->outcome.row_bytes / 48, 450, 600); /* of 3 x 200 rows */
    }
}

static int64_t passes, observed;

static bitroof_status count_look_up(bitroof_context *context, const br_lookup *lookup)
{
    passes++;
    return real->look_up(context, lookup);
}

static void observe(void *user, int index, double seconds, int64_t calls)
{
    (void)user;
    assert_true(index == 0 && seconds > 0);
    observed += calls;
}

static void test_passes_are_counted(void **state)
{
    trial *self = *state;
    self->which.cache = BR_HOT;
    self->options.fixed_samples = 10001; /* more than the harness would take unasked */
    self->options.warm_up_calls = 7;
    self->config.batch_params.vbe_num_ranks = self->config.pooling_params.L = self->config.T = 1;
    open_session(self);
    self->backend.look_up = count_look_up;
    assert_int_equal(br_measure_tbe(self->session, BR_TBE_FORWARD,
                                    &(br_tbe_observer){observe, NULL}, &self->outcome, &error),
                     BITROOF_OK);
    assert_int_equal(observed, 10001);
    assert_true(passes >= 10001 + 7);
    const br_estimate time_s = self->outcome.timing.time_s;
    assert_true(time_s.low <= time_s.median && time_s.median <= time_s.high);
    assert_int_equal(self->outcome.requests, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_a_wrong_back_end_is_caught, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_other_arithmetic_is_caught, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_a_device_with_memory_of_its_own, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_passes_are_counted, set_up, tear_down)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
