/* The training linear's arithmetic, against torchao's stored steps and against plain quantizing. */
#include "support/steps.h"

static const char *const tensor_names[] = {"x", "w", "dy", "bias", "y", "dx", "dw", "dbias"};

/* The two operands of y, dx and dw. */
static const struct side {
    int tensor;
    br_way way;
} sides[3][2] = {{{X, BR_STRAIGHT}, {W, BR_STRAIGHT}},
                 {{DY, BR_STRAIGHT}, {W, BR_TURNED}},
                 {{DY, BR_TURNED}, {X, BR_TURNED}}};

static br_view decoded(const bitroof_matrix *operand)
{
    const bitroof_matrix values = new_matrix(BITROOF_FP32, operand->rows, operand->cols, DENSE);
    if (operand->scales)
        dequantize_on(REFERENCE, operand, &values);
    else
        cast_on(REFERENCE, operand, &values, true);
    return values_of(&values);
}

/* Against `expected` if it is given, and otherwise against the exact sums. */
static void assert_product(const target *on, const step *s, int result,
                           const bitroof_matrix *expected)
{
    const bitroof_matrix columns = bitroof_transposed(s->m[DY]);
    const struct side *pair = sides[result == DBIAS ? 0 : result - Y];
    const br_view a = decoded(&s->operands[pair[0].tensor][pair[0].way]);
    const br_view b =
        decoded(result == DBIAS ? &columns : &s->operands[pair[1].tensor][pair[1].way]);
    const br_view actual = values_of(&s->m[result]), bias = values_of(&s->m[BIAS]),
                  wanted = expected ? values_of(expected) : actual;
    const double tolerance = fmax(actual.format->id == BITROOF_FP32 ? 0x1p-20 : 0x1p-7,
                                  on->context->device.units[BR_ARITHMETIC_FP8].sum_error);
    for (int64_t row = 0; row<actual.rows; row += actual.rows> 40 ? 17 : 1) {
        for (int64_t col = 0; col < actual.cols; col++) {
            double sum = result == Y ? br_view_get(&bias, 0, col) : 0, magnitude = fabs(sum);
            for (int64_t k = 0; k < b.cols; k++) {
                const double term = (result == DBIAS ? 1.0 : ((float *)a.data)[row * b.cols + k]) *
                                    ((float *)b.data)[col * b.cols + k];
                sum += term;
                magnitude += fabs(term);
            }
            const double got = br_view_get(&actual, row, col),
                         right = expected ? br_view_get(&wanted, row, col) : sum;
            if (!(fabs(got - right) <=
                  tolerance * magnitude + (actual.format->id == BITROOF_FP16 ? 0x1p-24 : 0)))
                fail_msg("%s: %s[%ld, %ld] is %g, not %g", on->name, tensor_names[result],
                         (long)row, (long)col, got, right);
        }
    }
}

/* The vectors hold codes as the input lies, and the factors on the way in. */
static void assert_stored_operand(const target *on, const step *s, struct side side,
                                  const bitroof_matrix *codes, const float *factors)
{
    const bitroof_matrix *operand = &s->operands[side.tensor][side.way];
    const bitroof_matrix lying = side.way == BR_TURNED ? bitroof_transposed(*operand) : *operand;
    const br_view actual = values_of(&lying), expected = values_of(codes),
                  grid = scales_of(operand);
    assert_same_view(on, &actual, &expected);
    for (int64_t i = 0; i < grid.rows * grid.cols; i++)
        assert_int_equal(br_bits_of(((const float *)grid.data)[i]), br_bits_of(1 / factors[i]));
}

static void assert_stored_recipe(const target *on, bitroof_linear *layer, const char *input)
{
    const char *file = "linear_recipes", *recipe = layer->recipe->name;
    step s = new_step(stored(file, 0, "%s.x", input).format, 12, 32, 16, DENSE);
    for (int i = X; i <= BIAS; i++)
        s.m[i] = stored(file, 0, "%s.%s", input, tensor_names[i]);
    run_step(layer, &s);
    for (int result = Y; result <= DBIAS; result++) {
        const bitroof_matrix expected =
            stored(file, 0, "%s.%s.%s", input, recipe, tensor_names[result]);
        assert_product(on, &s, result, &expected);
        for (int i = 0; i < 2 && result != DBIAS; i++) {
            const struct side side = sides[result - Y][i];
            char name[64];
            snprintf(name, sizeof name, "%s.%s.%s.%s", input, recipe, tensor_names[result],
                     tensor_names[side.tensor]);
            const bitroof_matrix codes =
                stored(file, br_training_operand(layer->recipe, side.tensor, BR_STRAIGHT)->format,
                       "%s.q", name);
            assert_int_equal(!codes.data, !s.operands[side.tensor][side.way].scales);
            if (codes.data)
                assert_stored_operand(on, &s, side, &codes, stored(file, 0, "%s.s", name).data);
        }
    }
    free_matrices();
}

