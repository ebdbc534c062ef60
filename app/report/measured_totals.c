/* A model's measured totals, from the rows of its layers. */
#include "private.h"

#include <math.h>

enum { BF16_GEMM, LOW_GEMM, BF16, BF16_LO, BF16_HI, LOW, LOW_LO, LOW_HI, TIME_COUNT };

static const char *const time_keys[TIME_COUNT] = {
    "b_bf16_gemm_s",   "b_fp8_gemm_s", "b_bf16_e2e_s",   "b_bf16_e2e_lo_s",
    "b_bf16_e2e_hi_s", "b_fp8_e2e_s",  "b_fp8_e2e_lo_s", "b_fp8_e2e_hi_s"};

/* What a layer that stays in bf16 adds to each sum. */
static const int wide_twins[TIME_COUNT] = {BF16_GEMM, BF16_GEMM, BF16,    BF16_LO,
                                           BF16_HI,   BF16,      BF16_LO, BF16_HI};

static void set_real(br_table *table, int64_t row, const char *key, double value)
{
    br_set_cell(table, row, key, (br_cell){isfinite(value) ? BR_REAL : BR_NULL, .real = value});
}

/* Adding the intervals' ends gives a wider one than independent errors would, but they are not
 * independent. */
static void total_row(br_table *summary, int64_t total, const br_table *results)
{
    static const char *const pass[] = {"tokens", "recipe", "cache", "threads", "isa",
                                       "device", "mode",   "tp",    NULL};
    double sums[TIME_COUNT] = {0}, layers = 0;
    for (int64_t row = 0; row < results->row_count; row++) {
        if (!br_rows_agree(summary, total, results, row, pass))
            continue;
        layers++;
        const br_cell role = br_get_cell(results, row, "stays_wide");
        const bool stays_wide = role.kind == BR_BOOLEAN && role.integer;
        for (int i = 0; i < TIME_COUNT; i++)
            sums[i] += br_get_real(results, row, "active_count") *
                       br_get_real(results, row, time_keys[stays_wide ? wide_twins[i] : i]);
    }
    for (int i = 0; i < TIME_COUNT; i++) {
        sums[i] = layers == br_get_real(summary, total, "layers") ? sums[i] : NAN;
        set_real(summary, total, time_keys[i], sums[i]);
    }
    set_real(summary, total, "b_fp8_e2e_spdp", sums[BF16] / sums[LOW]);
    set_real(summary, total, "b_fp8_e2e_spdp_lo", sums[BF16_LO] / sums[LOW_HI]);
    set_real(summary, total, "b_fp8_e2e_spdp_hi", sums[BF16_HI] / sums[LOW_LO]);
    set_real(summary, total, "rb_bf16_gemm_ratio",
             br_get_real(summary, total, "r_bf16_gemm_s") / sums[BF16_GEMM]);
    set_real(summary, total, "rb_fp8_gemm_ratio",
             br_get_real(summary, total, "r_fp8_gemm_s") / sums[LOW_GEMM]);
}

void br_total_measurements(br_table *summary, const br_table *results)
{
    for (int64_t row = 0; row < summary->row_count; row++)
        if (*br_get_text(summary, row, "cache") && br_get_real(summary, row, "layers") > 0)
            total_row(summary, row, results);
}
