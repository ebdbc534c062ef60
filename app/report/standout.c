#include "report/standout.h"

#include "private.h"

#include <math.h>
#include <stdlib.h>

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

bool br_find_standouts(const br_run_pair *rows, br_ratio *ratios, int64_t count)
{
    grid all = {0};
    int64_t new_runs = 0;
    for (int64_t i = 0; i < count; i++) {
        all.old_runs = br_max(all.old_runs, rows[i].old_runs.count);
        new_runs = br_max(new_runs, rows[i].new_runs.count);
    }
    if (all.old_runs < LEAST_RUNS || new_runs < LEAST_RUNS)
        return true;
    all.runs = all.old_runs + new_runs;
    all.logs = calloc((size_t)count, (size_t)(all.runs + 1) * sizeof *all.logs);
    if (!all.logs)
        return false;
    for (int64_t i = 0; i < count; i++)
        if (takes_part(&all, &rows[i]))
            add_centred_row(&all, &rows[i]);
    for (int64_t run = 0; run < all.runs && all.rows >= LEAST_ROWS; run++)
        divide_by_others(&all, run, all.logs + count * all.runs);
    for (int64_t i = 0, row = 0; i < count && all.rows >= LEAST_ROWS; i++)
        if (takes_part(&all, &rows[i]))
            test_again(&all, all.logs + row++ * all.runs, &rows[i], &ratios[i]);
    free(all.logs);
    return true;
}
