/* Fits the constants of the expected time to timings, and scores constants against timings. */
#ifndef BR_PREDICT_FIT_H
#define BR_PREDICT_FIT_H

#include "predict/constants.h"
#include "predict/timings.h"

/* Errors are mean relative ones, and NaN where no row has the figure. */
typedef struct br_score {
    int64_t rows;
    double speedup_error, bf16_error, low_error;
    br_band band;          /* the rows' mean, relative to the expected speedup */
    double in_band;        /* the share of the rows whose speedup the band holds */
    double wrong_verdicts; /* and whose band lies wholly on the wrong side of 1 */
} br_score;

typedef br_score br_scores[BR_RECIPE_COUNT][BR_MODE_COUNT];

/* Each recipe needs BR_FIT_FOLDS different (K, N), and in inference, which has a kernel for each
 * range of M, so many rows. The band comes from leaving sources, or else pairs, out in turn. */
enum { BR_FIT_LEAST_ROWS = 20, BR_FIT_FOLDS = 4 };

/* Puts a set into `fit`, whose processors are set, for each recipe and mode of the timings. bf16
 * gets one too, unless other recipes of `fit` rely on the one that it has. The scores are of rows
 * left out in turn. Both functions refuse timings that the device's roofs rule out. */
bitroof_status br_fit_timings(const br_device *device, const GArray *timings, const char *kernels,
                              br_fit *fit, br_scores scores, br_error *error);

/* Of the constants that the device has, or borrows. */
bitroof_status br_score_timings(const br_device *device, const GArray *timings, br_scores scores,
                                br_error *error);

#endif
