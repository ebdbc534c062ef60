/* The names of a format's options. The formats themselves are in lib/ops/schemes.def. */
#ifndef BR_CATALOG_SCHEME_H
#define BR_CATALOG_SCHEME_H

#include "private.h"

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

#endif
