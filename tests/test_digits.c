/* The fast writers of numbers give exactly what printf gives. */
#include "results/digits.h"

#include <inttypes.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

static void assert_real(double value)
{
    char expected[32];
    snprintf(expected, sizeof expected, "%.15g", value);
    assert_string_equal(br_digits_of_real(value).text, expected);
}

static void test_reals(void **unused)
{
    (void)unused;
    const double special[] = {0, -0.0, -1.5, 0.5, 1200, 2e-6, 5e-324, 1e308, 12345678901234.25};
    for (int i = 0; i < BR_COUNT(special); i++)
        assert_real(special[i]);
    for (int exponent = -13; exponent <= 16; exponent++)
        for (int steps = -40; steps <= 40; steps++)
            assert_real(pow(10, exponent) * (1 + steps * 0x1p-53));
    unsigned short seed[3] = {1, 2, 3};
    for (int i = 0; i < 50000; i++) {
        const double value = pow(10, 30 * erand48(seed) - 13);
        assert_real(value);
        assert_real(round(value * 1000) / 1000);
    }
}

static void test_integers(void **unused)
{
    (void)unused;
    const int64_t values[] = {0, 7, -1, 10, 4096, INT64_MAX, INT64_MIN};
    for (int i = 0; i < BR_COUNT(values); i++) {
        char expected[32];
        snprintf(expected, sizeof expected, "%" PRId64, values[i]);
        assert_string_equal(br_digits_of_integer(values[i]).text, expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_reals),
                                       cmocka_unit_test(test_integers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
