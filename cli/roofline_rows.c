/* The roofline's rows. As in torchao's CSV, r_ is its prediction, b_ is measured, rb_ is their
 * ratio, "ovhd" is the cast, and "e2e" includes it. */
#include "cli/roofline.h"

#include <math.h>

void br_put_comparison(br_table *table, const br_comparison *comparison)
{
    const br_device *subject = comparison->subject;
    br_put_text(table, "device", subject->id);
    br_put_text(table, "isa", subject->isa);
    br_put_count(table, "threads", subject->threads);
    if (comparison->sweep)
        br_put_constant(
            table, "cache",
            br_cache_mode_names[comparison->sweep->bench->settings[comparison->setting].cache]);
    br_put_constant(table, "mode", br_mode_names[comparison->request->question.mode]);
    br_put_constant(table, "recipe", comparison->assessor->recipe->name);
    br_put_integer(table, "tp", comparison->request->model.deployment.ranks);
}

void br_put_row_times(br_table *table, const br_comparison *comparison, const br_row_times *t)
{
    br_put_real(table, "r_bf16_gemm_s", t->r_bf16);
    br_put_real(table, "r_fp8_gemm_s", t->r_gemm);
    br_put_real(table, "r_bf16_ovhd_s", t->r_producer);
    br_put_real(table, "r_fp8_ovhd_s", t->r_cast);
    br_put_real(table, "r_fp8_gemm_and_ovhd_s", t->r_gemm + t->r_cast);
    br_put_real(table, "r_fp8_gemm_and_ovhd_spdp",
                (t->r_bf16 + t->r_producer) / (t->r_gemm + t->r_cast));
    if (!comparison->sweep)
        return;
    br_put_real(table, "b_bf16_gemm_s", t->b_bf16_gemm);
    br_put_real(table, "b_fp8_gemm_s", t->b_gemm);
    br_put_real(table, "b_bf16_e2e_s", t->b_bf16.median);
    br_put_real(table, "b_fp8_e2e_s", t->b_low.median);
    br_put_real(table, "b_bf16_e2e_lo_s", t->b_bf16.low);
    br_put_real(table, "b_bf16_e2e_hi_s", t->b_bf16.high);
    br_put_real(table, "b_fp8_e2e_lo_s", t->b_low.low);
    br_put_real(table, "b_fp8_e2e_hi_s", t->b_low.high);
    br_put_real(table, "b_fp8_e2e_spdp", t->b_bf16.median / t->b_low.median);
    br_put_real(table, "b_fp8_e2e_spdp_lo", t->b_bf16.low / t->b_low.high);
    br_put_real(table, "b_fp8_e2e_spdp_hi", t->b_bf16.high / t->b_low.low);
    br_put_real(table, "rb_bf16_gemm_ratio", t->r_bf16 / t->b_bf16_gemm);
    br_put_real(table, "rb_fp8_gemm_ratio", t->r_gemm / t->b_gemm);
}

/* Has room for the longest name and every setting. */
typedef struct phrase {
    char *end, text[768];
} phrase;

static void add_text(phrase *words, bool applies, const char *key, const char *value)
{
    if (applies)
        words->end = stpcpy(stpcpy(words->end, key), value);
}

static void add_size(phrase *words, bool applies, const char *key, int64_t value)
{
    if (applies)
        words->end += sprintf(words->end, "%s%lld", key, (long long)value);
}

static void add_convolution(phrase *words, const br_convolution *convolution)
{
    add_size(words, convolution->extent[0], " D=", convolution->extent[0]);
    add_size(words, true, " H=", convolution->extent[1]);
    add_size(words, true, " W=", convolution->extent[2]);
    add_size(words, true, " kernel_size=", convolution->kernel_size);
    add_size(words, true, " stride=", convolution->stride);
    add_size(words, true, " padding=", convolution->padding);
}

static void put_workload(br_table *table, const br_comparison *comparison, const br_layer *layer,
                         const br_layer_case *gemm)
{
    const br_question *question = &comparison->request->question;
    const int64_t ranks = comparison->request->model.deployment.ranks;
    const br_bench *bench = comparison->sweep ? comparison->sweep->bench : NULL;
    phrase words;
    words.end = words.text;
    add_text(&words, true, "roofline ", br_mode_names[gemm->mode]);
    add_text(&words, true, " ", gemm->recipe->name);
    add_text(&words, layer->name[0], " name=", layer->name);
    add_size(&words, layer->tokens != layer->shape.m, " tokens=", layer->tokens);
    add_size(&words, true, " M=", layer->shape.m);
    add_size(&words, true, " K=", layer->shape.k);
    add_size(&words, true, " N=", layer->shape.n);
    if (question->convolution.axes)
        add_convolution(&words, &question->convolution);
    add_size(&words, ranks > 1, " tp=", ranks);
    add_text(&words, gemm->before, " before=", br_neighbour_names[gemm->before]);
    add_text(&words, gemm->after, " after=", br_neighbour_names[gemm->after]);
    add_text(&words, gemm->shares_input, " shares_input", "");
    add_text(&words, gemm->unfused, " unfused", "");
    add_text(&words, question->torchao.fusion, " fusion_modeling", "");
    add_text(&words, question->torchao.tiles,
             " mx_tiles=", question->torchao.tiles == BR_ALL_TILES ? "all" : "weight");
    if (bench)
        add_text(&words, true, br_label_setting(bench, &bench->settings[comparison->setting]).text,
                 "");
    else
        add_size(&words, comparison->subject->threads, " threads=", comparison->subject->threads);
    br_put_text(table, "workload", words.text);
}

