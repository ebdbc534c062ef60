/* The quantized formats that were asked for, each with the options that it takes. */
#ifndef BR_CATALOG_FORMATS_H
#define BR_CATALOG_FORMATS_H

#include "catalog/scheme.h"
#include "io/list.h"
#include "private.h"

/* In the order of bitroof_format, from BITROOF_FP32 on. */
extern const char *const br_dtype_names[3];

enum { BR_MAX_SCHEMES = 8 * BR_SCHEME_COUNT }; /* four fp8 types, times two blocks or rules */

typedef struct br_scheme_list {
    int count;
    br_scheme items[BR_MAX_SCHEMES];
} br_scheme_list;

/* Indices of br_schemes and of the options' names. An empty list of options means the default. */
typedef struct br_format_options {
    br_list formats, fp8, block, mx_scale;
    bool no_tensor_scale, swizzle;
} br_format_options;

/* Adds the scheme with each chosen value of the options that it takes. */
void br_add_scheme_variants(br_scheme scheme, const br_format_options *chosen,
                            br_scheme_list *schemes);

/* Fails if an option outside `taken` was given, with "--flag does not apply to <what>". */
bitroof_status br_refuse_other_options(const br_format_options *chosen, unsigned taken,
                                       const char *what, br_error *error);

/* Each chosen format, or else those that `fallback` lists, with each value of its options. An
 * option that none of the formats takes is an error. */
bitroof_status br_select_schemes(const br_format_options *chosen, const char *fallback,
                                 br_scheme_list *schemes, br_error *error);

/* Sets a row's format and options. A choice that the format does not offer is null. */
void br_put_scheme(br_table *table, const br_scheme *scheme);
void br_put_options(br_table *table, const br_scheme *scheme);

#endif
