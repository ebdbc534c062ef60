#include "predict/advice.h"

#include <math.h>
#include <stdlib.h>

/* Weights that only just fit cannot be served, so converting for room aims to free this share. */
#define HEADROOM 0.1

static double weight_bytes(const br_recipe *recipe, const br_layer *layer)
{
    const br_shape shape = layer->shape;
    double bytes = (double)shape.n * (double)shape.k * br_format_of(recipe->w->format)->bits / 8;
    if (recipe->w->scale_format)
        bytes += (double)br_lay_out_scheme(recipe->w, shape.n, shape.k).scale_bytes;
    return (double)layer->count * bytes;
}

static br_advised_layer cost_layer(const br_assessor *assessor, const br_layer *layer)
{
    const br_layer_case gemm = br_assessed_case(assessor, layer);
    const double bf16_s =
        (double)layer->active * br_expect_side_s(&assessor->model, &assessor->model.bf16, &gemm);
    const br_outlay bf16 = {bf16_s, bf16_s, bf16_s,
                            weight_bytes(&br_recipes[BR_RECIPE_BF16], layer)};
    br_reason ignored;
    if (!br_can_run(assessor, layer, &ignored))
        return (br_advised_layer){.bf16 = bf16, .low = bf16};
    const br_expectation expected = br_expect(&assessor->model, &gemm);
    /* Training keeps its weights wide, and casts them at each step. */
    const double bytes =
        gemm.mode == BR_TRAINING ? bf16.weight_bytes : weight_bytes(gemm.recipe, layer);
    const br_outlay low = {bf16_s / expected.speedup, bf16_s / expected.hi, bf16_s / expected.lo,
                           bytes};
    return (br_advised_layer){.bf16 = bf16, .low = low, .runs = true};
}

/* Kept at the index of a decision's first layer. */
typedef struct decision {
    double extra_time;    /* of converting, as a share of each pass in bf16, over all passes */
    double saved_bytes;   /* in the first pass */
    int64_t blocked_pass; /* the latest in which a layer must stay in bf16, plus 1; or 0 */
    bool converts;
} decision;

typedef struct chooser {
    const br_layers *layers;
    const br_tie *ties;
    br_advised_layer *advised;
    decision *decisions;
    double *pass_s; /* in bf16, at the index of a pass's first layer */
    int64_t *order;
} chooser;

/* A layer that cannot be converted keeps those that it is tied to in bf16. */
static void convert_all(chooser *c, int64_t first, int64_t end)
{
    for (int64_t i = first; i < end; i++)
        if (!c->advised[i].runs || c->layers->items[i].stays_wide)
            c->decisions[c->ties[i].decision].blocked_pass = first + 1;
    for (int64_t i = first; i < end; i++)
        c->advised[i].converted[BR_CONVERT_ALL] =
            c->decisions[c->ties[i].decision].blocked_pass != first + 1;
}

static void weigh_decisions(chooser *c)
{
    const int64_t count = c->layers->count;
    for (int64_t first = 0, end = 0; first < count; first = end) {
        while (end < count && c->ties[end].pass == c->ties[first].pass)
            end++;
        convert_all(c, first, end);
    }
    for (int64_t i = 0; i < count; i++)
        c->pass_s[c->ties[i].pass] += c->advised[i].bf16.time_s;
    for (int64_t i = 0; i < count; i++) {
        const br_advised_layer *layer = &c->advised[i];
        decision *d = &c->decisions[c->ties[i].decision];
        d->extra_time += (layer->low.time_s - layer->bf16.time_s) / c->pass_s[c->ties[i].pass];
        d->converts = !d->blocked_pass && d->extra_time < 0;
        if (c->ties[i].pass == 0)
            d->saved_bytes += layer->bf16.weight_bytes - layer->low.weight_bytes;
    }
}

static int by_time_for_a_byte(const void *left, const void *right, void *user)
{
    const decision *decisions = user;
    const decision *a = &decisions[*(const int64_t *)left],
                   *b = &decisions[*(const int64_t *)right];
    const double difference = a->extra_time / a->saved_bytes - b->extra_time / b->saved_bytes;
    return (difference > 0) - (difference < 0);
}

/* Of the decisions that lose time, takes all, and gives back those that can be spared, the
 * dearest for a byte first. False where nothing needs converting, or nothing would be enough. */
