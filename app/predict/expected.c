#include "predict/expected_kernels.h"

#include <math.h>

enum { WIDE_BYTES = 2 };

/* The bytes that a neighbour moves for each element of its result. */
static const struct neighbour_traffic {
    double read, backward; /* the forward pass also writes WIDE_BYTES */
} neighbours[BR_NEIGHBOUR_COUNT] = {
    [BR_RELU] = {2, 6},
    [BR_GELU] = {2, 6},
    [BR_SIGMOID] = {2, 6},
    [BR_SILU_MUL] = {4, 10},
    /* A second kernel sums the gradient of a norm's weights. */
    [BR_LAYERNORM] = {2, 10},
    [BR_RMSNORM] = {2, 10},
    [BR_RESIDUAL] = {4, 0},
};

static double group_of(const br_layer_case *layer)
{
    return (double)br_max(layer->group, 1);
}

static br_passed x_of(const br_layer_case *layer)
{
    return (br_passed){(double)layer->shape.m, (double)layer->shape.k, group_of(layer)};
}

static br_passed w_of(const br_layer_case *layer)
{
    return (br_passed){(double)layer->shape.n, (double)layer->shape.k, group_of(layer)};
}

static br_passed y_of(const br_layer_case *layer)
{
    return (br_passed){(double)layer->shape.m, (double)layer->shape.n, group_of(layer)};
}

static bool needs_amax_pass(const br_recipe *recipe)
{
    return br_scheme_needs_tensor_amax(recipe->x) && !recipe->static_tensor_scale;
}

/* The first kernel of a cast, without its read where it joins the producer; then the others. */
static double cast_s(const br_side_model *low, br_passed matrix, bool joins)
{
    const double first_read = joins ? 0 : WIDE_BYTES;
    if (!needs_amax_pass(low->recipe))
        return br_expect_pass_s(low, matrix, first_read + low->x_bytes, joins);
    return br_expect_pass_s(low, matrix, first_read, joins) +
           br_expect_pass_s(low, matrix, WIDE_BYTES + low->x_bytes, false);
}

/* The backward pass needs each operand along its other axis too. A whole column's scale takes a
 * pass of its own, and one scale for the tensor leaves only a second copy to write. */
static double turned_cast_s(const br_side_model *low, br_passed matrix)
{
    const br_scheme *scheme = low->recipe->x;
    if (scheme->block_rows == BITROOF_WHOLE_AXIS)
        return br_expect_pass_s(low, matrix, low->x_bytes, true);
    const double amax_s = scheme->block_cols == BITROOF_WHOLE_AXIS
                              ? br_expect_pass_s(low, matrix, WIDE_BYTES, false)
                              : 0;
    return amax_s + br_expect_pass_s(low, matrix, WIDE_BYTES + low->x_bytes, false);
}

/* The casts that are the same with or without fusion. */
static double unfusable_casts_s(const br_side_model *low, const br_layer_case *layer)
{
    if (layer->mode == BR_INFERENCE)
        return 0;
    const double w_s = low->values[BR_TRAINING_W_COST] *
                       (cast_s(low, w_of(layer), false) + turned_cast_s(low, w_of(layer)));
    if (br_has_wide_weight_gradient(low->recipe))
        return w_s;
    return w_s + turned_cast_s(low, y_of(layer)) +
           (layer->shares_input
                ? 0
                : low->values[BR_TRAINING_X_COST] * turned_cast_s(low, x_of(layer)));
}

static bool joins_before(const br_layer_case *layer)
{
    return layer->before != BR_NO_NEIGHBOUR && !layer->shares_input;
}

/* dy comes from the backward pass of `after`, where that has one. */
static bool joins_after(const br_layer_case *layer)
{
    return layer->mode == BR_TRAINING && neighbours[layer->after].backward > 0;
}

static double fusable_casts_s(const br_side_model *low, const br_layer_case *layer, bool fused)
{
    const double x_s =
        layer->shares_input ? 0 : cast_s(low, x_of(layer), fused && joins_before(layer));
    if (layer->mode == BR_INFERENCE)
        return x_s;
    return low->values[BR_TRAINING_X_COST] * x_s +
           cast_s(low, y_of(layer), fused && joins_after(layer));
}

