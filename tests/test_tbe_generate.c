/* The request generator against its distributions. Seeds are fixed, and bounds are about five
 * standard deviations wide. */
#include "embeddings/dice.h"
#include "embeddings/draw.h"
#include "embeddings/rows.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { DRAWS = 200000 };

static br_error error;

static br_ids draw(const br_tbe_indices_params *params, int64_t rows, int64_t count, uint64_t key)
{
    br_ids ids = br_new_ids(count, 64);
    br_draw_rows(params, rows, key, &ids);
    for (int64_t i = 0; i < count; i++)
        assert_true(br_id_at(&ids, i) >= 0 && br_id_at(&ids, i) < rows);
    return ids;
}

static void assert_near(double found, double expected, double bound)
{
    if (!(fabs(found - expected) <= bound))
        fail_msg("%g is not within %g of %g", found, bound, expected);
}

static double *probabilities(const br_tbe_indices_params *params, int64_t rows)
{
    const br_reals *hitters = &params->heavy_hitters;
    double *shares = calloc((size_t)rows, sizeof *shares), rest = 1, tail = 0;
    for (int64_t k = 0; k < hitters->count; k++)
        rest -= shares[k] = hitters->items[k];
    for (int64_t k = hitters->count; k < rows; k++)
        tail += shares[k] =
            pow(((double)k + params->zipf_q) / ((double)hitters->count + params->zipf_q),
                -params->zipf_s);
    for (int64_t k = hitters->count; k < rows; k++)
        shares[k] *= rest / tail;
    return shares;
}

/* Pearson's test, over runs of rows that expect at least `least` draws. */
static void assert_follows(const br_ids *ids, const double *shares, int64_t rows, double least)
{
    int64_t *counts = calloc((size_t)rows, sizeof *counts);
    for (int64_t i = 0; i < ids->count; i++)
        counts[br_id_at(ids, i)]++;
    double statistic = 0, bins = 0, expected = 0, found = 0;
    for (int64_t k = 0; k < rows; k++) {
        assert_true(shares[k] > 0 || counts[k] == 0);
        expected += shares[k] * (double)ids->count;
        found += (double)counts[k];
        if (expected < least && k < rows - 1)
            continue;
        statistic += (found - expected) * (found - expected) / fmax(expected, 1);
        bins++;
        expected = found = 0;
    }
    if (statistic > bins + 5 * sqrt(2 * bins) + 5)
        fail_msg("chi-squared is %g over %g bins", statistic, bins);
    free(counts);
}

static void test_rows_follow_hitters_and_tail(void **state)
{
    (void)state;
    static double hitters[] = {0.05, 0.3, 0, 0.02, 0.13}, halves[] = {0.5, 0.5};
    const struct {
        br_tbe_indices_params params;
        int64_t rows;
    } cases[] = {{{.zipf_q = 0.1, .zipf_s = 0.1}, 100000},
                 {{.zipf_q = 0.1, .zipf_s = 1.1}, 100}, /* FBGEMM gives row 0 0.20 for 0.75 */
                 {{.zipf_q = 1, .zipf_s = 1}, 10000},
                 {{.zipf_q = 90000, .zipf_s = 1.99}, 50000}, /* FBGEMM rejects nearly all */
                 {{.zipf_q = 1000, .zipf_s = 300}, 5000},
                 {{.zipf_q = 1e-9, .zipf_s = 1e-9}, 7},
                 {{.zipf_q = 2, .zipf_s = 2}, 1},
                 {{{5, hitters}, .zipf_q = 2.75, .zipf_s = 0.89}, 20000},
                 {{{5, hitters}, .zipf_q = 1, .zipf_s = 5}, 6},
                 {{{2, halves}, .zipf_q = 1, .zipf_s = 1}, 50}};
    for (int i = 0; i < BR_COUNT(cases); i++) {
        const br_ids ids = draw(&cases[i].params, cases[i].rows, DRAWS, (uint64_t)i);
        double *shares = probabilities(&cases[i].params, cases[i].rows);
        assert_follows(&ids, shares, cases[i].rows, 20);
        assert_follows(&ids, shares, cases[i].rows, DRAWS / 20.0); /* sees a slight tilt */
        free(shares);
        free(ids.data);
    }
}

