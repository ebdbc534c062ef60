#include "predict/assessment.h"

#include "predict/fitted.h"

#include <math.h>

/* The constants come from linear layers. No measurement says how well they suit a convolution. */
#define CONVOLUTION_DOUBT 1.25

void br_start_assessor(br_assessor *assessor, const br_question *question, const br_device *device,
                       bool is_cpu, const br_recipe *recipe)
{
    memset(assessor, 0, sizeof *assessor);
    assessor->question = question;
    assessor->device = device;
    assessor->is_cpu = is_cpu;
    assessor->recipe = recipe;
    assessor->device_suits = br_device_supports(device, is_cpu, recipe, &assessor->lack);
    br_choose_expected_model(device, assessor->device_suits ? recipe : &br_recipes[BR_RECIPE_BF16],
                             question->mode, &assessor->model);
}

br_layer_case br_case_of(const br_question *question, const br_recipe *recipe,
                         const br_layer *layer)
{
    return (br_layer_case){.shape = br_implicit_gemm(&question->convolution, layer->shape),
                           .mode = question->mode,
                           .recipe = recipe,
                           .before = question->follows_model ? layer->producer : question->before,
                           .after = question->after,
                           .unfused = question->unfused,
                           .shares_input = question->follows_model && layer->shares_input};
}

br_layer_case br_assessed_case(const br_assessor *assessor, const br_layer *layer)
{
    br_layer_case gemm = br_case_of(assessor->question, assessor->recipe, layer);
    gemm.group = assessor->is_cpu ? 0 : layer->experts;
    return gemm;
}

bool br_can_run(const br_assessor *assessor, const br_layer *layer, br_reason *reason)
{
    if (assessor->device_suits)
        return br_shape_suits(layer, assessor->recipe, assessor->question->mode, assessor->is_cpu,
                              reason);
    *reason = assessor->lack;
    return false;
}

/* torchao casts the unfolded input, but what is really cast is the stored one. It has one scale,
 * so it can be taken as rows of any length. */
static br_expectation expect_convolution(const br_assessor *assessor, const br_layer *layer,
                                         br_layer_case gemm)
{
    br_layer_case input = gemm;
    const int64_t elements =
        br_convolution_elements(&assessor->question->convolution, layer->shape);
    input.shape.m = br_ceil_div(elements, gemm.shape.k);
    gemm.shares_input = true;
    br_expectation expected = br_expect(&assessor->model, &gemm);
    const double cast_s = br_expect(&assessor->model, &input).low.cast_s;
    const double change = expected.low.total_s / (expected.low.total_s + cast_s);
    expected.low.cast_s = expected.cast_fused_s = expected.cast_unfused_s = cast_s;
    expected.low.total_s += cast_s;
    expected.speedup *= change;
    expected.lo *= change / CONVOLUTION_DOUBT;
    expected.hi *= change * CONVOLUTION_DOUBT;
    return expected;
}

static br_break_even break_even_of(br_assessor *assessor, const br_layer_case *layer)
{
    const br_shape shape = layer->shape;
    const uint64_t mixer = UINT64_C(0x9E3779B97F4A7C15);
    const uint64_t hash = (((uint64_t)shape.k * mixer >> 20) + (uint64_t)shape.n) * mixer >> 40;
    struct br_kept_break_even *kept = &assessor->kept[hash % BR_KEPT_BREAK_EVENS];
    if (kept->k != shape.k || kept->n != shape.n || kept->group != layer->group ||
        kept->before != layer->before || kept->shares_input != layer->shares_input) {
        const int64_t step = br_alignment(layer->recipe, layer->mode, assessor->is_cpu).m;
        *kept = (struct br_kept_break_even){shape.k,
                                            shape.n,
                                            layer->group,
                                            layer->before,
                                            layer->shares_input,
                                            br_find_break_even(&assessor->model, *layer, step)};
    }
    return kept->found;
}

void br_assess(br_assessor *assessor, const br_layer *layer, br_assessment *assessment)
{
    static const br_expectation unknown = {
        {.total_s = NAN}, {.total_s = NAN, .gemm_s = NAN}, NAN, NAN, NAN, NAN, NAN};
    const br_question *question = assessor->question;
    const br_layer_case gemm = br_assessed_case(assessor, layer);
    *assessment = (br_assessment){.layer = gemm,
                                  .torchao = br_predict(assessor->device, &gemm, question->torchao),
                                  .expected = unknown,
                                  .verdict = BR_UNSUPPORTED};
    if (!br_can_run(assessor, layer, &assessment->rule))
        return;
    if (question->convolution.axes) {
        assessment->expected = expect_convolution(assessor, layer, gemm);
    } else {
        assessment->expected = br_expect(&assessor->model, &gemm);
        assessment->break_even = break_even_of(assessor, &gemm);
    }
    assessment->verdict = br_verdict_of_band(assessment->expected.lo, assessment->expected.hi);
    assessment->reason = br_explain(&assessor->model, &assessment->expected);
}