/* Eager PyTorch takes abs, max, widening to fp32, scaling, clamping and narrowing as a kernel each,
 * and then copies the codes into the other layout. These are the bytes that each moves. */
static const double eager_passes[] = {4, 2, 6, 8, 8, 5, 2};

static double eager_cast_s(const br_side_model *bf16, br_passed matrix)
{
    double sum_s = 0;
    for (int i = 0; i < BR_COUNT(eager_passes); i++)
        sum_s += br_expect_pass_s(bf16, matrix, eager_passes[i], false);
    return sum_s;
}

/* Only a scale for the whole tensor lets both layouts share one cast. */
static double eager_casts_s(const br_expected_model *model, const br_layer_case *layer)
{
    const br_recipe *recipe = model->low.recipe;
    const double ways = recipe->x->block_rows == BITROOF_WHOLE_AXIS ? 1 : 2;
    const double x_s = layer->shares_input ? 0 : eager_cast_s(&model->bf16, x_of(layer));
    return ways * eager_cast_s(&model->bf16, w_of(layer)) +
           (br_has_wide_weight_gradient(recipe) ? 1 : ways) *
               (x_s + eager_cast_s(&model->bf16, y_of(layer)));
}

static double all_casts_s(const br_expected_model *model, const br_layer_case *layer, bool fused)
{
    const br_side_model *low = &model->low;
    if (!low->recipe->x->scale_format)
        return 0;
    const double own_s = unfusable_casts_s(low, layer) + fusable_casts_s(low, layer, fused);
    return model->casts_eagerly && !fused ? fmax(own_s, eager_casts_s(model, layer)) : own_s;
}

static double neighbour_s(const br_side_model *bf16, const br_layer_case *layer,
                          br_neighbour neighbour, br_passed matrix, double written)
{
    if (neighbour == BR_NO_NEIGHBOUR)
        return 0;
    const struct neighbour_traffic *traffic = &neighbours[neighbour];
    const double forward_s = br_expect_pass_s(bf16, matrix, traffic->read + written, false);
    if (layer->mode == BR_INFERENCE || traffic->backward == 0)
        return forward_s;
    return forward_s + br_expect_pass_s(bf16, matrix, traffic->backward, false);
}

static br_limit largest(const double *limited_s, br_limit count)
{
    br_limit limit = 0;
    for (br_limit other = 1; other < count; other++)
        limit = limited_s[other] > limited_s[limit] ? other : limit;
    return limit;
}

static br_expected_side expect_side(const br_side_model *side, const br_side_model *bf16,
                                    const br_layer_case *layer, double casts_s)
{
    const br_shape shape = layer->shape;
    const br_recipe *recipe = side->recipe;
    const double group = group_of(layer);
    double limited_s[BR_LIMIT_COUNT] = {0};
    br_expected_side times = {.gemm_s = br_expect_gemm_s(side, shape, group, limited_s),
                              .cast_s = casts_s};
    if (layer->mode == BR_TRAINING)
        times.gemm_s +=
            br_expect_gemm_s(side, (br_shape){shape.m, shape.n, shape.k}, group, limited_s) +
            br_expect_gemm_s(br_has_wide_weight_gradient(recipe) ? bf16 : side,
                             (br_shape){shape.k, shape.m, shape.n}, group, limited_s);
    if (joins_before(layer)) {
        const bool only_codes = recipe->x->scale_format && !layer->unfused &&
                                layer->mode == BR_INFERENCE && !needs_amax_pass(recipe);
        times.before_s =
            neighbour_s(bf16, layer, layer->before, x_of(layer), only_codes ? 0 : WIDE_BYTES);
    }
    times.after_s = neighbour_s(bf16, layer, layer->after, y_of(layer), WIDE_BYTES);
    limited_s[BR_LIMIT_CAST] = casts_s;
    limited_s[BR_LIMIT_NEIGHBOURS] = times.before_s + times.after_s;
    times.total_s = times.gemm_s + times.cast_s + times.before_s + times.after_s;
    times.gemm_limit = largest(limited_s, BR_LIMIT_CAST);
    times.limit = largest(limited_s, BR_LIMIT_COUNT);
    return times;
}

