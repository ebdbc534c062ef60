/* The statistics of `bitroof compare`, on seeded synthetic runs. */
#include "report/ratio.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

enum { TRIALS = 400, RUNS = 5, MOST_ROWS = 40 };
#define THRESHOLD 0.1

/* In the logarithm of a time. A disturbed run takes 1.3 to 3 times as long. */
typedef struct noise {
    double of_row, of_run, disturbed_share;
} noise;

static unsigned short seed[3];

static double normal(void)
{
    const double radius = sqrt(-2 * log(1 - erand48(seed)));
    return radius * cos(2 * M_PI * erand48(seed));
}

static void draw_side(double times_s[MOST_ROWS][RUNS], int rows, noise machine)
{
    for (int run = 0; run < RUNS; run++) {
        const double shared = machine.of_run * normal();
        for (int row = 0; row < rows; row++) {
            times_s[row][run] = 1e-3 * exp(shared + machine.of_row * normal());
            if (erand48(seed) < machine.disturbed_share)
                times_s[row][run] *= 1.3 + 1.7 * erand48(seed);
        }
    }
}

typedef struct shares {
    double alarms, first_caught, first_unsure, first_covered;
} shares;

/* Only the first row changes. */
static shares simulate(int rows, noise machine, double slowdown)
{
    shares found = {0};
    seed[0] = seed[1] = seed[2] = 8;
    for (int trial = 0; trial < TRIALS; trial++) {
        double old_s[MOST_ROWS][RUNS], new_s[MOST_ROWS][RUNS];
        br_ratio ratios[MOST_ROWS];
        draw_side(old_s, rows, machine);
        draw_side(new_s, rows, machine);
        for (int run = 0; run < RUNS; run++)
            new_s[0][run] *= slowdown;
        br_run_pair pairs[MOST_ROWS];
        for (int row = 0; row < rows; row++) {
            pairs[row] = (br_run_pair){{old_s[row], RUNS, 0}, {new_s[row], RUNS, 0}};
            ratios[row] = br_estimate_ratio(pairs[row].old_runs, pairs[row].new_runs);
        }
        br_find_standouts(pairs, ratios, rows);
        br_judge_ratios(ratios, rows, THRESHOLD);
        bool alarm = false;
        for (int row = 0; row < rows; row++)
            alarm |= ratios[row].change == BR_SLOWER;
        found.alarms += alarm * 1.0 / TRIALS;
        found.first_caught += (ratios[0].change == BR_SLOWER) * 1.0 / TRIALS;
        found.first_unsure += (ratios[0].change == BR_UNSURE) * 1.0 / TRIALS;
        found.first_covered +=
            (ratios[0].low <= slowdown && slowdown <= ratios[0].high) * 1.0 / TRIALS;
    }
    print_message("%2d rows, noise %.2f %.2f %.2f, %.2fx: alarms %.3f, caught %.3f, unsure %.3f, "
                  "covered %.3f\n",
                  rows, machine.of_row, machine.of_run, machine.disturbed_share, slowdown,
                  found.alarms, found.first_caught, found.first_unsure, found.first_covered);
    return found;
}

static void unchanged_code_seldom_alarms(void **state)
{
    (void)state;
    static const noise machines[] = {{0.01, 0, 0},   {0.05, 0, 0},    {0.1, 0, 0},
                                     {0.3, 0, 0},    {0.02, 0.15, 0}, {0.05, 0.03, 0.1},
                                     {0.02, 0, 0.3}, {0.15, 0.1, 0.1}};
    for (int i = 0; i < BR_COUNT(machines); i++) {
        assert_true(simulate(1, machines[i], 1).alarms <= 0.05);
        assert_true(simulate(4, machines[i], 1).alarms <= 0.05);
        assert_true(simulate(MOST_ROWS, machines[i], 1).alarms <= 0.05);
    }
}

static void one_slow_row_is_caught(void **state)
{
    (void)state;
    assert_true(simulate(1, (noise){0.08, 0, 0}, 1.3).first_caught >= 0.95);
    assert_true(simulate(20, (noise){0.05, 0.02, 0}, 1.3).first_caught >= 0.95);
    assert_true(simulate(20, (noise){0.04, 0.12, 0}, 1.3).first_caught >= 0.95);
    assert_true(simulate(20, (noise){0.02, 0.01, 0.05}, 1.3).first_caught >= 0.9);
}

static void a_miss_is_owned_up_to(void **state)
{
    (void)state;
    const shares found = simulate(20, (noise){0.25, 0, 0}, 1.3);
    assert_true(found.first_unsure > 0.5);
    assert_true(found.first_caught + found.first_unsure >= 0.98);
    assert_true(found.first_covered >= 0.92 && found.first_covered <= 0.98);
}

static void a_small_slowdown_passes(void **state)
{
    (void)state;
    const shares found = simulate(20, (noise){0.01, 0, 0}, 1.05);
    assert_true(found.alarms == 0 && found.first_unsure == 0);
}

/* The logarithms are 0, +-0.1 and +-0.2, and Student's t for 8 degrees of freedom is 2.306. */
static void interval_is_students(void **state)
{
    (void)state;
    double old_s[RUNS], new_s[RUNS];
    for (int run = 0; run < RUNS; run++)
        new_s[run] = 2 * (old_s[run] = exp(0.1 * (run - 2)));
    const br_ratio ratio = br_estimate_ratio((br_runs){old_s, RUNS, 0}, (br_runs){new_s, RUNS, 0});
    assert_float_equal(ratio.new_s / ratio.old_s, 2, 1e-6);
    assert_float_equal(log(ratio.high / 2), 0.2306, 1e-4);
    assert_float_equal(log(ratio.low / 2), -0.2306, 1e-4);
}

static void one_run_is_wider_than_its_own_interval(void **state)
{
    (void)state;
    double old_s = 1, new_s = 1;
    const br_ratio sharp = br_estimate_ratio((br_runs){&old_s, 1, 0}, (br_runs){&new_s, 1, 0});
    const br_ratio vague = br_estimate_ratio((br_runs){&old_s, 1, 0.01}, (br_runs){&new_s, 1, 0});
    assert_true(sharp.high > 1.05 && sharp.high < 1 + THRESHOLD);
    assert_true(vague.high > 1.25);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(unchanged_code_seldom_alarms),
                                       cmocka_unit_test(one_slow_row_is_caught),
                                       cmocka_unit_test(a_miss_is_owned_up_to),
                                       cmocka_unit_test(a_small_slowdown_passes),
                                       cmocka_unit_test(interval_is_students),
                                       cmocka_unit_test(one_run_is_wider_than_its_own_interval)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
