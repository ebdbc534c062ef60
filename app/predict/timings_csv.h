/* Timings of linear layers, taken with any library. docs/accuracy.md gives the columns. */
#ifndef BR_PREDICT_TIMINGS_CSV_H
#define BR_PREDICT_TIMINGS_CSV_H

#include "io/names.h"
#include "predict/fit.h"

/* Counted from BR_FIRST_QUANTIZED_RECIPE. */
static inline br_names br_quantized_recipe_names(void)
{
    return (br_names)BR_QUANTIZED_RECIPES;
}

typedef struct br_timings_choice {
    const char *device;            /* whose rows to take, from a file that has several devices' */
    bool recipes[BR_RECIPE_COUNT]; /* whose rows to take; none for all. A file without the column
                                    * is of the only one chosen, or else of rowwise */
} br_timings_choice;

bitroof_status br_read_timings_csv(const char *path, const br_timings_choice *choice,
                                   br_timings *timings, br_error *error);

#endif