double br_expect_bf16_s(const br_expected_model *model, const br_layer_case *layer)
{
    return expect_side(&model->bf16, &model->bf16, layer, 0).total_s;
}

double br_expect_low_s(const br_expected_model *model, const br_layer_case *layer)
{
    const double casts_s = all_casts_s(model, layer, !layer->unfused);
    return expect_side(&model->low, &model->bf16, layer, casts_s).total_s;
}

/* That of a layer with no casts at all. */
#define LEAST_SOURCE_WEIGHT 0.2

double br_source_weight(const br_expected_model *model, const br_layer_case *layer)
{
    return LEAST_SOURCE_WEIGHT +
           all_casts_s(model, layer, !layer->unfused) / br_expect_low_s(model, layer);
}

/* M itself where timings cover it, or where nothing is known of the timings. */
static int64_t nearest_timed_m(const br_expected_model *model, int64_t m)
{
    const double *least = model->least_timed_m;
    const int own = br_kernel_for(m);
    int below = own - 1, above = own;
    while (below >= 0 && least[below] == 0)
        below--;
    while (above < BR_KERNEL_COUNT && least[above] == 0)
        above++;
    if (above == own && below >= 0)
        return m;
    if (above < BR_KERNEL_COUNT)
        return br_max(m, (int64_t)least[above]);
    return below >= 0 ? (int64_t)least[below] : m;
}

/* No grouped GEMM went into any fit. */
#define GROUP_DOUBT 1.25

/* Widening narrow weights can slow the low side. Wide ones can slow bf16 in the same way, but that
 * cannot make the gain much more than the ratio of the bytes or of the peaks. */
static br_band band_around(const br_expected_model *model, const br_layer_case *layer,
                           double bf16_s, double low_s)
{
    const double doubt = layer->group > 1 ? GROUP_DOUBT : 1, speedup = bf16_s / low_s;
    const double widening_s = model->widening_s * (double)layer->shape.k * (double)layer->shape.n *
                              (layer->mode == BR_TRAINING ? 2 : 1);
    const double best = fmax(speedup, fmax(model->bf16.w_bytes / model->low.w_bytes,
                                           model->low.ops_per_s / model->bf16.ops_per_s));
    br_band band = {model->band.lo / doubt, model->band.hi * doubt};
    if (model->disagreement.lo < model->disagreement.hi) {
        const double weight = br_source_weight(model, layer);
        band.lo *= pow(model->disagreement.lo, weight);
        band.hi *= pow(model->disagreement.hi, weight);
    }
    return (br_band){bf16_s / (low_s / band.lo + widening_s),
                     fmin((bf16_s * band.hi + widening_s) / low_s, best * band.hi)};
}

/* At an M that no timing covers, the kernels may be no better or worse than where they were timed,
 * so the band also holds the band there. But nothing spares training with few rows its casts of w.
 */
br_band br_expect_band(const br_expected_model *model, const br_layer_case *layer, double bf16_s,
                       double low_s)
{
    const br_band band = band_around(model, layer, bf16_s, low_s);
    br_layer_case timed = *layer;
    timed.shape.m = nearest_timed_m(model, layer->shape.m);
    if (timed.shape.m == layer->shape.m)
        return band;
    const br_band there =
        band_around(model, &timed, br_expect_bf16_s(model, &timed), br_expect_low_s(model, &timed));
    return (br_band){fmin(band.lo, there.lo),
                     layer->mode == BR_TRAINING ? band.hi : fmax(band.hi, there.hi)};
}

br_expectation br_expect(const br_expected_model *model, const br_layer_case *layer)
{
    const double unfused_s = all_casts_s(model, layer, false);
    const double fused_s = all_casts_s(model, layer, true);
    const br_expected_side bf16 = expect_side(&model->bf16, &model->bf16, layer, 0);
    const br_expected_side low =
        expect_side(&model->low, &model->bf16, layer, layer->unfused ? unfused_s : fused_s);
    const br_band band = br_expect_band(model, layer, bf16.total_s, low.total_s);
    return (br_expectation){bf16,    low,    fused_s, unfused_s, bf16.total_s / low.total_s,
                            band.lo, band.hi};
}
