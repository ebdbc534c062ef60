/* What the training linear keeps between steps, and what it refuses. */
#include "support/steps.h"

enum { HISTORY = 5 };

static bitroof_linear *delayed_layer(const target *on)
{
    bitroof_linear_options options =
        linear_options(BITROOF_LINEAR_TENSORWISE, BITROOF_SCALING_DELAYED);
    options.history_length = HISTORY;
    return new_layer(on, &options);
}

/* A step in which this is the largest magnitude of dy. */
static step step_with(bitroof_linear *layer, float largest)
{
    step s = new_step(BITROOF_FP32, 4, 8, 3, DENSE);
    ((float *)s.m[DY].data)[7] = -largest;
    run_step(layer, &s);
    return s;
}

static float used_scale(const step *s)
{
    return *(const float *)s->operands[DY][BR_STRAIGHT].scales;
}

static float scale_for(float amax)
{
    return 1 / (57344 / amax);
}

static void a_spike_stays_for_exactly_the_history(void **state)
{
    (void)state;
    for (const target *on = targets; on->context; on++) {
        bitroof_linear *layer = delayed_layer(on);
        for (int index = 0, spike = 2; index < spike + 2 * HISTORY; index++) {
            const step s = step_with(layer, index == spike ? 1000 : 2);
            const bool remembers = index > spike && index <= spike + HISTORY;
            assert_true(used_scale(&s) == scale_for(remembers ? 1000 : 2));
            assert_int_equal(state_of(layer, DY, NULL).saturated, index >= spike);
        }
        bitroof_linear_destroy(layer);
        free_matrices();
    }
}

static void a_non_finite_gradient_is_reported_and_forgotten(void **state)
{
    (void)state;
    for (const target *on = targets; on->context; on++) {
        bitroof_linear *layer = delayed_layer(on);
        assert_true(step_with(layer, NAN).non_finite); /* before there is any history */
        step s = step_with(layer, 3);
        assert_true(!s.non_finite && used_scale(&s) == scale_for(3));
        assert_true(step_with(layer, INFINITY).non_finite && step_with(layer, NAN).non_finite);
        float history[HISTORY];
        const bitroof_scaling_state after = state_of(layer, DY, history);
        assert_true(after.non_finite_steps == 3 && isinf(after.amax));
        assert_memory_equal(history, (float[HISTORY]){3}, sizeof history);
        assert_int_equal(state_of(layer, X, NULL).non_finite_steps, 0);
        s = step_with(layer, 2);
        assert_true(!s.non_finite && used_scale(&s) == scale_for(3));
        assert_true(isfinite(amax_on(REFERENCE, &s.m[DW])));
        bitroof_linear_destroy(layer);
        free_matrices();
    }
}

static void every_recipe_reports_a_non_finite_gradient(void **state)
{
    (void)state;
    for (const target *on = targets; on->context; on++) {
        for (int recipe = 0; recipe < BITROOF_LINEAR_UNQUANTIZED && !strstr(on->name, " with ");
             recipe++) {
            const bitroof_linear_options options = linear_options(recipe, BITROOF_SCALING_DYNAMIC);
            const int64_t side = br_max(br_recipe_block(br_linear_recipes[recipe]), 3);
            bitroof_linear *layer = new_layer(on, &options);
            step s = new_step(BITROOF_FP32, side, side, side, DENSE);
            ((float *)s.m[DY].data)[random_below((uint32_t)(side * side))] =
                recipe % 2 ? NAN : -INFINITY;
            run_step(layer, &s);
            assert_true(s.non_finite);
            bitroof_linear_destroy(layer);
            free_matrices();
        }
    }
}

/* A value saturates if the cast without saturation gives something else. */
static int64_t count_overflows(const bitroof_matrix *in, bitroof_format format, float factor)
{
    const br_view view = values_of(in);
    int64_t count = 0;
    for (int64_t i = 0; i < view.rows * view.cols; i++) {
        const float product = br_view_get(&view, i / view.cols, i % view.cols) * factor;
        count += br_encode(br_format_of(format), product, true) !=
                 br_encode(br_format_of(format), product, false);
    }
    return count;
}