/* With s = 1/2, a row is below a quarter of the rows half of the time. */
static void test_huge_tables_and_exponents(void **state)
{
    (void)state;
    const int64_t rows = INT64_C(1) << 40;
    br_ids ids = draw(&(br_tbe_indices_params){.zipf_q = 1, .zipf_s = 0.5}, rows, DRAWS, 1);
    double low = 0, odd = 0;
    for (int64_t i = 0; i < DRAWS; i++) {
        low += br_id_at(&ids, i) < rows / 4;
        odd += (double)(br_id_at(&ids, i) & 1);
    }
    assert_near(low / DRAWS, 0.5, 0.006);
    assert_near(odd / DRAWS, 0.5, 0.006);
    free(ids.data);
    ids = draw(&(br_tbe_indices_params){.zipf_q = 1e-300, .zipf_s = 1e12}, rows, 100, 1);
    for (int64_t i = 0; i < ids.count; i++)
        assert_int_equal(br_id_at(&ids, i), 0);
    free(ids.data);
}

typedef struct keyed_draw {
    double key;
    int64_t row;
} keyed_draw;

static int compare_keys(const void *a, const void *b)
{
    const double first = ((const keyed_draw *)a)->key, second = ((const keyed_draw *)b)->key;
    return (first > second) - (first < second);
}

/* FBGEMM's rule, as it is stated. */
static void cluster_directly(const br_ids *ids, int64_t rows)
{
    keyed_draw *draws = calloc((size_t)ids->count, sizeof *draws);
    int64_t *counts = calloc((size_t)rows, sizeof *counts);
    for (int64_t i = 0; i < ids->count; i++)
        counts[br_id_at(ids, i)]++;
    br_dice dice = {99, 0};
    keyed_draw *own = draws;
    for (int64_t row = 0; row < rows; own += counts[row++]) {
        for (int64_t i = 0; i < counts[row]; i++) {
            own[i] = (keyed_draw){br_roll_unit(&dice), row};
            if (i > 0 && br_roll_unit(&dice) >= 0.4)
                own[i].key = own[br_roll_below(&dice, i)].key -
                             log(br_roll_unit(&dice)) / (5 * (double)counts[row]);
        }
    }
    qsort(draws, (size_t)ids->count, sizeof *draws, compare_keys);
    for (int64_t i = 0; i < ids->count; i++)
        br_set_id(ids, i, draws[i].row);
    free(draws);
    free(counts);
}

static double share_of_repeats_within(const br_ids *ids, int64_t rows, int64_t distance)
{
    int64_t *last = calloc((size_t)rows, sizeof *last), near = 0;
    for (int64_t i = 1; i <= ids->count; i++) {
        int64_t *own = &last[br_id_at(ids, i - 1)];
        near += *own && i - *own <= distance;
        *own = i;
    }
    free(last);
    return (double)near / (double)ids->count;
}

static void test_repeats_cluster(void **state)
{
    (void)state;
    enum { ROWS = 5000 };
    const br_tbe_indices_params even = {.zipf_q = 1, .zipf_s = 1e-9};
    const br_ids ids = draw(&even, ROWS, DRAWS, 3), direct = draw(&even, ROWS, DRAWS, 4);
    cluster_directly(&direct, ROWS);
    for (int64_t distance = ROWS / 100; distance <= 2 * (int64_t)ROWS; distance *= 3)
        assert_near(share_of_repeats_within(&ids, ROWS, distance),
                    share_of_repeats_within(&direct, ROWS, distance), 0.008);
    const double if_independent = 1 - exp(-0.1);
    assert_true(share_of_repeats_within(&ids, ROWS, ROWS / 10) > 3 * if_independent);
    free(ids.data);
    free(direct.data);
}

typedef struct moments {
    double mean, deviation, least, most;
} moments;