static void put_convolution(br_table *table, const br_convolution *convolution, br_shape sizes)
{
    br_put_constant(table, "op_name", convolution->axes == 2 ? "conv2d" : "conv3d");
    br_put_integer(table, "batch", sizes.m);
    br_put_integer(table, "in_channels", sizes.k);
    br_put_integer(table, "out_channels", sizes.n);
    for (int axis = 0; axis < BR_SPATIAL_AXES; axis++)
        br_put_count(table, br_spatial_axis_names[axis], convolution->extent[axis]);
    br_put_integer(table, "kernel_size", convolution->kernel_size);
    br_put_integer(table, "stride", convolution->stride);
    br_put_integer(table, "padding", convolution->padding);
}

static void put_layer(br_table *table, const br_comparison *comparison, const br_layer *layer,
                      const br_layer_case *gemm)
{
    const br_convolution *convolution = &comparison->request->question.convolution;
    put_workload(table, comparison, layer, gemm);
    br_put_text(table, "name", layer->name[0] ? layer->name : NULL);
    br_put_integer(table, "count", layer->count);
    br_put_integer(table, "active_count", layer->active);
    br_put_count(table, "active_experts", layer->experts);
    br_put_comparison(table, comparison);
    br_put_constant(table, "before", gemm->before ? br_neighbour_names[gemm->before] : NULL);
    br_put_constant(table, "after", gemm->after ? br_neighbour_names[gemm->after] : NULL);
    if (comparison->request->question.follows_model)
        br_put_boolean(table, "shares_input", gemm->shares_input);
    br_put_integer(table, "tokens", convolution->axes ? gemm->shape.m : layer->tokens);
    br_put_shape(table, gemm->shape);
    if (convolution->axes)
        put_convolution(table, convolution, layer->shape);
}

static void put_expectation(br_table *table, const br_assessor *assessor,
                            const br_assessment *found)
{
    const br_expectation *expected = &found->expected;
    br_put_real(table, "expected_bf16_s", expected->bf16.total_s);
    br_put_real(table, "expected_low_s", expected->low.total_s);
    br_put_real(table, "expected_speedup", expected->speedup);
    br_put_real(table, "expected_lo", expected->lo);
    br_put_real(table, "expected_hi", expected->hi);
    br_put_real(table, "expected_cast_fused_s", expected->cast_fused_s);
    br_put_real(table, "expected_cast_unfused_s", expected->cast_unfused_s);
    br_put_constant(table, "verdict", br_verdict_names[found->verdict]);
    if (found->reason)
        br_put_constant(table, "reason", found->reason);
    else
        br_put_text(table, "reason", found->rule.text);
    br_put_count(table, "break_even_M", found->break_even.from_m);
    br_put_count(table, "faster_up_to_M", found->break_even.up_to_m);
    br_put_text(table, "kernels", assessor->device_suits ? assessor->model.kernels : NULL);
    br_put_text(table, "constants", assessor->device_suits ? assessor->model.constants : NULL);
}

static double span_s(const br_layer_outcome *outcome, br_span span)
{
    return outcome->spans[span].time_s.median > 0 ? outcome->spans[span].time_s.median : NAN;
}

/* `measured` is NULL for a layer that the kernels cannot run. */
static void put_measurement(br_table *table, const br_layer_measurement *measured)
{
    br_put_real(table, "b_bf16_input_s",
                measured ? span_s(&measured->bf16, BR_SPAN_CAST_FUSED) : NAN);
    br_put_real(table, "b_input_fused_s",
                measured ? span_s(&measured->low, BR_SPAN_CAST_FUSED) : NAN);
    br_put_real(table, "b_input_unfused_s",
                measured ? span_s(&measured->low, BR_SPAN_CAST_UNFUSED) : NAN);
    br_put_boolean(table, "fast_accum", measured && measured->fast_accum);
    br_put_boolean(table, "verified",
                   measured); /* the harness times nothing that failed its check */
    br_put_real(table, "sqnr_db", measured ? measured->low.sqnr_db : NAN);
}

