/* The parts of `bitroof roofline`: its flags, its loop, its rows and totals, and its text. */
#ifndef BR_CLI_ROOFLINE_H
#define BR_CLI_ROOFLINE_H

#include "catalog/shapes.h"
#include "cli/layer_sweep.h"
#include "predict/advice.h"
#include "predict/devices.h"

extern const br_flag br_roofline_flags[], br_verbose_flags[], br_convolution_flags[];
extern const br_alias br_roofline_aliases[];

/* What the command line asks, apart from the devices. */
typedef struct br_roofline_request {
    br_question question;
    int recipe_count;
    const br_recipe *recipes[BR_RECIPE_COUNT];
    br_layers layers;
    br_chosen_model model;
    bool has_totals; /* and then the layers of each token count are together */
    br_tie *ties;    /* NULL where the layers are no model's, and so get no advice */
} br_roofline_request;

static inline double br_embedding_of(const br_chosen_model *chosen)
{
    return br_embedding_bytes(&chosen->config.model, chosen->deployment.ranks);
}

/* All but the layers. */
bitroof_status br_read_request(const br_arguments *arguments, br_roofline_request *request);

/* One recipe on one device, in one cache mode if it is measured. */
typedef struct br_comparison {
    const br_roofline_request *request;
    const br_device *subject;
    br_assessor *assessor;
    const br_layer_sweep *sweep; /* NULL without --measure */
    int setting;
    br_advice advice; /* has no layers where the request has no ties */
} br_comparison;

/* The times that a row of the summary adds up. */
typedef struct br_row_times {
    double r_bf16, r_producer, r_gemm, r_cast;
    double b_bf16_gemm, b_gemm;
    br_estimate b_bf16, b_low;
} br_row_times;

/* Adds a row for each layer, unless the ledger does not ask for it; then gives false. */
bool br_add_layer_rows(br_table *table, const br_comparison *comparison, const br_layer *layers,
                       int64_t count, br_row_times *sum);

/* What was assumed of the model and the device, which holds for every row. */
void br_note_caveats(br_notes *notes, const br_comparison *comparison);

/* The keys that a layer's row and a summary's share. */
void br_put_comparison(br_table *table, const br_comparison *comparison);
void br_put_row_times(br_table *table, const br_comparison *comparison, const br_row_times *times);

/* `layers` are those of one token count. */
void br_add_summary_row(br_table *summary, const br_comparison *comparison, const br_layer *layers,
                        int64_t count, const br_row_times *sum);

static inline const br_advised_layer *br_advice_on(const br_comparison *comparison,
                                                   const br_layer *layer)
{
    return &comparison->advice.layers[layer - comparison->request->layers.items];
}

/* Sets `reason` in the newest row, where some of a token count's layers cannot be converted. False
 * where those hold most of the weights, so that the recipe is of no use to the model. */
bool br_put_obstacle(br_table *summary, const br_comparison *comparison, const br_layer *layers,
                     int64_t count);

/* Sets `advice`, a few sentences, in the comparison's rows: those from `first` on. */
void br_put_advice(br_table *summary, int64_t first, const br_comparison *comparison);

static inline bool br_is_false(const br_table *table, int64_t row, const char *key)
{
    const br_cell cell = br_get_cell(table, row, key);
    return cell.kind == BR_BOOLEAN && !cell.integer;
}

static inline bool br_is_unsupported(const br_table *table, int64_t row)
{
    return strcmp(br_get_text(table, row, "verdict"), br_verdict_names[BR_UNSUPPORTED]) == 0;
}

/* Ranks the comparisons at each token count, and over all of them together. Each has the
 * same number of rows. */
void br_rank_summary(br_table *table, int64_t comparisons);

/* Rows of one table that belong to one comparison. */
typedef struct br_rows {
    const br_table *table;
    int64_t first, count;
} br_rows;

/* "0.91-1.20", for the newest row of `shown`. */
void br_show_band(br_table *shown, const br_table *table, int64_t row);

static inline bool br_is_measured(const br_table *results)
{
    return br_get_cell(results, 0, "verified").kind != BR_NULL;
}

void br_print_verdict(const char *label, br_rows layers, br_rows totals);
void br_print_totals(br_rows totals);
void br_print_ignore_list(br_rows layers, br_rows totals);

/* `token_counts` is how many rows each comparison has. */
void br_print_ranking(const br_table *summary, int64_t token_counts);
void br_print_roofline(const br_run *run);
void br_conclude_roofline(const br_run *run);

#endif
