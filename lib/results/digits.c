#include "results/digits.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { PRECISION = 15 };

br_digits br_digits_of_integer(int64_t value)
{
    br_digits digits;
    char backwards[20], *out = digits.text;
    int count = 0;
    for (uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value; rest || !count; rest /= 10)
        backwards[count++] = (char)('0' + rest % 10);
    if (value < 0)
        *out++ = '-';
    while (count)
        *out++ = backwards[--count];
    *out = '\0';
    return digits;
}

/* With 64 bits of significand the powers are exact, and the product is off by less than 1e-4.
 * False for a value so near a tie that this could matter, and outside the table. */
static bool round_to_precision(double value, int64_t *significand, int *exponent)
{
    static const long double powers[] = {1e0L,  1e1L,  1e2L,  1e3L,  1e4L,  1e5L,  1e6L,
                                         1e7L,  1e8L,  1e9L,  1e10L, 1e11L, 1e12L, 1e13L,
                                         1e14L, 1e15L, 1e16L, 1e17L, 1e18L, 1e19L, 1e20L,
                                         1e21L, 1e22L, 1e23L, 1e24L, 1e25L, 1e26L};
    if (LDBL_MANT_DIG < 64 || !(value > 1e-11 && value < 1e14))
        return false;
    /* 77 / 256 is just under log10(2), so this starts at most two below the shift that is needed.
     */
    int shift = (int)br_max((46 - ilogb(value)) * 77 / 256, 1);
    while (value * powers[shift] < 1e14L)
        shift++;
    const long double scaled = value * powers[shift];
    *significand = (int64_t)((double)scaled + 0.5);
    *exponent = PRECISION - 1 - shift;
    return fabsl(scaled - (long double)*significand) < 0.499L &&
           *significand < INT64_C(1000000000000000);
}

static char *append(char *out, const char *text, int length)
{
    memcpy(out, text, (size_t)length);
    return out + length;
}

br_digits br_digits_of_real(double value)
{
    br_digits digits = {"0"};
    int64_t significand;
    int exponent;
    if (value == 0 && !signbit(value))
        return digits;
    if (!round_to_precision(value, &significand, &exponent)) {
        snprintf(digits.text, sizeof digits.text, "%.15g", value);
        return digits;
    }
    const br_digits all = br_digits_of_integer(significand);
    const bool scientific = exponent < -4;
    const int whole = scientific ? 1 : (int)br_max(exponent + 1, 0);
    int length = PRECISION;
    while (length > whole && all.text[length - 1] == '0')
        length--;
    char *out = whole ? append(digits.text, all.text, whole) : digits.text + 1;
    if (length > whole)
        out = append(out, ".000", whole ? 1 : -exponent);
    out = append(out, all.text + whole, length - whole);
    if (scientific)
        out = append(
            out, (char[]){'e', '-', (char)('0' - exponent / 10), (char)('0' - exponent % 10)}, 4);
    *out = '\0';
    return digits;
}