static void saturated_values_are_counted(void **state)
{
    (void)state;
    bitroof_linear_options options =
        linear_options(BITROOF_LINEAR_TENSORWISE, BITROOF_SCALING_STATIC);
    options.static_scale[DY] = 128; /* 480 is then the tie that overflows e5m2 */
    for (const target *on = targets; on->context; on++) {
        bitroof_linear *layer = new_layer(on, &options);
        int64_t total[BR_SCALERS] = {0};
        for (int64_t cols = 1; cols < 140; cols += 1 + random_below(5)) {
            step s = new_step(BITROOF_FP32 + random_below(3), cols > 135 ? 300 : 3, cols, 5,
                              random_below(LAYOUT_COUNT));
            for (int tensor = X; tensor <= DY; tensor++) {
                const br_view view = values_of(&s.m[tensor]);
                fill_awkward(&s.m[tensor], false);
                br_view_set(&view, 0, view.cols - 1, 448 + 16 * (float)random_below(3), true);
                total[tensor] += count_overflows(
                    &s.m[tensor], br_training_operand(layer->recipe, tensor, BR_STRAIGHT)->format,
                    options.static_scale[tensor]);
            }
            run_step(layer, &s);
            for (int tensor = X; tensor <= DY; tensor++)
                assert_int_equal(state_of(layer, tensor, NULL).saturated, total[tensor]);
            free_matrices();
        }
        assert_true(total[X] > 0 && total[DY] > 0);
        bitroof_linear_destroy(layer);
    }
}

static void a_restored_layer_goes_on_alike(void **state)
{
    (void)state;
    for (const target *on = targets; on->context; on++) {
        bitroof_linear *first = delayed_layer(REFERENCE), *second = delayed_layer(on);
        for (int index = 0; index < 3; index++)
            step_with(first, index == 1 ? 50 : 4);
        float history[HISTORY];
        const bitroof_scaling_state saved = state_of(first, DY, history);
        assert_memory_equal(history, ((float[HISTORY]){4, 50, 4}), sizeof history);
        if (second)
            assert_ok(on->context,
                      bitroof_linear_set_state(on->context, second, BITROOF_LINEAR_DY, &saved));
        for (int index = 0; second && index < HISTORY + 1; index++) {
            const step a = step_with(first, 2), b = step_with(second, 2);
            assert_true(used_scale(&a) == used_scale(&b));
            assert_int_equal(state_of(second, DY, NULL).saturated, 1);
        }
        bitroof_linear_destroy(first);
        bitroof_linear_destroy(second);
        free_matrices();
    }
}

static bitroof_status forward(bitroof_linear *layer, const step *s)
{
    return bitroof_linear_forward(layer->context, layer, &s->m[X], &s->m[W], &s->m[BIAS], &s->m[Y]);
}

static bitroof_status backward(bitroof_linear *layer, const step *s)
{
    return bitroof_linear_backward(layer->context, layer, &s->m[DY], &s->m[DX], &s->m[DW],
                                   &s->m[DBIAS]);
}

static void workers_reduce_the_amaxes_before_the_sync(void **state)
{
    (void)state;
    bitroof_context *context = REFERENCE->context;
    bitroof_linear *layer = delayed_layer(REFERENCE);
    const step s = new_step(BITROOF_FP32, 4, 8, 3, DENSE);
    assert_ok(context, forward(layer, &s));
    float *amaxes = bitroof_linear_amaxes(layer);
    assert_true(amaxes[X] == amax_on(REFERENCE, &s.m[X]) && amaxes[DY] == -1);
    amaxes[X] = 7;
    assert_ok(context, bitroof_linear_sync(context, layer, NULL));
    assert_true(state_of(layer, X, NULL).scale == 64);
    assert_true(state_of(layer, DY, NULL).scale ==
                0); /* no backward pass, so nothing to remember */
    bitroof_linear_destroy(layer);
    free_matrices();
}

/* Everything that a call could change. */
typedef struct snapshot {
    uint8_t state[sizeof(br_linear_state) + sizeof(float[BR_SCALERS][16])];
    float results[4][32];
    int phase;
} snapshot;

static snapshot snapshot_of(const bitroof_linear *layer, const step *s)
{
    snapshot taken;
    memset(&taken, 0, sizeof taken);
    memcpy(taken.state, layer->state,
           sizeof(br_linear_state) +
               sizeof(float[BR_SCALERS]) * (size_t)layer->options.history_length);
    memset(taken.state + offsetof(br_linear_state, known_amax), 0, sizeof(float)); /* scratch */
    for (int i = Y; i <= DBIAS; i++)
        memcpy(taken.results[i - Y], s->m[i].data,
               sizeof(float) * (size_t)br_min(s->m[i].rows * s->m[i].cols, 32));
    taken.phase = layer->phase;
    return taken;
}

