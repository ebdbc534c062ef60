/* The ranks of a trace's rows say little of the tail, since most of a large table's rows never
 * occur. So the tail is fitted to what a cache sees: the distinct rows among all the lookups, and
 * among ever smaller random shares of them. */
#include "embeddings/estimate.h"

#include <math.h>
#include <stdlib.h>

#define HITTER_SHARE 0.9        /* the hitters end with the first that takes their sum above it */
#define DISTINCT_TOLERANCE 0.01 /* of the distinct rows among all lookups */
#define WIDENING_TOLERANCE 0.04 /* how many of them a table may lack before it gets more rows */
#define EVIDENCE_FOR_Q 15.0     /* how much of the loss a q above 1 must save */
#define EVIDENCE_FOR_S 4.0      /* and any skew at all */
#define OUT_OF_TOLERANCE 1e30   /* above any other loss */
#define BAND_GROWTH 0.1         /* of the logarithm of a row's weight, or of its rank */
#define FLATTEST_S 0.01

/* FBGEMM's sampler rejects about (k + q)^(s - 1) draws for each that it keeps, with k the tail's
 * first row. Its own estimator stays below this many. */
#define MOST_REJECTIONS 1e5

enum {
    LEAST_HITS = 16, /* of a hitter. The share of a rarer row is mostly chance */
    CLIFF = 3,       /* a row's hits over the next one's */
    THINNING = 4,    /* each share of the lookups is this much smaller than the last */
    MAX_SHARES = 21,
    SEARCH_STEPS = 24
};

/* The rows after the hitters. N lookups have at most sqrt(2 N) different counts, so the rows are
 * kept as runs with one count: `value` lookups on each of `count` rows, in falling order. */
typedef struct tail {
    br_count *runs;
    int64_t run_count;
    int64_t first, end; /* the rows of the table that it spans */
    double lookups;     /* of the whole trace */
    double share;       /* of those */

    /* For each share of the lookups. */
    int share_count;
    double distinct[MAX_SHARES], variance[MAX_SHARES];
    double target; /* the distinct rows among all lookups, or as many as the table can give */
} tail;

typedef struct zipf {
    double q, s, loss;
    bool is_too_flat; /* so that it misses the target */
} zipf;

static int by_falling_value(const void *a, const void *b)
{
    const int64_t left = ((const br_count *)a)->value, right = ((const br_count *)b)->value;
    return (left < right) - (left > right);
}

/* The runs take over the tally's memory. */
static tail sort_into_runs(br_tally *counts)
{
    tail all = {.runs = counts->slots};
    for (int64_t i = 0; i < counts->capacity; i++)
        if (counts->slots[i].count)
            all.runs[all.run_count++] = counts->slots[i];
    qsort(all.runs, (size_t)all.run_count, sizeof *all.runs, by_falling_value);
    return all;
}

static double chance_of_a_hit(double probability, double draws)
{
    return -expm1(draws * log1p(-fmin(probability, 1)));
}

/* FBGEMM's hitters, where their shares are sure, and all rows before a cliff, which no tail has. */
static int count_hitters(const tail *all, int64_t most)
{
    int64_t hits[BR_MAX_HITTERS + 1];
    int ranks = 0, count = 0;
    for (const br_count *run = all->runs; run < all->runs + all->run_count; run++)
        for (int64_t i = 0; i < run->count && ranks <= most; i++)
            hits[ranks++] = run->value;
    double covered = 0;
    for (int rank = 0; rank < br_min(ranks, most); covered += (double)hits[rank++]) {
        const int64_t next = rank + 1 < ranks ? hits[rank + 1] : 0;
        if ((hits[rank] >= LEAST_HITS && covered <= HITTER_SHARE * all->lookups) ||
            hits[rank] >= CLIFF * br_max(next, 2))
            count = rank + 1;
    }
    return count;
}

/* A config needs fewer hitters than rows. */
static void take_hitters(tail *rest, br_rows_estimate *estimate)
{
    rest->lookups = (double)estimate->lookups;
    estimate->hitter_count = count_hitters(rest, br_min(BR_MAX_HITTERS, estimate->rows - 1));
    double covered = 0;
    while (rest->first < estimate->hitter_count) {
        const double share = (double)rest->runs->value / rest->lookups;
        estimate->hitters[rest->first++] = share;
        estimate->expected_distinct += chance_of_a_hit(share, rest->lookups);
        covered += (double)rest->runs->value;
        if (--rest->runs->count == 0) {
            rest->runs++;
            rest->run_count--;
        }
    }
    estimate->hitter_share = covered / rest->lookups;
    rest->share = (rest->lookups - covered) / rest->lookups;
}

