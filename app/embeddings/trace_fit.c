#include "embeddings/trace_fit.h"

#include <math.h>
#include <stdlib.h>

static void measure_bags(const br_ids *offsets, br_bags_fit *fit)
{
    fit->bags = offsets->count - 1;
    for (int64_t bag = 0; bag < fit->bags; bag++) {
        const int64_t length = br_id_at(offsets, bag + 1) - br_id_at(offsets, bag);
        fit->indices += length;
        fit->empty_bags += length == 0;
        fit->longest_bag = br_max(fit->longest_bag, length);
    }
}

static bitroof_status estimate_feature(const br_ids *indices, int64_t E, int64_t most_rows,
                                       br_tally *all, br_rows_estimate *estimate, br_error *error)
{
    br_tally rows = {0};
    bitroof_status status = br_tally_rows(&rows, indices, error);
    if (status == BITROOF_OK)
        status = br_estimate_rows(&rows, E, most_rows, estimate, error);
    if (status == BITROOF_OK)
        status = br_pour_tally(&rows, all, error);
    br_free_tally(&rows);
    return status;
}

bitroof_status br_fit_trace(const br_trace *trace, br_fit_progress *progress, void *user,
                            br_trace_fit *fit, br_error *error)
{
    const br_tbe_request *request = &trace->request;
    *fit = (br_trace_fit){.features = calloc((size_t)request->features, sizeof *fit->features)};
    if (!fit->features)
        return br_no_memory(error);
    br_tally all = {0};
    int64_t largest_E = 0;
    bitroof_status status = BITROOF_OK;
    for (int64_t feature = 0, bag = 0; status == BITROOF_OK && feature < request->features;
         feature++) {
        br_bags_fit *own = &fit->features[feature];
        const int64_t first = br_id_at(&request->offsets, bag);
        progress(user, feature, first);
        const br_ids offsets =
            br_ids_part(&request->offsets, bag, br_feature_bags(request, feature) + 1);
        measure_bags(&offsets, own);
        const br_ids indices = br_ids_part(&request->indices, first, own->indices);
        status = estimate_feature(&indices, trace->Es.items[feature], trace->row_limit, &all,
                                  &own->rows, error);
        largest_E = br_max(largest_E, trace->Es.items[feature]);
        bag += own->bags;
    }
    measure_bags(&request->offsets, &fit->whole);
    if (status == BITROOF_OK)
        status = br_estimate_rows(&all, largest_E, trace->row_limit, &fit->whole.rows, error);
    br_free_tally(&all);
    return status;
}

/* A config needs fewer hitters than rows, and rounding must not take their sum above 1. */
static bitroof_status set_rows(const br_rows_estimate *estimate, int64_t rows,
                               br_tbe_indices_params *params, br_error *error)
{
    br_reals *hitters = &params->heavy_hitters;
    hitters->items = calloc(BR_MAX_HITTERS, sizeof *hitters->items);
    if (!hitters->items)
        return br_no_memory(error);
    hitters->count = br_min(estimate->hitter_count, rows - 1);
    double sum = 0;
    for (int64_t i = 0; i < hitters->count; i++)
        sum += hitters->items[i] = fmin(estimate->hitters[i], 1 - sum);
    params->zipf_q = estimate->zipf_q;
    params->zipf_s = estimate->zipf_s;
    return BITROOF_OK;
}

/* A config has no pruned rows, so its bags are shorter by those. */
static void set_sizes(const br_trace_fit *fit, br_tbe_config *config)
{
    int64_t rows = 0;
    for (int64_t feature = 0; feature < config->T; feature++) {
        const br_bags_fit *own = &fit->features[feature];
        rows += config->Es.items[feature] = own->rows.rows;
        config->pooling_params.Ls.items[feature] = (double)own->rows.lookups / (double)own->bags;
    }
    config->E = rows / config->T;
    config->pooling_params.L =
        br_max((fit->whole.rows.lookups + fit->whole.bags / 2) / fit->whole.bags, 1);
}

bitroof_status br_fitted_config(const br_trace *trace, const br_trace_fit *fit, int64_t D,
                                br_tbe_config *config, br_error *error)
{
    *config = br_default_tbe_config();
    BR_TRY(br_describe_trace(trace, config, error));
    set_sizes(fit, config);
    if (trace->lacks_offsets) {
        free(config->pooling_params.Ls.items);
        config->pooling_params = br_default_tbe_config().pooling_params;
        config->batch_params.B = br_default_tbe_config().batch_params.B;
    }
    const int64_t T = config->T;
    br_tbe_indices_params *list = calloc((size_t)T, sizeof *list);
    config->indices_params_list = (br_tbe_indices_list){list ? T : 0, list};
    config->Ds = (br_integers){T, calloc((size_t)T, sizeof *config->Ds.items)};
    if (!list || !config->Ds.items)
        return br_no_memory(error);
    config->D = D;
    for (int64_t feature = 0; feature < T; feature++) {
        config->Ds.items[feature] = D;
        list[feature] = config->indices_params;
        BR_TRY(set_rows(&fit->features[feature].rows, config->Es.items[feature], &list[feature],
                        error));
    }
    return set_rows(&fit->whole.rows, config->E, &config->indices_params, error);
}
