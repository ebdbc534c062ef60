#include "report/ratio.h"

#include "private.h"

#include <math.h>
#include <stdlib.h>

#define OUTSIDE_INTERVAL 0.05
#define FALSE_CHANGES 0.025 /* half are alarms, which leaves room for noise that is not normal */
#define DISTURBED_ABOVE 8   /* standard deviations of the other runs */
enum { RUNS_TO_SPARE_ONE = 4, MOST_FREEDOM = 200 };

typedef struct moments {
    double mean, squares; /* of the logarithms, and of their distances from that mean */
    int64_t count;
} moments;

/* Of all runs but one, or of all if `left_out` is -1. */
static moments moments_of(br_runs runs, int64_t left_out)
{
    moments of = {.count = runs.count - (left_out >= 0)};
    for (int64_t i = 0; i < runs.count; i++)
        of.mean += i == left_out ? 0 : log(runs.times_s[i]) / (double)of.count;
    for (int64_t i = 0; i < runs.count; i++)
        of.squares += i == left_out ? 0 : pow(log(runs.times_s[i]) - of.mean, 2);
    return of;
}

static int64_t slowest_of(br_runs runs)
{
    int64_t slowest = 0;
    for (int64_t i = 1; i < runs.count; i++)
        slowest = runs.times_s[i] > runs.times_s[slowest] ? i : slowest;
    return slowest;
}

/* Other work on a machine only ever adds time, so only the slowest run can be spared. */
static moments without_slowest(br_runs runs)
{
    return moments_of(runs, runs.count >= RUNS_TO_SPARE_ONE ? slowest_of(runs) : -1);
}

/* One disturbed run would otherwise widen the interval until it hid any change. */
static moments undisturbed(br_runs runs, moments rest, double deviation)
{
    const double excess = log(runs.times_s[slowest_of(runs)]) - rest.mean;
    return excess > DISTURBED_ABOVE * deviation ? rest : moments_of(runs, -1);
}

/* The chance that Student's t lies further from 0, by the finite series for a whole number of
 * degrees of freedom (Abramowitz and Stegun, 26.7.3 and 26.7.4). */
static double chance_beyond(double t, int freedom)
{
    const double angle = atan(fabs(t) / sqrt(freedom)), cosine = cos(angle);
    double term = freedom % 2 ? cosine : 1, sum = 0;
    for (int power = freedom % 2; power <= freedom - 2; power += 2) {
        sum += term;
        term *= cosine * cosine * (power + 1) / (power + 2);
    }
    return 1 - (freedom % 2 ? M_2_PI * (angle + sin(angle) * sum) : sin(angle) * sum);
}

static double critical_t(int freedom)
{
    double low = 1, high = 16;
    while (high - low > 1e-4) {
        const double middle = (low + high) / 2;
        if (chance_beyond(middle, freedom) > OUTSIDE_INTERVAL)
            low = middle;
        else
            high = middle;
    }
    return high;
}

br_ratio br_estimate_ratio(br_runs old_runs, br_runs new_runs)
{
    const double own_variance = (old_runs.own_variance + new_runs.own_variance) / 2;
    const int64_t runs = old_runs.count + new_runs.count,
                  assumed = br_max(BR_RUNS_FOR_SCATTER - runs, 0);
    const double assumed_squares = (double)assumed * (pow(BR_ASSUMED_SCATTER, 2) + own_variance);
    moments a = without_slowest(old_runs), b = without_slowest(new_runs);
    const double deviation =
        sqrt((a.squares + b.squares + assumed_squares) / (double)(a.count + b.count - 2 + assumed));
    a = undisturbed(old_runs, a, deviation);
    b = undisturbed(new_runs, b, deviation);
    const int64_t freedom = a.count + b.count - 2 + assumed;
    const double variance = (a.squares + b.squares + assumed_squares) / (double)freedom;
    const double error = sqrt(variance / (double)a.count + variance / (double)b.count);
    const int capped = (int)br_min(freedom, MOST_FREEDOM);
    const double shift = b.mean - a.mean, margin = critical_t(capped) * error;
    return (br_ratio){.old_s = exp(a.mean),
                      .new_s = exp(b.mean),
                      .low = exp(shift - margin),
                      .high = exp(shift + margin),
                      .chance = shift == 0 ? 1 : chance_beyond(shift / error, capped),
                      .set_aside = (int)(runs - a.count - b.count)};
}

br_ratio br_exact_ratio(double old_s, double new_s)
{
    return (br_ratio){old_s, new_s, new_s / old_s, new_s / old_s, .chance = old_s == new_s};
}

/* Among many rows, some look changed by luck. Benjamini and Hochberg's rule allows for that. */
static double largest_real_chance(double *chances, int64_t count)
{
    br_sort_reals(chances, count);
    for (int64_t rank = count; rank > 0; rank--)
        if (chances[rank - 1] <= FALSE_CHANGES * (double)rank / (double)count)
            return chances[rank - 1];
    return -1;
}

static br_change change_of(const br_ratio *ratio, double limit, bool is_real)
{
    if (is_real && ratio->new_s > ratio->old_s * limit)
        return BR_SLOWER;
    if (is_real && ratio->new_s * limit < ratio->old_s)
        return BR_FASTER;
    return ratio->high <= limit ? BR_SAME : BR_UNSURE;
}

bool br_judge_ratios(br_ratio *ratios, int64_t count, double threshold)
{
    double *chances = calloc((size_t)count + 1, sizeof *chances);
    if (!chances)
        return false;
    for (int64_t i = 0; i < count; i++)
        chances[i] = ratios[i].chance;
    const double real = largest_real_chance(chances, count);
    for (int64_t i = 0; i < count; i++)
        ratios[i].change = change_of(&ratios[i], 1 + threshold, ratios[i].chance <= real);
    free(chances);
    return true;
}