/* Each lookup is kept with the chance `kept`. The variance is the jackknife's, from what leaving
 * out one lookup would change, and that of one more repeat. */
static void count_distinct(tail *rest)
{
    for (double kept = 1; rest->share_count < MAX_SHARES; kept /= THINNING) {
        double distinct = 0, changes = 0, squares = 0;
        for (const br_count *run = rest->runs; run < rest->runs + rest->run_count; run++) {
            const double hits = (double)run->value, rows = (double)run->count;
            const double change = kept * pow(1 - kept, hits - 1);
            distinct += rows * chance_of_a_hit(kept, hits);
            changes += rows * hits * change;
            squares += rows * hits * change * change;
        }
        rest->distinct[rest->share_count] = distinct;
        rest->variance[rest->share_count++] =
            fmax(squares - changes * changes / (rest->share * rest->lookups), 0) + pow(kept, 4);
        if (kept * (double)rest->runs->value <= 1)
            return;
    }
}

static double log_weight(const tail *rest, zipf law, double row)
{
    return -law.s * log((row + law.q) / ((double)rest->first + law.q));
}

/* The rows from `row` on that weigh about the same, and the weight of each. None where the rest are
 * too light to be drawn. */
static int64_t band_at(const tail *rest, zipf law, int64_t row, int64_t end, double *weight)
{
    const double reach = ((double)row + law.q) * BAND_GROWTH / fmax(law.s, 1);
    const int64_t rows = br_min(1 + (int64_t)reach, end - row);
    *weight = rows ? exp(log_weight(rest, law, (double)row + (double)(rows - 1) / 2)) : 0;
    return *weight * (double)(end - row) * rest->lookups < 1e-3 ? 0 : rows;
}

static double total_weight(const tail *rest, zipf law, int64_t end)
{
    double total = 0, weight;
    for (int64_t row = rest->first, rows; (rows = band_at(rest, law, row, end, &weight));
         row += rows)
        total += (double)rows * weight;
    return total;
}

static void expect_distinct(const tail *rest, zipf law, double distinct[MAX_SHARES])
{
    const double scale = rest->share / total_weight(rest, law, rest->end);
    double weight;
    for (int i = 0; i < MAX_SHARES; i++)
        distinct[i] = 0;
    for (int64_t row = rest->first, rows; (rows = band_at(rest, law, row, rest->end, &weight));
         row += rows) {
        double probability = scale * weight;
        for (int i = 0; i < rest->share_count; i++, probability /= THINNING)
            distinct[i] += (double)rows * chance_of_a_hit(probability, rest->lookups);
    }
}

static double most_distinct(const tail *rest)
{
    const double rows = (double)(rest->end - rest->first);
    return rows * chance_of_a_hit(rest->share / rows, rest->lookups);
}

/* Independent draws repeat, so a trace that avoids repeats needs a larger table than it names. */
static void widen(tail *rest, int64_t most_rows)
{
    const double may_lack = fmax(WIDENING_TOLERANCE * ((double)rest->first + rest->distinct[0]), 1);
    while (rest->end < most_rows && most_distinct(rest) < rest->distinct[0] - may_lack)
        rest->end = br_min(rest->end + 1 + rest->end / 16, most_rows);
    rest->target = fmin(rest->distinct[0], most_distinct(rest));
}

/* Chi-squared over the shares. Missing the distinct rows of the whole is worse than any of that. */
static zipf rate(const tail *rest, double q, double s)
{
    zipf law = {.q = q, .s = s};
    double expected[MAX_SHARES];
    expect_distinct(rest, law, expected);
    const double miss = fabs(expected[0] - rest->target) / ((double)rest->first + rest->target);
    for (int i = 0; i < rest->share_count; i++)
        law.loss += pow(expected[i] - rest->distinct[i], 2) / rest->variance[i];
    if (miss > DISTINCT_TOLERANCE)
        return (zipf){q, s, OUT_OF_TOLERANCE * miss, expected[0] > rest->target};
    return law;
}

static double with_four_digits(double value)
{
    const double scale = pow(10, 3 - floor(log10(value)));
    return round(value * scale) / scale;
}

/* A golden-section search of the logarithm. */
static zipf best_s(const tail *rest, double q)
{
    const double step = (sqrt(5) - 1) / 2;
    double low = FLATTEST_S, high = 1 + log(MOST_REJECTIONS) / log((double)rest->first + q + 1);
    zipf left = rate(rest, q, high * pow(low / high, step));
    zipf right = rate(rest, q, low * pow(high / low, step));
    for (int i = 0; i < SEARCH_STEPS; i++) {
        if (left.loss <= right.loss && !left.is_too_flat) {
            high = right.s;
            right = left;
            left = rate(rest, q, high * pow(low / high, step));
        } else {
            low = left.s;
            left = right;
            right = rate(rest, q, low * pow(high / low, step));
        }
    }
    return left.loss <= right.loss ? left : right;
}