static void inference_changes_nothing(void **state)
{
    (void)state;
    bitroof_context *context = REFERENCE->context;
    bitroof_linear *layer = delayed_layer(REFERENCE), *twin = delayed_layer(REFERENCE);
    step s = new_step(BITROOF_FP32, 4, 8, 3, DENSE), alike = new_step(BITROOF_FP32, 4, 8, 3, DENSE);
    const step other = new_step(BITROOF_FP32, 90, 8, 3, TRANSPOSED);
    memcpy(alike.m, s.m, Y * sizeof *s.m);
    run_step(twin, &alike);
    assert_ok(context, bitroof_linear_infer(context, layer, &s.m[X], &s.m[W], &s.m[BIAS], &s.m[Y]));
    assert_same_matrix(REFERENCE, &s.m[Y], &alike.m[Y]);
    assert_ok(context, forward(layer, &s));
    const snapshot before = snapshot_of(layer, &s);
    assert_ok(context, bitroof_linear_infer(context, layer, &other.m[X], &other.m[W],
                                            &other.m[BIAS], &other.m[Y]));
    const snapshot after = snapshot_of(layer, &s);
    assert_memory_equal(&before, &after, sizeof before);
    assert_ok(context, backward(layer, &s));
    assert_same_matrix(REFERENCE, &s.m[DW], &alike.m[DW]);
    assert_ok(context, bitroof_linear_sync(context, layer, NULL));
    bitroof_linear_destroy(twin);
    twin = new_layer(REFERENCE, NULL);
    step trained = new_step(BITROOF_FP32, 90, 8, 3, TRANSPOSED);
    memcpy(trained.m, other.m, Y * sizeof *s.m);
    run_step(twin, &trained);
    assert_same_matrix(REFERENCE, &other.m[Y], &trained.m[Y]);
    bitroof_linear_destroy(layer);
    bitroof_linear_destroy(twin);
    free_matrices();
}

static void assert_refused(bitroof_status status, const char *fragment)
{
    const char *message = bitroof_last_error(REFERENCE->context);
    if (status != BITROOF_INVALID_ARGUMENT || !strstr(message, fragment))
        fail_msg("status %d and '%s', instead of a refusal with '%s'", (int)status, message,
                 fragment);
}

/* `changed` is `good` with one matrix replaced. */
static void assert_harmless(bitroof_status pass(bitroof_linear *, const step *),
                            bitroof_linear *layer, const step *good, int index,
                            bitroof_matrix matrix, const char *fragment)
{
    step changed = *good;
    changed.m[index] = matrix;
    const snapshot before = snapshot_of(layer, good);
    assert_refused(pass(layer, &changed), fragment);
    const snapshot after = snapshot_of(layer, good);
    assert_memory_equal(&before, &after, sizeof before);
}

static void bad_calls_change_nothing(void **state)
{
    (void)state;
    bitroof_linear *layer = delayed_layer(REFERENCE);
    const step s = new_step(BITROOF_FP32, 4, 8, 3, DENSE);
    const bitroof_matrix odd = new_matrix(BITROOF_FP32, 3, 7, DENSE);
    bitroof_matrix inside = s.m[Y];
    inside.data = s.m[X].data;
    assert_harmless(backward, layer, &s, X, s.m[X], "layer: backward before forward");
    assert_harmless(forward, layer, &s, W, odd, "w: is 3 x 7, but must be N x K, which is 3 x 8");
    assert_harmless(forward, layer, &s, BIAS, odd, "bias: is 3 x 7");
    assert_harmless(forward, layer, &s, Y, odd, "y: is 3 x 7");
    assert_harmless(forward, layer, &s, Y, inside, "x and y overlap");
    assert_harmless(forward, layer, &s, X, new_matrix(BITROOF_E5M2, 4, 8, DENSE),
                    "x: cannot be e5m2");
    assert_harmless(forward, layer, &s, W, with_scales(s.m[W], BITROOF_FP32, 1, 0),
                    "w: must not have scales");
    assert_ok(layer->context, forward(layer, &s));
    assert_harmless(forward, layer, &s, X, s.m[X], "layer: a second forward without a sync");
    assert_harmless(backward, layer, &s, DY, odd, "dy: is 3 x 7");
    assert_harmless(backward, layer, &s, DX, odd, "dx: is 3 x 7");
    assert_harmless(backward, layer, &s, DW, odd, "dw: is 3 x 7");
    assert_harmless(backward, layer, &s, DBIAS, odd, "dbias: is 3 x 7");
    const bitroof_scaling_state saved = state_of(layer, X, NULL);
    assert_refused(bitroof_linear_set_state(layer->context, layer, 0, &saved), "within a step");
    assert_ok(layer->context, backward(layer, &s));
    assert_harmless(backward, layer, &s, X, s.m[X], "layer: a second backward");
    assert_harmless(forward, layer, &s, X, s.m[X], "without a sync");
    bitroof_linear_destroy(layer);

    bitroof_linear_options options = linear_options(BITROOF_LINEAR_MXFP8, 0);
    layer = new_layer(REFERENCE, &options);
    assert_harmless(forward, layer, &s, X, s.m[X], "x: K is 8, but mxfp8 sums it in blocks");
    const step ragged = new_step(BITROOF_FP32, 33, 32, 32, DENSE);
    assert_harmless(forward, layer, &ragged, X, ragged.m[X], "x: M is 33");
    bitroof_linear_destroy(layer);

    options.recipe = BITROOF_LINEAR_ROWWISE_WITH_GW_HP;
    layer = new_layer(REFERENCE, &options);
    assert_ok(layer->context, forward(layer, &s));
    assert_harmless(backward, layer, &s, DX, s.m[X], "x and dx overlap");
    bitroof_linear_destroy(layer);
    free_matrices();
}

