/* The embedding workload's checks catch a back end that is wrong, and its requests rotate. */
#include "bench/tbe.h"
#include "bench/tbe_pass.h"
#include "core/backend.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static const br_backend *real;
static br_error error;

typedef struct trial {
    br_rig rig;
    bitroof_context *context;
    br_backend backend; /* a copy, to tamper with */
    br_tbe_job job;
    br_tbe_session session;
    br_timing timing; /* of the latest step's one case */
    br_tbe_case outcome;
} trial;

static int set_up(void **state)
{
    trial *self = *state = g_new0(trial, 1);
    br_tbe_config *config = &self->job.config;
    *config = br_default_tbe_config;
    config->T = 3;
    config->E = 200;
    config->D = 12;
    config->weighted = true;
    config->batch_params = (br_tbe_batch_params){6, 2, BR_TBE_NORMAL, 2, {0}};
    config->pooling_params.L = 4;
    const br_tbe_options fp32 = {.dtypes = {1, {0}}, .outputs = {1, {0}}};
    assert_int_equal(br_read_tbe_settings(&fp32, false, &self->job.settings, &error), BITROOF_OK);
    assert_int_equal(
        br_open_rig(&(br_rig_options){.rotating_bytes = 64 * BR_KIB}, &self->rig, &error),
        BITROOF_OK);
    self->rig.options.fixed_samples = 3;
    self->session = (br_tbe_session){.job = &self->job, .rig = &self->rig};
    self->context = self->rig.settings[0].device->context;
    real = self->context->backend;
    self->backend = *real;
    self->context->backend = &self->backend;
    return 0;
}

static void open_session(trial *self)
{
    assert_int_equal(br_prepare_tbe_job(&self->job, 0, &error), BITROOF_OK);
    assert_int_equal(br_build_tbe_inputs(&self->session, self->job.settings.outputs[0]),
                     BITROOF_OK);
}

static int tear_down(void **state)
{
    trial *self = *state;
    br_close_tbe_session(&self->session);
    br_free_tbe_job(&self->job);
    br_close_rig(&self->rig);
    g_free(self);
    return 0;
}

static bitroof_status measure(trial *self, br_tbe_phase phase)
{
    g_auto(br_step) step = {.workload = &br_tbe_workload,
                            .user = &self->session,
                            .rig = &self->rig,
                            .subject = phase,
                            .variants = (const int[]){0},
                            .variant_count = 1};
    br_plan_step(&step);
    BR_TRY(br_measure_tbe_step(&step));
    self->timing = step.cases[0].timing;
    self->outcome = *(br_tbe_case *)step.cases[0].state;
    return BITROOF_OK;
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
    self->context->device.shares_host_memory = false;
    open_session(self);
    for (int phase = 0; phase < BR_TBE_PHASES; phase++) {
        assert_int_equal(measure(self, (br_tbe_phase)phase), BITROOF_OK);
        assert_int_equal(self->timing.samples, 3);
        assert_true(self->timing.footprint_bytes >= self->rig.options.rotating_bytes);
        assert_true(self->outcome.requests > 4);
        assert_in_range(self->outcome.row_bytes / 48, 450, 600); /* of 3 x 200 rows */
    }
}

static int64_t passes;

static bitroof_status count_look_up(bitroof_context *context, const br_lookup *lookup)
{
    passes++;
    return real->look_up(context, lookup);
}

static void test_passes_are_counted(void **state)
{
    trial *self = *state;
    self->rig.settings[0].cache = BR_HOT;
    self->rig.options.fixed_samples = 10001; /* more than the harness would take unasked */
    self->rig.options.warm_up_calls = 7;
    self->job.config.batch_params.vbe_num_ranks = self->job.config.pooling_params.L =
        self->job.config.T = 1;
    open_session(self);
    self->backend.look_up = count_look_up;
    GArray *timeline = self->session.timeline = g_array_new(false, false, sizeof(br_tbe_event));
    assert_int_equal(measure(self, BR_TBE_FORWARD), BITROOF_OK);
    int64_t observed = 0;
    for (guint i = 0; i < timeline->len; i++) {
        const br_tbe_event event = g_array_index(timeline, br_tbe_event, i);
        assert_true(event.track == 0 && event.seconds > 0);
        observed += event.passes;
    }
    assert_int_equal(observed, 10001);
    assert_true(passes >= 10001 + 7);
    const br_estimate time_s = self->timing.time_s;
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
