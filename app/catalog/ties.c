#include "catalog/ties.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

typedef int layer_order(const br_layer *a, const br_layer *b);

static int order_of(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_tokens(const br_layer *a, const br_layer *b)
{
    return order_of(a->tokens, b->tokens);
}

static int by_decision(const br_layer *a, const br_layer *b)
{
    return order_of(a->decision, b->decision);
}

static int by_module(const br_layer *a, const br_layer *b)
{
    const int name = strcmp(a->name, b->name), k = order_of(a->shape.k, b->shape.k);
    return name ? name : k ? k : order_of(a->shape.n, b->shape.n);
}

typedef struct sorter {
    const br_layers *layers;
    layer_order *order;
    int64_t *sorted, *firsts;
} sorter;

static int compare_indices(const void *left, const void *right, void *user)
{
    const sorter *s = user;
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    const int order = s->order(&s->layers->items[a], &s->layers->items[b]);
    return order ? order : order_of(a, b);
}

/* Gives, for each layer, the first one that `order` finds equal to it. */
static const int64_t *find_firsts(sorter *s, layer_order *order)
{
    const br_layer *items = s->layers->items;
    s->order = order;
    for (int64_t i = 0; i < s->layers->count; i++)
        s->sorted[i] = i;
    qsort_r(s->sorted, (size_t)s->layers->count, sizeof *s->sorted, compare_indices, s);
    for (int64_t i = 0, first = 0; i < s->layers->count; i++) {
        if (i == 0 || order(&items[first], &items[s->sorted[i]]) != 0)
            first = s->sorted[i];
        s->firsts[s->sorted[i]] = first;
    }
    return s->firsts;
}

static int64_t decision_of(br_tie *ties, int64_t layer)
{
    while (ties[layer].decision != layer)
        layer = ties[layer].decision = ties[ties[layer].decision].decision;
    return layer;
}

static void decide_together(br_tie *ties, int64_t a, int64_t b)
{
    a = decision_of(ties, a);
    b = decision_of(ties, b);
    ties[br_max(a, b)].decision = br_min(a, b);
}

static void tie(sorter *s, bool shares_casts, br_tie *ties)
{
    const br_layers *layers = s->layers;
    const int64_t *firsts = find_firsts(s, by_module);
    for (int64_t i = 0; i < layers->count; i++)
        ties[i].module = ties[i].decision = firsts[i];
    firsts = find_firsts(s, by_decision);
    for (int64_t i = 0; i < layers->count; i++) {
        if (layers->items[i].decision)
            decide_together(ties, i, firsts[i]);
        if (shares_casts)
            decide_together(ties, i, i - layers->items[i].shares_input);
    }
    firsts = find_firsts(s, by_tokens);
    for (int64_t i = 0; i < layers->count; i++) {
        ties[i].pass = firsts[i];
        ties[i].decision = decision_of(ties, i);
    }
}

br_tie *br_tie_layers(const br_layers *layers, bool shares_casts)
{
    const size_t count = (size_t)layers->count;
    int64_t *scratch = calloc(2 * count, sizeof *scratch);
    br_tie *ties = scratch ? calloc(count, sizeof *ties) : NULL;
    if (ties)
        tie(&(sorter){layers, NULL, scratch, scratch + count}, shares_casts, ties);
    free(scratch);
    return ties;
}

/* Output heads and routers. */
static const char wide_names[] = "@(?(*.)@(lm_head|embed_out|output_layer|router|router.layer|"
                                 "shared_expert_gate|mlp.gate|*moe.gate)|output)";

/* An engine runs as one matrix the modules of one parent whose own names match one of these. */
static const char *const fused_names[] = {
    "@(expert|experts).*",  "[qkv]_proj", "w[qkv]", "@(q_a_proj|kv_a_proj_with_mqa)",
    "@(gate_proj|up_proj)", "w[13]"};

/* The pattern that the name's end matches, or -1, and the length of the parent's path. */
static int fused_set_of(const char *name, size_t *parent_bytes)
{
    for (const char *own = name; *own; own += strcspn(own, "."), own += *own == '.') {
        *parent_bytes = (size_t)(own - name);
        for (int set = 0; set < BR_COUNT(fused_names); set++)
            if (fnmatch(fused_names[set], own, FNM_EXTMATCH) == 0)
                return set;
    }
    return -1;
}

void br_infer_role(const br_layers *earlier, br_layer *layer)
{
    enum { FARTHEST_SIBLING = 64 };
    size_t parent, other_parent;
    const int set = fused_set_of(layer->name, &parent);
    layer->stays_wide = fnmatch(wide_names, layer->name, FNM_EXTMATCH) == 0;
    if (set < 0)
        return;
    layer->decision = (int)earlier->count + 1;
    for (int64_t i = earlier->count - 1; i >= br_max(earlier->count - FARTHEST_SIBLING, 0); i--) {
        const br_layer *other = &earlier->items[i];
        if (other->decision && strncmp(other->name, layer->name, parent) == 0 &&
            fused_set_of(other->name, &other_parent) == set && other_parent == parent) {
            layer->decision = other->decision;
            return;
        }
    }
}