static void recipes_match_torchao(void **state)
{
    (void)state;
    for (const target *on = targets; on->context; on++) {
        for (int recipe = 0; recipe <= BITROOF_LINEAR_ROWWISE_WITH_GW_HP; recipe++) {
            const bitroof_linear_options options = linear_options(recipe, BITROOF_SCALING_DYNAMIC);
            bitroof_linear *layer = new_layer(on, &options);
            for (int i = 0; i < 2; i++)
                assert_stored_recipe(on, layer, i ? "bf16" : "f32");
            bitroof_linear_destroy(layer);
        }
    }
}

enum { STORED_STEPS = 5 };

static bitroof_matrix slice(bitroof_matrix all, int index)
{
    const bitroof_matrix one = new_matrix(all.format, all.rows / STORED_STEPS, all.cols, DENSE);
    const size_t bytes = (size_t)br_format_bytes(br_format_of(one.format), one.rows * one.cols);
    memcpy(one.data, (const uint8_t *)all.data + (size_t)index * bytes, bytes);
    return one;
}

/* Each tensor's codes depend on its own type alone, so the vectors of like types cover every mix.
 */
static void assert_stored_step(const target *on, bitroof_linear *layer, int index)
{
    static const char *const cases[] = {"A.window.dyn_dyn_dyn", "A.window.del_del_del",
                                        "A.window.sta_sta_sta"};
    const char *file = "linear_steps";
    const bitroof_scaling_type *types = layer->options.scaling_type;
    step s = new_step(BITROOF_FP32, 12, 32, 16, DENSE);
    s.m[BIAS] = stored(file, 0, "bias");
    for (int tensor = X; tensor <= DY; tensor++)
        s.m[tensor] = slice(stored(file, 0, "%s", tensor_names[tensor]), index);
    run_step(layer, &s);
    for (int tensor = X; tensor <= DY; tensor++) {
        const char *name = cases[types[tensor]];
        const bitroof_matrix codes =
            slice(stored(file, br_training_operand(layer->recipe, tensor, BR_STRAIGHT)->format,
                         "%s.q%s", name, tensor_names[tensor]),
                  index);
        const float *factors = slice(stored(file, 0, "%s.s", name), index).data;
        for (br_way way = BR_STRAIGHT; way < BR_WAYS; way++)
            assert_stored_operand(on, &s, (struct side){tensor, way}, &codes, factors + tensor);
    }
    for (int result = Y; result <= DW; result++) {
        const bitroof_scaling_type type = types[sides[result - Y][0].tensor];
        const bitroof_matrix expected =
            slice(stored(file, 0, "%s.%s", cases[type], tensor_names[result]), index);
        assert_product(on, &s, result,
                       type == types[sides[result - Y][1].tensor] ? &expected : NULL);
    }
    free_matrices();
}

static void every_mix_of_scaling_types_matches_torchao(void **state)
{
    (void)state;
    bitroof_linear_options options = linear_options(BITROOF_LINEAR_TENSORWISE, 0);
    memcpy(options.static_scale, stored("linear_steps", 0, "static_s").data,
           sizeof options.static_scale);
    for (const target *on = targets; on->context; on++) {
        for (int mix = 0; mix < 27; mix += on == REFERENCE ? 1 : 13) {
            for (int tensor = X, rest = mix; tensor <= DY; tensor++, rest /= 3)
                options.scaling_type[tensor] = rest % 3;
            bitroof_linear *layer = new_layer(on, &options);
            for (int index = 0; index < STORED_STEPS; index++)
                assert_stored_step(on, layer, index);
            bitroof_linear_destroy(layer);
        }
    }
}

static void history_entries_expire_as_in_torchao(void **state)
{
    (void)state;
    const bitroof_linear_options options =
        linear_options(BITROOF_LINEAR_TENSORWISE, BITROOF_SCALING_DELAYED);
    for (const target *on = targets; on->context; on++) {
        const bitroof_matrix amaxes = stored("linear_steps", 0, "long.amax");
        const float *amax = amaxes.data,
                    *factor = stored("linear_steps", 0, "A.window.long.s").data;
        bitroof_linear *layer = new_layer(on, &options);
        for (int64_t index = 0; index < amaxes.rows; index++) {
            step s = new_step(BITROOF_FP32, 1, 1, 1, DENSE);
            for (int tensor = X; tensor <= DY; tensor++) {
                *(float *)s.m[tensor].data = -*amax++;
                assert_true(state_of(layer, tensor, NULL).scale == (index ? factor[tensor] : 0));
            }
            run_step(layer, &s);
            for (int tensor = X; tensor <= DY; tensor++)
                assert_true(*(float *)s.operands[tensor][BR_TURNED].scales == 1 / *factor++);
        }
        bitroof_linear_destroy(layer);
        free_matrices();
    }
}