static br_row_times times_of(const br_prediction *torchao, const br_layer_measurement *measured)
{
    const br_estimate unknown = {NAN, NAN, NAN};
    return (br_row_times){torchao->bf16_gemm_s,
                          torchao->bf16_producer_s,
                          torchao->gemm_s,
                          torchao->cast_s,
                          measured ? measured->bf16.spans[BR_SPAN_GEMM].time_s.median : NAN,
                          measured ? measured->low.spans[BR_SPAN_GEMM].time_s.median : NAN,
                          measured ? measured->bf16.spans[BR_SPAN_WHOLE].time_s : unknown,
                          measured ? measured->low.spans[BR_SPAN_WHOLE].time_s : unknown};
}

static void note_prediction(br_notes *notes, const br_comparison *comparison,
                            const br_layer_case *layer)
{
    const br_recipe *recipe = comparison->assessor->recipe;
    const br_question *question = &comparison->request->question;
    if (!comparison->sweep && comparison->subject->is_cpu &&
        (recipe->arithmetic == BR_ARITHMETIC_FP8 || recipe->arithmetic == BR_ARITHMETIC_FP4))
        br_add_note(notes, "emulated: a CPU multiplies fp8 and fp4 in a wider type");
    if (layer->group > 1)
        br_add_note(notes, comparison->sweep
                               ? "expected in a grouped GEMM, but measured one expert at a time"
                               : "one expert's share of a grouped GEMM, with a wider band");
    if (question->torchao.tiles && recipe == &br_recipes[BR_RECIPE_MXFP8])
        br_add_note(notes, "only torchao's model assumes 32x32 tiles");
    if (question->convolution.axes)
        br_add_note(notes,
                    "expected as a linear layer of the implicit GEMM's shape, with a wider band");
}

void br_note_caveats(br_notes *notes, const br_comparison *comparison)
{
    if (comparison->request->model.caveats.text[0])
        br_add_note(notes, "%s", comparison->request->model.caveats.text);
    if (comparison->subject->context && comparison->subject->preset)
        br_add_note(notes, "predicted as the preset %s", comparison->subject->preset->id);
}

static bool add_layer_row(br_table *table, const br_comparison *comparison, const br_layer *layer,
                          br_row_times *times)
{
    br_assessment found;
    br_assess(comparison->assessor, layer, &found);
    br_notes notes;
    notes.text[0] = '\0';
    br_layer_measurement storage, *measured = NULL;
    br_error refusal;
    if (comparison->sweep) {
        if (br_check_layer_case(&found.layer, &refusal) == BITROOF_OK)
            measured = &storage;
        else
            snprintf(notes.text, sizeof notes.text, "not measured: %.200s", refusal.message);
        if (measured ? !br_find_layer_measurement(comparison->sweep, &found.layer,
                                                  comparison->setting, measured, &notes)
                     : !br_row_is_due(&comparison->sweep->bench->ledger, BR_NO_STEP))
            return false;
    }
    note_prediction(&notes, comparison, &found.layer);
    if (comparison->advice.layers && layer->stays_wide)
        br_add_note(&notes, "a head or a router, so it stays in bf16 whatever it would gain");
    br_note_caveats(&notes, comparison);
    *times = times_of(&found.torchao, measured);
    br_add_row(table);
    put_layer(table, comparison, layer, &found.layer);
    br_put_constant(table, "bound", br_bound_names[found.torchao.bound]);
    br_put_row_times(table, comparison, times);
    if (comparison->sweep)
        put_measurement(table, measured);
    put_expectation(table, comparison->assessor, &found);
    if (comparison->advice.layers) {
        br_put_boolean(table, "stays_wide", layer->stays_wide);
        br_put_boolean(table, "selected",
                       br_advice_on(comparison, layer)->converted[BR_CONVERT_AS_ADVISED]);
    }
    br_put_text(table, "notes", notes.text);
    return true;
}

/* br_total_measurements adds up the measured times, since other shards may have some. */
static br_row_times add_times(const br_row_times *sum, const br_row_times *t, double count)
{
    return (br_row_times){.r_bf16 = sum->r_bf16 + count * t->r_bf16,
                          .r_producer = sum->r_producer + count * t->r_producer,
                          .r_gemm = sum->r_gemm + count * t->r_gemm,
                          .r_cast = sum->r_cast + count * t->r_cast};
}

bool br_add_layer_rows(br_table *table, const br_comparison *comparison, const br_layer *layers,
                       int64_t count, br_row_times *sum)
{
    bool complete = true;
    *sum = (br_row_times){0};
    for (int64_t i = 0; i < count; i++) {
        br_row_times times;
        if (!add_layer_row(table, comparison, &layers[i], &times)) {
            complete = false;
            continue;
        }
        if (layers[i].stays_wide && !isnan(times.r_gemm)) {
            times.r_gemm = times.r_bf16;
            times.r_cast = times.r_producer;
        }
        *sum = add_times(sum, &times, (double)layers[i].active);
    }
    return complete;
}