static moments moments_of(const int64_t *values, int64_t count)
{
    moments found = {0, 0, INFINITY, -INFINITY};
    for (int64_t i = 0; i < count; i++) {
        found.mean += (double)values[i] / (double)count;
        found.deviation += (double)(values[i] * values[i]) / (double)count;
        found.least = fmin(found.least, (double)values[i]);
        found.most = fmax(found.most, (double)values[i]);
    }
    found.deviation = sqrt(fmax(found.deviation - found.mean * found.mean, 0));
    return found;
}

static moments lengths_of(br_tbe_pooling_params pooling)
{
    br_tbe_config config = br_default_tbe_config;
    config.T = 1;
    config.batch_params.B = 40000;
    config.pooling_params = pooling;
    br_tbe_request request;
    assert_int_equal(br_draw_tbe_bags(&config, 0, &request, &error), BITROOF_OK);
    int64_t *offsets = request.offsets.data;
    assert_int_equal(offsets[0], 0);
    assert_int_equal(offsets[40000], request.indices.count);
    for (int bag = 0; bag < 40000; bag++)
        offsets[bag] = offsets[bag + 1] - offsets[bag];
    const moments found = moments_of(offsets, 40000);
    br_free_tbe_request(&request);
    return found;
}

static void test_lengths(void **state)
{
    (void)state;
    moments found = lengths_of((br_tbe_pooling_params){.L = 12, .sigma_L = 4});
    assert_near(found.mean, 11.5, 0.1);
    assert_near(found.deviation, 4, 0.08);
    assert_true(found.least == 0);
    found = lengths_of(
        (br_tbe_pooling_params){.L = 2, .sigma_L = 14, .length_distribution = BR_TBE_UNIFORM});
    assert_near(found.mean, 8, 0.1);
    assert_near(found.deviation, sqrt(14), 0.05);
    assert_true(found.least == 2 && found.most == 14);
    found = lengths_of((br_tbe_pooling_params){.L = 12, .sigma_L = 0});
    assert_true(found.least == 12 && found.most == 12);
    found = lengths_of((br_tbe_pooling_params){.L = 7, .sigma_L = 7, .Ls = {1, (double[]){0.75}}});
    assert_near(found.mean, 0.75, 1e-9);
    assert_true(found.least == 0 && found.most == 1);
    found = lengths_of((br_tbe_pooling_params){
        .L = 7, .sigma_L = 3, .Ls = {1, (double[]){30.5}}, .varies_around_Ls = true});
    assert_near(found.mean, 30, 0.08);
    assert_near(found.deviation, 3, 0.07);
}

static moments batch_sizes_of(br_tbe_batch_params batch)
{
    br_tbe_config config = br_default_tbe_config;
    config.T = 500;
    config.batch_params = batch;
    br_tbe_request request;
    assert_int_equal(br_draw_tbe_bags(&config, 0, &request, &error), BITROOF_OK);
    assert_int_equal(request.ranks, 8);
    const moments found = moments_of(request.batch_sizes, 4000);
    assert_near((double)request.offsets.count - 1, 4000 * found.mean, 1e-3);
    br_free_tbe_request(&request);
    return found;
}

static void test_batch_sizes(void **state)
{
    (void)state;
    moments found = batch_sizes_of((br_tbe_batch_params){64, 16, BR_TBE_NORMAL, 8, {0}});
    assert_near(found.mean, 63.5, 1.3);
    assert_near(found.deviation, 16, 0.9);
    found = batch_sizes_of((br_tbe_batch_params){1, 50, BR_TBE_NORMAL, 8, {0}});
    assert_near(found.mean, 50 * sqrt(2 / M_PI) - 0.5, 2.4); /* negative draws are mirrored */
    assert_true(found.least == 1);
    found = batch_sizes_of((br_tbe_batch_params){3, 9, BR_TBE_UNIFORM, 8, {0}});
    assert_near(found.mean, 6, 0.16);
    assert_true(found.least == 3 && found.most == 9);
}

static void test_mixed_dims(void **state)
{
    (void)state;
    enum { TABLES = 4000 };
    br_tbe_config config = br_default_tbe_config;
    config.T = TABLES;
    config.D = 48;
    config.mixed_dim = true;
    g_autofree br_tbe_table *tables = br_draw_tbe_tables(&config, 0);
    static int64_t dims[TABLES];
    for (int i = 0; i < TABLES; i++)
        assert_int_equal((dims[i] = tables[i].dim) % 4, 0);
    const moments found = moments_of(dims, TABLES);
    assert_near(found.mean, 49, 1.1);
    assert_true(found.least == 24 && found.most == 72);
}

