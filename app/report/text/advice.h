/* The advice on a model in words. They go into its summary, so that the terminal and the page say
 * the same. The caller frees each text. */
#ifndef BR_REPORT_TEXT_ADVICE_H
#define BR_REPORT_TEXT_ADVICE_H

#include "predict/choice.h"

/* Which layers of a total cannot be converted, and why. NULL where all can. */
char *br_word_obstacle(const br_choice *choice, const br_total *total);

/* What to convert, what that gains, and what stands in the way. `obstacles` are the words for those
 * of each total. */
char *br_word_advice(const br_choice *choice, char *const *obstacles);

#endif