static bool make_room(chooser *c, double room_bytes)
{
    double excess = -room_bytes, spare = 0;
    int64_t candidates = 0;
    for (int64_t i = 0; i < c->layers->count; i++) {
        const decision *d = &c->decisions[i];
        excess += c->ties[i].pass == 0 ? c->advised[i].bf16.weight_bytes : 0;
        excess -= d->converts ? d->saved_bytes : 0;
        if (!d->converts && !d->blocked_pass && d->saved_bytes > 0) {
            c->order[candidates++] = i;
            spare += d->saved_bytes;
        }
    }
    spare -= excess;
    if (!(excess > 0 && spare >= 0))
        return false;
    spare -= HEADROOM * room_bytes;
    qsort_r(c->order, (size_t)candidates, sizeof *c->order, by_time_for_a_byte, c->decisions);
    while (candidates > 0) {
        decision *d = &c->decisions[c->order[--candidates]];
        d->converts = d->saved_bytes > spare;
        spare -= d->converts ? 0 : d->saved_bytes;
    }
    return true;
}

bitroof_status br_advise(const br_assessor *assessor, const br_layers *layers, const br_tie *ties,
                         double room_bytes, br_advice *advice, br_error *error)
{
    const size_t count = (size_t)layers->count;
    *advice = (br_advice){calloc(count, sizeof *advice->layers), false};
    chooser c = {layers,
                 ties,
                 advice->layers,
                 calloc(count, sizeof *c.decisions),
                 calloc(count, sizeof *c.pass_s),
                 calloc(count, sizeof *c.order)};
    const bool has_memory = c.advised && c.decisions && c.pass_s && c.order;
    if (has_memory) {
        for (size_t i = 0; i < count; i++)
            c.advised[i] = cost_layer(assessor, &layers->items[i]);
        weigh_decisions(&c);
        advice->converts_to_fit = make_room(&c, room_bytes);
        for (size_t i = 0; i < count; i++)
            c.advised[i].converted[BR_CONVERT_AS_ADVISED] = c.decisions[ties[i].decision].converts;
    }
    free(c.decisions);
    free(c.pass_s);
    free(c.order);
    return has_memory ? BITROOF_OK : br_no_memory(error);
}

br_total br_total_of(const br_advised_layer *layers, int64_t count, br_policy policy)
{
    br_total total = {0};
    for (const br_advised_layer *layer = layers; layer < layers + count; layer++) {
        const br_outlay *cost = layer->converted[policy] ? &layer->low : &layer->bf16;
        total.cost.time_s += cost->time_s;
        total.cost.shortest_s += cost->shortest_s;
        total.cost.longest_s += cost->longest_s;
        total.cost.weight_bytes += cost->weight_bytes;
        total.converted += layer->converted[policy];
    }
    return total;
}

double br_capacity_for_weights(const br_assessor *assessor)
{
    const double capacity = assessor->device->capacity_bytes;
    return capacity > 0 && assessor->question->mode == BR_INFERENCE ? capacity : NAN;
}

static bool works(const br_assessor *assessor, const br_model *model, br_deployment deployment,
                  int64_t tokens)
{
    br_layers layers = {0};
    br_error ignored;
    bool runs = br_check_ranks(model, deployment.ranks, &ignored) == BITROOF_OK &&
                br_add_model_layers(model, deployment, tokens, &layers, &ignored) == BITROOF_OK;
    double bytes = br_embedding_bytes(model, deployment.ranks);
    for (int64_t i = 0; runs && i < layers.count; i++) {
        const br_advised_layer layer = cost_layer(assessor, &layers.items[i]);
        runs = layer.runs || layers.items[i].stays_wide;
        bytes += (layers.items[i].stays_wide ? layer.bf16 : layer.low).weight_bytes;
    }
    br_free_layers(&layers);
    return runs && !(bytes > br_capacity_for_weights(assessor));
}

int64_t br_find_working_ranks(const br_assessor *assessor, const br_model *model,
                              br_deployment deployment, int64_t tokens)
{
    enum { MOST_RANKS = 256 };
    const int64_t asked = br_min(deployment.ranks, MOST_RANKS);
    for (int64_t step = 1; step < MOST_RANKS; step++) {
        deployment.ranks = step < asked ? asked - step : step + 1;
        if (works(assessor, model, deployment, tokens))
            return deployment.ranks;
    }
    return 0;
}