static br_tbe_request generate(const br_tbe_config *config, uint64_t seed, int64_t number)
{
    br_tbe_request request;
    assert_int_equal(br_check_tbe_config(config, &error), BITROOF_OK);
    assert_int_equal(br_draw_tbe_bags(config, seed, &request, &error), BITROOF_OK);
    br_draw_tbe_indices(config, seed, number, &request);
    return request;
}

static void test_requests_differ_and_repeat(void **state)
{
    (void)state;
    br_tbe_config config = br_default_tbe_config;
    config.T = config.batch_params.B = 4;
    br_tbe_request requests[] = {generate(&config, 0, 1), generate(&config, 0, 1),
                                 generate(&config, 0, 2), generate(&config, 1, 1)};
    for (int i = 1; i < BR_COUNT(requests); i++) {
        int same = 0;
        for (int64_t at = 0; at < 320; at++)
            same += br_id_at(&requests[0].indices, at) == br_id_at(&requests[i].indices, at);
        assert_int_equal(same, i == 1 ? 320 : 0);
    }
    for (int i = 0; i < BR_COUNT(requests); i++)
        br_free_tbe_request(&requests[i]);
}

static void test_each_feature_draws_over_its_own_table(void **state)
{
    (void)state;
    int64_t rows[] = {40000, 3, 900};
    br_tbe_indices_params params[] = {{.zipf_q = 1250, .zipf_s = 0.35},
                                      {{1, (double[]){0.6}}, .zipf_q = 1, .zipf_s = 1.6},
                                      {.zipf_q = 12.5, .zipf_s = 1.15}};
    br_tbe_config config = br_default_tbe_config;
    config.T = 3;
    config.Es = (br_integers){3, rows};
    config.indices_params.index_bits = 32;
    for (int has_list = 0; has_list < 2; has_list++) {
        config.indices_params_list = (br_tbe_indices_list){has_list ? 3 : 0, params};
        br_tbe_request request = generate(&config, 0, 0);
        for (int64_t feature = 0; feature < 3; feature++) {
            const br_ids own = br_ids_part(&request.indices, feature * 10240, 10240);
            double *shares = probabilities(br_feature_params(&config, feature), rows[feature]);
            assert_follows(&own, shares, rows[feature], 200);
            free(shares);
        }
        br_free_tbe_request(&request);
    }
}

static void test_ids_change_width(void **state)
{
    (void)state;
    const int64_t values[] = {7, -1, INT32_MAX, 0, 123456};
    br_ids ids = br_new_ids(BR_COUNT(values), 32);
    for (int i = 0; i < BR_COUNT(values); i++)
        br_set_id(&ids, i, values[i]);
    for (int round = 0; round < 3; round++) {
        assert_int_equal(br_convert_ids(&ids, round == 1 ? 32 : 64, &error), BITROOF_OK);
        for (int i = 0; i < BR_COUNT(values); i++)
            assert_int_equal(br_id_at(&ids, i), values[i]);
    }
    br_set_id(&ids, 4, INT64_C(1) << 31);
    assert_int_equal(br_convert_ids(&ids, 32, &error), BITROOF_INVALID_ARGUMENT);
    assert_non_null(strstr(error.message, "position 4"));
    assert_int_equal(br_id_at(&ids, 1), -1);
    free(ids.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_rows_follow_hitters_and_tail),
                                       cmocka_unit_test(test_huge_tables_and_exponents),
                                       cmocka_unit_test(test_repeats_cluster),
                                       cmocka_unit_test(test_lengths),
                                       cmocka_unit_test(test_batch_sizes),
                                       cmocka_unit_test(test_mixed_dims),
                                       cmocka_unit_test(test_requests_differ_and_repeat),
                                       cmocka_unit_test(test_each_feature_draws_over_its_own_table),
                                       cmocka_unit_test(test_ids_change_width)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
