/* The training benchmark must refuse to time a layer that is wrong. */
#include "support/steps.h"
#include "support/workload.h"

#include "bench/linear.h"

static const br_backend *real;

static bitroof_status drop_a_term(bitroof_context *context, const br_product *product)
{
    br_product shorter = *product;
    shorter.w.values.cols = --shorter.x.values.cols;
    return real->gemm(context, &shorter);
}

static bitroof_status drop_a_row(bitroof_context *context, const br_product *product)
{
    br_product shorter = *product;
    shorter.y.rows = --shorter.x.values.rows;
    return real->gemm(context, &shorter);
}

static bitroof_status skip_turned_codes(bitroof_context *context, const br_factor_cast *cast)
{
    br_factor_cast straight = *cast;
    straight.turned.data = NULL;
    return real->cast_by_factor(context, &straight);
}

static bitroof_status measure_with(const br_backend *backend, br_error *error)
{
    static br_random random;
    br_seed_random(&random, 1);
    bitroof_context *context = REFERENCE->context;
    const bitroof_linear_options options =
        linear_options(BITROOF_LINEAR_TENSORWISE, BITROOF_SCALING_DELAYED);
    br_linear_job job = {.layers = &(br_layer){.shape = {5, 40, 7}}, .variants = &options};
    context->backend = backend;
    const bitroof_status status =
        measure_step(context, &random, &br_linear_workload, &job, 1, &(double){0}, error);
    context->backend = real;
    return status;
}

static void wrong_layers_are_caught(void **state)
{
    (void)state;
    static const char *const messages[] = {"is wrong: y[", "part of y was not written", "dx"};
    real = REFERENCE->context->backend;
    br_backend broken[] = {*real, *real, *real};
    broken[0].gemm = drop_a_term;
    broken[1].gemm = drop_a_row;
    broken[2].cast_by_factor = skip_turned_codes;
    br_error error;
    assert_int_equal(measure_with(real, &error), BITROOF_OK);
    for (int i = 0; i < BR_COUNT(broken); i++) {
        assert_int_equal(measure_with(&broken[i], &error), BITROOF_WRONG_RESULT);
        assert_non_null(strstr(error.message, messages[i]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(wrong_layers_are_caught)};
    return cmocka_run_group_tests(tests, open_targets, close_targets);
}