/* Quantizing a dense copy takes none of the paths that write two ways. */
static void assert_plainly_quantized(const target *on, const bitroof_linear *layer, const step *s,
                                     struct side side)
{
    const bitroof_matrix *actual = &s->operands[side.tensor][side.way], *wide = &s->m[side.tensor];
    if (!actual->scales)
        return;
    const bitroof_matrix view = side.way == BR_TURNED ? bitroof_transposed(*wide) : *wide;
    const br_view values = decoded(&view);
    const bitroof_matrix dense = bitroof_dense(values.data, BITROOF_FP32, view.rows, view.cols);
    const bitroof_matrix expected =
        with_scales(new_matrix(actual->format, view.rows, view.cols, DENSE), actual->scale_format,
                    actual->block_rows, actual->block_cols);
    const bitroof_quantize_options options = {
        .size = sizeof options,
        .power_of_two_scales = layer->recipe->method == BR_SCALE_POWER_OF_TWO,
        .mx_scale = actual->scale_format == BITROOF_E8M0 ? layer->options.mx_scale : 0};
    quantize_on(REFERENCE, &dense, &expected, &options);
    assert_same_matrix(on, actual, &expected);
}

static void assert_step_is_right(const target *on, int recipe, int64_t m, int64_t k, int64_t n)
{
    bitroof_linear_options options = linear_options(recipe, BITROOF_SCALING_DYNAMIC);
    options.mx_scale = random_below(2);
    bitroof_linear *layer = new_layer(on, &options);
    step s = new_step(BITROOF_FP32 + random_below(3), m, k, n,
                      random_below(2) ? DENSE : random_below(LAYOUT_COUNT));
    br_cache *last = &on->context->device.caches[on->context->device.cache_count - 1];
    const br_cache real = *last;
    last->bytes = random_below(2) ? real.bytes : 1; /* so that the codes bypass it */
    on->context->device.multiplies_transposes ^= (m + k) % 2;
    run_step(layer, &s);
    on->context->device.multiplies_transposes ^= (m + k) % 2;
    *last = real;
    for (int tensor = X; tensor <= DY; tensor++) {
        for (br_way way = BR_STRAIGHT; way < BR_WAYS; way++)
            assert_plainly_quantized(on, layer, &s, (struct side){tensor, way});
        if (recipe != BITROOF_LINEAR_UNQUANTIZED)
            assert_true(state_of(layer, tensor, NULL).amax == amax_on(REFERENCE, &s.m[tensor]));
    }
    for (int result = Y; result <= DBIAS; result++)
        assert_product(on, &s, result, NULL);
    assert_false(s.non_finite);
    bitroof_linear_destroy(layer);
    free_matrices();
}

static void every_recipe_takes_any_shape_and_layout(void **state)
{
    (void)state;
    for (const target *on = targets; on->context; on++) {
        for (int recipe = 0; recipe < BR_LINEAR_RECIPE_COUNT; recipe++) {
            const int64_t unit = br_recipe_block(br_linear_recipes[recipe]);
            for (int64_t k = 0; k < 70 && unit == 1; k += 1 + random_below(6))
                assert_step_is_right(on, recipe, random_below(9), k, random_below(20));
            if (unit > 1)
                assert_step_is_right(on, recipe, 0, unit, unit);
            if (unit == 32)
                assert_step_is_right(on, recipe, 160, 288, 32);
        }
    }
}

static void casts_agree_across_tiles_and_threads(void **state)
{
    (void)state;
    for (const target *on = targets; on->context; on++) {
        if (strstr(on->name, " with "))
            continue; /* these differ only in GEMM */
        assert_step_is_right(on, BITROOF_LINEAR_TENSORWISE, 259, 581, 2);
        assert_step_is_right(on, BITROOF_LINEAR_ROWWISE, 35, 4200, 1);
        assert_step_is_right(on, BITROOF_LINEAR_ROWWISE_WITH_GW_HP, 1, 130, 1100);
        assert_step_is_right(on, BITROOF_LINEAR_BLOCKWISE, 128, 384, 128);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(recipes_match_torchao),
                                       cmocka_unit_test(every_mix_of_scaling_types_matches_torchao),
                                       cmocka_unit_test(history_entries_expire_as_in_torchao),
                                       cmocka_unit_test(every_recipe_takes_any_shape_and_layout),
                                       cmocka_unit_test(casts_agree_across_tiles_and_threads)};
    return cmocka_run_group_tests(tests, open_targets, close_targets);
}