static void assert_not_created(bitroof_linear_options options, const char *fragment)
{
    bitroof_linear *layer;
    assert_refused(bitroof_linear_create(REFERENCE->context, &layer, &options), fragment);
    assert_null(layer);
}

static void bad_options_and_states_are_refused(void **state)
{
    (void)state;
    static const float bad_scales[] = {0, -1, INFINITY, NAN, 1e-44f};
    bitroof_context *context = REFERENCE->context;
    bitroof_linear_options options =
        linear_options(BITROOF_LINEAR_TENSORWISE, BITROOF_SCALING_STATIC);
    for (int i = 0; i < BR_COUNT(bad_scales); i++) {
        options.static_scale[W] = bad_scales[i];
        assert_not_created(options, "the static_scale of w");
    }
    assert_not_created(linear_options(BITROOF_LINEAR_ROWWISE, BITROOF_SCALING_DELAYED),
                       "the scaling_type of x is delayed, which needs the tensorwise recipe");
    assert_not_created(linear_options(9, 0), "9 is not a bitroof_linear_recipe");
    assert_not_created(linear_options(0, 3), "not a bitroof_scaling_type");
    options.history_length = 0;
    assert_not_created(options, "history_length is 0");

    bitroof_linear *layer = delayed_layer(REFERENCE);
    float history[HISTORY] = {1, NAN};
    bitroof_scaling_state given = {
        .size = sizeof given, .scale = 2, .history = history, .history_length = HISTORY};
    assert_refused(bitroof_linear_set_state(context, layer, 0, &given), "history[1]");
    assert_refused(bitroof_linear_set_state(context, layer, 3, &given), "tensor: 3");
    given.scale = -2;
    assert_refused(bitroof_linear_set_state(context, layer, 0, &given), "state: scale is -2");
    given.history_length = 4;
    assert_refused(bitroof_linear_get_state(context, layer, 0, &given), "history_length is 4");
    assert_refused(bitroof_linear_sync(context, NULL, NULL), "layer is NULL");
    assert_true(state_of(layer, X, NULL).scale == 0);
    bitroof_linear_destroy(layer);
}

static void a_warm_step_neither_allocates_nor_waits(void **state)
{
    (void)state;
    bitroof_context *context = REFERENCE->context;
    const br_backend *real = context->backend;
    bitroof_linear *layer = delayed_layer(REFERENCE);
    step_with(layer, 2);
    br_backend bare = *real;
    bare.allocate = NULL;
    bare.copy = NULL;
    bare.synchronize = NULL;
    bare.amax = NULL; /* the pass that delayed scaling saves */
    context->backend = &bare;
    const step s = new_step(BITROOF_FP32, 3, 8, 3, DENSE);
    assert_false(forward(layer, &s) || backward(layer, &s) ||
                 bitroof_linear_sync(context, layer, NULL));
    bitroof_linear_destroy(layer);
    bare.cast_by_factor = NULL;
    assert_int_equal(bitroof_linear_create(context, &layer, NULL), BITROOF_UNSUPPORTED);
    context->backend = real;
    free_matrices();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_spike_stays_for_exactly_the_history),
        cmocka_unit_test(a_non_finite_gradient_is_reported_and_forgotten),
        cmocka_unit_test(every_recipe_reports_a_non_finite_gradient),
        cmocka_unit_test(saturated_values_are_counted),
        cmocka_unit_test(a_restored_layer_goes_on_alike),
        cmocka_unit_test(workers_reduce_the_amaxes_before_the_sync),
        cmocka_unit_test(inference_changes_nothing),
        cmocka_unit_test(bad_calls_change_nothing),
        cmocka_unit_test(bad_options_and_states_are_refused),
        cmocka_unit_test(a_warm_step_neither_allocates_nor_waits)};
    return cmocka_run_group_tests(tests, open_targets, close_targets);
}