/* The plainest law that the lookups allow. A larger q with a larger s gives nearly the same tail,
 * so q stays 1 without clear evidence. */
static zipf best_law(const tail *rest)
{
    static const double steps[] = {1, 1.5, 2, 3, 5, 7};
    const zipf flat = rate(rest, 1, FLATTEST_S), plain = best_s(rest, 1);
    if (flat.loss <= plain.loss + EVIDENCE_FOR_S)
        return flat;
    zipf best = plain;
    for (int i = 1, rises = 0; plain.loss > EVIDENCE_FOR_Q && rises < 3; i++) {
        const int decade = i / BR_COUNT(steps);
        const double q = steps[i % BR_COUNT(steps)] * pow(10, decade);
        if (q > (double)rest->end)
            break;
        const zipf law = best_s(rest, q);
        rises = law.loss < best.loss ? 0 : rises + 1;
        best = rises ? best : law;
    }
    return best.loss < plain.loss - EVIDENCE_FOR_Q ? best : plain;
}

/* A few rows with hashed ids end more abruptly than any tail may, so they get a smaller table. */
static zipf narrow(tail *rest, zipf best)
{
    tail trial = *rest;
    const int64_t end = rest->end;
    for (int64_t rows = llround(rest->distinct[0]); rest->first + rows < end;
         rows += 1 + rows / 4) {
        trial.end = rest->first + rows;
        const zipf law = best_law(&trial);
        if (law.loss < best.loss) {
            best = law;
            rest->end = trial.end;
        } else if (best.loss < OUT_OF_TOLERANCE * DISTINCT_TOLERANCE) {
            break;
        }
    }
    return best;
}

/* FBGEMM's measure, over the ranks that occur. The hitters are exact, so only the tail adds to it.
 */
static double divergence_bits(const tail *rest, zipf law, int64_t distinct)
{
    const double log_scale = log(rest->share / total_weight(rest, law, distinct));
    double sum = 0, row = (double)rest->first;
    for (const br_count *run = rest->runs; run < rest->runs + rest->run_count; run++) {
        const double share = (double)run->value / rest->lookups;
        const double log_ratio = log(share) - log_scale;
        for (int64_t i = 0; i < run->count; i++)
            sum += share * (log_ratio - log_weight(rest, law, row++));
    }
    return fmax(sum, 0) / M_LN2;
}

static void fit_tail(tail *rest, int64_t most_rows, br_rows_estimate *estimate)
{
    rest->end = estimate->rows;
    count_distinct(rest);
    widen(rest, most_rows);
    zipf law = best_law(rest);
    if (law.is_too_flat)
        law = narrow(rest, law);
    law.s = with_four_digits(law.s);
    double expected[MAX_SHARES];
    expect_distinct(rest, law, expected);
    for (int i = 0; i < rest->share_count; i++)
        estimate->worst_miss =
            fmax(estimate->worst_miss, (fabs(expected[i] - rest->distinct[i]) - 1) /
                                           ((double)rest->first + rest->distinct[i]));
    estimate->tail_repeats = llround(rest->share * rest->lookups - rest->distinct[0]);
    estimate->rows = rest->end;
    estimate->zipf_q = law.q;
    estimate->zipf_s = law.s;
    estimate->expected_distinct += expected[0];
    estimate->kl_bits = divergence_bits(rest, law, estimate->distinct);
}

bitroof_status br_estimate_rows(const br_tally *lookups, int64_t rows, int64_t most_rows,
                                br_rows_estimate *estimate, br_error *error)
{
    *estimate = (br_rows_estimate){.lookups = lookups->total,
                                   .distinct = lookups->distinct,
                                   .given_rows = rows,
                                   .rows = rows,
                                   .zipf_q = 1,
                                   .zipf_s = FLATTEST_S};
    g_auto(br_tally) counts = {0};
    for (int64_t i = 0; i < lookups->capacity; i++)
        if (lookups->slots[i].count)
            BR_TRY(br_add_to_tally(&counts, lookups->slots[i].count, 1, error));
    if (!counts.slots)
        return BITROOF_OK;
    tail rest = sort_into_runs(&counts);
    take_hitters(&rest, estimate);
    if (rest.run_count)
        fit_tail(&rest, most_rows, estimate);
    return BITROOF_OK;
}
