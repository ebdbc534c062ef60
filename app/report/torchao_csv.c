/* The roofline's rows as torchao's scripts write them, for whatever reads their files. */
#include "private.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* clang-format off */
static const struct column {
    const char *heading;
    const char *key, *convolution_key; /* where they differ from the heading */
    const char *unknown;
    bool inference_only;
} columns[] = {
    {"fwd_M", "M", "batch",        "", false},
    {"fwd_K", "K", "in_channels",  "", false},
    {"fwd_N", "N", "out_channels", "", false},
    {"D",                        .unknown = "",   .inference_only = true},
    {"H",                        .unknown = "",   .inference_only = true},
    {"W",                        .unknown = "",   .inference_only = true},
    {"kernel_size",              .unknown = "",   .inference_only = true},
    {"r_bf16_gemm_s",            .unknown = ""},
    {"r_fp8_gemm_s",             .unknown = ""},
    {"r_bf16_ovhd_s",            .unknown = "",   .inference_only = true},
    {"r_fp8_ovhd_s",             .unknown = ""},
    {"r_fp8_gemm_and_ovhd_s",    .unknown = ""},
    {"r_fp8_gemm_and_ovhd_spdp", .unknown = ""},
    {"b_bf16_gemm_s",            .unknown = "0"},
    {"b_fp8_gemm_s",             .unknown = "0"},
    {"b_bf16_e2e_s",             .unknown = "0"},
    {"b_fp8_e2e_s",              .unknown = "0"},
    {"b_fp8_e2e_spdp",           .unknown = "0"},
    {"rb_bf16_gemm_ratio",       .unknown = "-1"},
    {"rb_fp8_gemm_ratio",        .unknown = "-1"},
};
/* clang-format on */

void br_write_torchao_csv(FILE *stream, const br_report *report)
{
    const br_table *table = &report->results;
    const bool has_rows = table->row_count > 0;
    const bool trains = has_rows && strcmp(br_get_text(table, 0, "mode"), "training") == 0;
    const bool convolves = has_rows && !isnan(br_get_real(table, 0, "kernel_size"));
    for (int i = 0; i < BR_COUNT(columns); i++)
        if (!(trains && columns[i].inference_only))
            fprintf(stream, ",%s", columns[i].heading);
    for (int64_t row = 0; row < table->row_count; row++) {
        fprintf(stream, "\n%" PRId64, row);
        for (const struct column *column = columns; column < columns + BR_COUNT(columns);
             column++) {
            if (trains && column->inference_only)
                continue;
            const char *key = convolves ? column->convolution_key : column->key;
            const br_cell cell = br_get_cell(table, row, key ? key : column->heading);
            putc_unlocked(',', stream);
            br_write_plain_cell(stream, &cell, column->unknown);
        }
    }
    putc_unlocked('\n', stream);
}
