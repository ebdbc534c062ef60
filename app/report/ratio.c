#include "report/ratio.h"

#include <glib.h>
#include <math.h>

#define OUTSIDE_INTERVAL 0.05
#define FALSE_CHANGES 0.025 /* half are alarms, which leaves room for noise that is not normal */
#define DISTURBED_ABOVE 8   /* standard deviations of the other runs */
enum { RUNS_TO_SPARE_ONE = 4, MOST_FREEDOM = 200 };

const char *const br_change_names[BR_CHANGE_COUNT] = {"slower",  "faster",   "same",
                                                      "unclear", "only_old", "only_new"};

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

enum { LEAST_ROWS = 3, LEAST_RUNS = 3 };

/* A row stands out too where all the others changed, so its own times must lean the same way. */
#define LEANING_CHANCE 0.25
#define SECOND_TEST_PENALTY 2

/* For each row that takes part, its old runs and then its new ones. */
typedef struct grid {
    int64_t rows, old_runs, runs;
    double *logs;
} grid;

static bool takes_part(const grid *all, const br_run_pair *row)
{
    return row->old_runs.count == all->old_runs && row->new_runs.count == all->runs - all->old_runs;
}

static void add_centred_row(grid *all, const br_run_pair *row)
{
    double *logs = all->logs + all->rows++ * all->runs, mean = 0;
    for (int64_t run = 0; run < all->runs; run++) {
        logs[run] = log(run < all->old_runs ? row->old_runs.times_s[run]
                                            : row->new_runs.times_s[run - all->old_runs]);
        mean += logs[run] / (double)all->runs;
    }
    for (int64_t run = 0; run < all->runs; run++)
        logs[run] -= mean;
}

static double median_without(const double *sorted, int64_t count, double own)
{
    const int64_t low = (count - 2) / 2, high = (count - 1) / 2;
    return (sorted[low + (own <= sorted[low])] + sorted[high + (own <= sorted[high])]) / 2;
}

/* Leaves each time as a multiple of what the run's other rows took. */
static void divide_by_others(const grid *all, int64_t run, double *sorted)
{
    for (int64_t row = 0; row < all->rows; row++)
        sorted[row] = all->logs[row * all->runs + run];
    br_sort_reals(sorted, all->rows);
    for (int64_t row = 0; row < all->rows; row++) {
        double *own = &all->logs[row * all->runs + run];
        *own = exp(*own - median_without(sorted, all->rows, *own));
    }
}

static void test_again(const grid *all, double *shares, const br_run_pair *row, br_ratio *ratio)
{
    br_run_pair relative = *row;
    relative.old_runs.times_s = shares;
    relative.new_runs.times_s = shares + all->old_runs;
    const br_ratio against_others = br_estimate_ratio(relative.old_runs, relative.new_runs);
    const double chance = SECOND_TEST_PENALTY * against_others.chance;
    const bool agrees =
        (against_others.new_s > against_others.old_s) == (ratio->new_s > ratio->old_s);
    if (agrees && ratio->chance < LEANING_CHANCE && chance < ratio->chance)
        ratio->chance = chance;
}

void br_find_standouts(const br_run_pair *rows, br_ratio *ratios, int64_t count)
{
    grid all = {0};
    int64_t new_runs = 0;
    for (int64_t i = 0; i < count; i++) {
        all.old_runs = br_max(all.old_runs, rows[i].old_runs.count);
        new_runs = br_max(new_runs, rows[i].new_runs.count);
    }
    if (all.old_runs < LEAST_RUNS || new_runs < LEAST_RUNS)
        return;
    all.runs = all.old_runs + new_runs;
    g_autofree double *logs = all.logs = g_new(double, count *all.runs);
    g_autofree double *sorted = g_new(double, count);
    for (int64_t i = 0; i < count; i++)
        if (takes_part(&all, &rows[i]))
            add_centred_row(&all, &rows[i]);
    for (int64_t run = 0; run < all.runs && all.rows >= LEAST_ROWS; run++)
        divide_by_others(&all, run, sorted);
    for (int64_t i = 0, row = 0; i < count && all.rows >= LEAST_ROWS; i++)
        if (takes_part(&all, &rows[i]))
            test_again(&all, logs + row++ * all.runs, &rows[i], &ratios[i]);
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

void br_judge_ratios(br_ratio *ratios, int64_t count, double threshold)
{
    g_autofree double *chances = g_new(double, count + 1);
    for (int64_t i = 0; i < count; i++)
        chances[i] = ratios[i].chance;
    const double real = largest_real_chance(chances, count);
    for (int64_t i = 0; i < count; i++)
        ratios[i].change = change_of(&ratios[i], 1 + threshold, ratios[i].chance <= real);
}
