/* The quantized formats as --format names them, and how a matrix in each lies in memory. */
#ifndef BR_CATALOG_SCHEME_H
#define BR_CATALOG_SCHEME_H

#include "private.h"

#include <bitroof/quantize.h>

/* The options that a format takes. */
typedef enum br_scheme_option {
    BR_OPTION_FP8 = 1 << 0, /* which fp8 type the codes have */
    BR_OPTION_BLOCK = 1 << 1,
    BR_OPTION_MX_SCALE = 1 << 2,
    BR_OPTION_TENSOR_SCALE = 1 << 3,
    BR_OPTION_SWIZZLE = 1 << 4
} br_scheme_option;

/* A row of br_schemes has the defaults, and a copy of it has the options that were chosen. */
typedef struct br_scheme {
    const char *name;
    bitroof_format format;
    bitroof_format scale_format; /* 0 for wide values, and for fused rows, which hold their own */
    int64_t block_rows, block_cols;
    unsigned options;
    bitroof_mx_scale mx_scale;
    bool has_tensor_scale, swizzled;
} br_scheme;

enum {
    BR_SCHEME_FUSED8,
    BR_SCHEME_FUSED4,
    BR_SCHEME_FUSED2,
    BR_SCHEME_FP8_TENSORWISE,
    BR_SCHEME_FP8_ROWWISE,
    BR_SCHEME_FP8_BLOCKWISE,
    BR_SCHEME_INT8_ROWWISE,
    BR_SCHEME_MXFP8,
    BR_SCHEME_MXFP4,
    BR_SCHEME_NVFP4,
    BR_SCHEME_COUNT
};
extern const br_scheme br_schemes[BR_SCHEME_COUNT];

/* Their names for help, and as a list from the widest to the narrowest. */
#define BR_FORMAT_NAMES                                                                            \
    "fused8, fused4, fused2, fp8-tensorwise, fp8-rowwise, fp8-blockwise, int8-rowwise, mxfp8, "    \
    "mxfp4 or nvfp4"
#define BR_EVERY_FORMAT                                                                            \
    "fused8,int8-rowwise,fp8-tensorwise,fp8-rowwise,fp8-blockwise,mxfp8,fused4,mxfp4,nvfp4,fused2"

/* The options' values, the default first. The fp8 types and the rules are in their enums' order. */
extern const char *const br_fp8_names[4], *const br_block_names[2], *const br_mx_scale_names[2];

/* A scheme's own values of those. Each is NULL where it does not take the option. */
typedef struct br_option_names {
    const char *fp8, *block, *mx_scale;
} br_option_names;

br_option_names br_name_options(const br_scheme *scheme);

/* The name and every option: "mxfp8 fp8=e4m3fn mx_scale=floor swizzle". */
typedef struct br_scheme_label {
    char text[80];
} br_scheme_label;

br_scheme_label br_label_scheme(const br_scheme *scheme);

/* The same without the name. Each option has a space before it. */
br_scheme_label br_label_options(const br_scheme *scheme);

/* Whether the two turn a matrix into the same bytes. */
bool br_same_scheme(const br_scheme *a, const br_scheme *b);

/* What a matrix's columns must be a multiple of. */
int64_t br_scheme_width_multiple(const br_scheme *scheme);

/* Whether a scale depends on the whole tensor, so that quantizing reads it twice. */
bool br_scheme_needs_tensor_amax(const br_scheme *scheme);

/* Of a dense matrix whose elements are whole bytes. It saturates at INT64_MAX. */
int64_t br_wide_bytes(bitroof_format format, int64_t rows, int64_t cols);

/* Sizes saturate at INT64_MAX. The grid of swizzled scales includes its padding. */
typedef struct br_scheme_layout {
    int64_t row_bytes, data_bytes;
    int64_t scale_rows, scale_cols, scale_bytes; /* 0 for fused rows */
} br_scheme_layout;

br_scheme_layout br_lay_out_scheme(const br_scheme *scheme, int64_t rows, int64_t cols);

/* A dense matrix. The pointers that the scheme has no use for are ignored. */
bitroof_matrix br_scheme_matrix(const br_scheme *scheme, int64_t rows, int64_t cols, void *data,
                                void *scales, float *tensor_scale);

bitroof_quantize_options br_scheme_quantize_options(const br_scheme *scheme);

#endif
