/* Numbers as printf writes them, several times as fast, since a large sweep has millions. */
#ifndef BR_RESULTS_DIGITS_H
#define BR_RESULTS_DIGITS_H

#include "core/common.h"

typedef struct br_digits {
    char text[32];
} br_digits;

br_digits br_digits_of_integer(int64_t value);

/* The same as "%.15g". */
br_digits br_digits_of_real(double value);

#endif
