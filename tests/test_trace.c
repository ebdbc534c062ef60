/* Traces come back value for value, and the estimator finds what was drawn. */
#include "embeddings/estimate.h"
#include "embeddings/rows.h"
#include "embeddings/trace.h"
#include "embeddings/trace_file.h"
#include "io/number.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

static br_error error;

static br_trace load(const br_tbe_options *options)
{
    br_trace trace;
    if (br_load_trace(options, false, &trace, &error) != BITROOF_OK)
        fail_msg("%s", error.message);
    return trace;
}

static void assert_ids_start(const br_ids *ids, int64_t first, const int64_t *values, int count)
{
    assert_in_range(first + count, 0, ids->count);
    for (int i = 0; i < count; i++)
        assert_int_equal(br_id_at(ids, first + i), values[i]);
}

static int64_t sum_of(const br_ids *ids)
{
    int64_t sum = 0;
    for (int64_t i = 0; i < ids->count; i++)
        sum += br_id_at(ids, i);
    return sum;
}

static void test_samples(void **unused)
{
    (void)unused;
    br_trace trace = load(&(br_tbe_options){.trace_path = TEST_DATA "/tbe/fbgemm_t4_bs256.pt.gz"});
    const br_tbe_request *request = &trace.request;
    assert_int_equal(request->indices.bits, 32);
    assert_int_equal(sum_of(&request->indices), 764568290);
    assert_ids_start(&request->offsets, 0, (const int64_t[]){0, 0, 2, 3, 5}, 5);
    assert_ids_start(&request->indices, 293, (const int64_t[]){186342, 182601, 129138}, 3);
    assert_ids_start(&request->indices, 7930, (const int64_t[]){2283, 2131, 693}, 3);
    br_free_trace(&trace);

    trace = load(&(br_tbe_options){.indices_path = TEST_DATA "/tbe/indices.pt",
                                   .offsets_path = TEST_DATA "/tbe/offsets.pt",
                                   .T = "2"});
    assert_int_equal(request->indices.bits, 64);
    assert_int_equal(sum_of(&request->indices), 44620234);
    assert_ids_start(&request->offsets, 0, (const int64_t[]){0, 8, 12, 21, 32}, 5);
    assert_ids_start(&request->indices, 0, (const int64_t[]){3071, 265, 2769, 4448}, 4);
    br_free_trace(&trace);
}

static void test_what_torch_saves(void **unused)
{
    (void)unused;
    static const char *const names[] = {"tuple",          "list_int32", "dict_float",
                                        "ordered_narrow", "views",      "cuda_no_crc"};
    static const int64_t indices[] = {7, 7, 2, 0, 7, 5, 3, 3, 3, 1, 3};
    static const int64_t offsets[] = {0, 2, 2, 6, 7, 9, 11};
    for (int i = 0; i < BR_COUNT(names); i++) {
        char path[4096];
        snprintf(path, sizeof path, TEST_DATA "/torch_save/%s.pt", names[i]);
        br_trace trace = load(&(br_tbe_options){.trace_path = path});
        assert_int_equal(trace.request.features, 2);
        assert_ids_start(&trace.request.indices, 0, indices, BR_COUNT(indices));
        assert_ids_start(&trace.request.offsets, 0, offsets, BR_COUNT(offsets));
        br_free_trace(&trace);
    }
}

static int64_t below(int64_t end)
{
    static uint64_t counter;
    return (int64_t)(br_random_bits(1, counter++) % (uint64_t)end);
}

enum { FEATURES = 5 };

/* With empty bags and pruned rows. Long bags make the reader give back memory. */
static br_tbe_request random_request(int64_t longest_bag)
{
    br_tbe_request request = {0};
    br_shape_request(&request, FEATURES, 1 + below(2));
    for (int64_t i = 0, spread = 1 + 3 * below(2); i < FEATURES * request.ranks; i++)
        br_set_batch_size(&request, i, 3 + below(spread));
    const int64_t bags = request.first_bags[FEATURES];
    int64_t total = 0;
    request.offsets = br_new_ids(bags + 1, 32 << below(2));
    br_set_id(&request.offsets, 0, 0);
    for (int64_t bag = 1; bag <= bags; bag++)
        br_set_id(&request.offsets, bag, total += below(3) ? below(longest_bag + 1) : 0);
    request.indices = br_new_ids(total, 32 << below(2));
    for (int64_t i = 0; i < total; i++)
        br_set_id(&request.indices, i, below(1000) - 1);
    return request;
}

static int64_t first_bag(const br_tbe_request *request, int64_t feature)
{
    int64_t bag = 0;
    while (feature-- > 0)
        bag += br_feature_bags(request, feature);
    return bag;
}

static void assert_feature_kept(const br_tbe_request *saved, int64_t table, int64_t max_rows,
                                const br_trace *trace, int64_t place)
{
    const br_tbe_request *loaded = &trace->request;
    assert_memory_equal(loaded->batch_sizes + place * loaded->ranks,
                        saved->batch_sizes + table * saved->ranks,
                        (size_t)saved->ranks * sizeof(int64_t));
    int64_t rows = 1;
    for (int64_t bag = 0; bag < br_feature_bags(saved, table); bag++) {
        const int64_t old_bag = first_bag(saved, table) + bag;
        const int64_t new_bag = first_bag(loaded, place) + bag;
        int64_t to = br_id_at(&loaded->offsets, new_bag);
        for (int64_t from = br_id_at(&saved->offsets, old_bag);
             from < br_id_at(&saved->offsets, old_bag + 1); from++) {
            const int64_t index = br_id_at(&saved->indices, from);
            const int64_t folded = max_rows && index >= 0 ? index % max_rows : index;
            assert_int_equal(br_id_at(&loaded->indices, to++), folded);
            rows = br_max(rows, folded + 1);
        }
        assert_int_equal(to, br_id_at(&loaded->offsets, new_bag + 1));
    }
    assert_int_equal(trace->Es[place], rows);
}

static void test_saved_requests_come_back(void **unused)
{
    (void)unused;
    for (int round = 0; round < 24; round++) {
        char path[64];
        snprintf(path, sizeof path, "trace-%d.pt%s", (int)getpid(), below(2) ? ".gz" : "");
        br_tbe_request saved = random_request((int64_t[]){0, 3, 3, 9, 500, 200000}[round % 6]);
        assert_int_equal(br_save_trace(path, &saved, &error), BITROOF_OK);
        int64_t tables[FEATURES];
        const int64_t count = below(FEATURES + 1), start = below(FEATURES), step = 1 + below(4);
        for (int i = 0; i < FEATURES; i++)
            tables[i] = count ? (start + i * step) % FEATURES : i;
        g_autoptr(GString) list = g_string_new("");
        for (int i = 0; i < count; i++)
            g_string_append_printf(list, "%s%d", i ? "," : "", (int)tables[i]);
        const int64_t max_rows = below(2) * (1 + below(999));
        br_trace trace =
            load(&(br_tbe_options){.trace_path = path, .tables = list->str, .max_rows = max_rows});
        unlink(path);
        assert_int_equal(trace.request.features, count ? count : FEATURES);
        assert_int_equal(trace.request.indices.bits, saved.indices.bits);
        assert_int_equal(trace.request.offsets.bits, saved.offsets.bits);
        for (int64_t place = 0; place < trace.request.features; place++)
            assert_feature_kept(&saved, tables[place], max_rows, &trace, place);
        br_free_trace(&trace);
        br_free_tbe_request(&saved);
    }
}

static void assert_within(double found, double expected, double bound)
{
    if (!(fabs(found - expected) <= bound))
        fail_msg("%g is not within %g of %g", found, bound, expected);
}

static br_rows_estimate estimate_draws(const br_tbe_indices_params *params, int64_t rows,
                                       int64_t lookups)
{
    br_tally tally = {0};
    br_rows_estimate estimate;
    const br_ids ids = br_new_ids(lookups, 64);
    br_draw_rows(params, rows, (uint64_t)below(INT64_MAX), &ids);
    assert_int_equal(br_tally_rows(&tally, &ids, &error), BITROOF_OK);
    assert_int_equal(br_estimate_rows(&tally, rows, BR_MAX_SIZE, &estimate, &error), BITROOF_OK);
    br_free_tally(&tally);
    free(ids.data);
    return estimate;
}

/* What it expects is within 5%, and one more draw within 10% or, for a few rows, its own spread. */
static void assert_draws_again(br_rows_estimate estimate)
{
    const br_tbe_indices_params params = {{estimate.hitter_count, estimate.hitters},
                                          .zipf_q = estimate.zipf_q,
                                          .zipf_s = estimate.zipf_s};
    const double distinct = (double)estimate.distinct;
    assert_within(estimate.expected_distinct, distinct, 0.05 * distinct);
    assert_within((double)estimate_draws(&params, estimate.rows, estimate.lookups).distinct,
                  distinct, distinct < 500 ? 2.5 * sqrt(distinct) : 0.1 * distinct);
}

static void test_the_estimate_finds_what_was_drawn(void **unused)
{
    (void)unused;
    static double hitters[] = {0.2, 0.1, 0.05}, steep[] = {0.6, 0.31, 0.05, 0.02};
    static const struct {
        br_tbe_indices_params params;
        int64_t rows, lookups;
        double bound; /* of s */
    } cases[] = {{{.zipf_q = 1, .zipf_s = 1.05}, 1000, 5120, 0.06},
                 {{.zipf_q = 1, .zipf_s = 1.05}, 1000000, 5120, 0.03},
                 {{.zipf_q = 1, .zipf_s = 1.05}, BR_MAX_SIZE, 50000, 0.01},
                 {{{3, hitters}, .zipf_q = 1, .zipf_s = 1.05}, 100000, 50000, 0.02},
                 {{{4, steep}, .zipf_q = 1, .zipf_s = 0.5}, 1000, 100000, 0.1},
                 {{.zipf_q = 1, .zipf_s = 1e-9}, 100, 50000, 0.05},
                 {{.zipf_q = 1, .zipf_s = 1e-9}, 10000, 5120, 0.1},
                 {{.zipf_q = 1, .zipf_s = 0.6}, 100000, 50000, 0.03},
                 {{.zipf_q = 50, .zipf_s = 1.3}, 1000000, 50000, 0.05},
                 {{.zipf_q = 1, .zipf_s = 2}, 1000000, 50000, 0.1},
                 {{.zipf_q = 1, .zipf_s = 3}, 100, 200000, 0.2}};
    for (int i = 0; i < BR_COUNT(cases); i++) {
        const br_rows_estimate estimate =
            estimate_draws(&cases[i].params, cases[i].rows, cases[i].lookups);
        assert_within(estimate.zipf_s, cases[i].params.zipf_s, cases[i].bound);
        assert_int_equal(estimate.rows, cases[i].rows);
        assert_true(estimate.worst_miss < 0.1);
        assert_draws_again(estimate);
    }
}

/* No independent draws give these: each row occurs equally often. */
static void test_the_estimate_keeps_the_distinct_rows_of_any_trace(void **unused)
{
    (void)unused;
    static const struct {
        int64_t distinct, hits, rows;
        int change; /* of the table's size */
    } cases[] = {{5120, 1, 1000000, 0},  {5120, 1, 5120, 1},  {5120, 2, 5120, 1},
                 {5120, 2, 1000000, 0},  {10, 1, 1000000, 0}, {25, 4000, 1 << 30, -1},
                 {600, 200, 1 << 30, 0}, {3, 100, 3, 0},      {1, 1, 1, 0}};
    for (int i = 0; i < BR_COUNT(cases); i++) {
        br_tally tally = {0};
        for (int64_t row = 0; row < cases[i].distinct; row++)
            assert_int_equal(br_add_to_tally(&tally, row, cases[i].hits, &error), BITROOF_OK);
        br_rows_estimate estimate;
        assert_int_equal(br_estimate_rows(&tally, cases[i].rows, BR_MAX_SIZE, &estimate, &error),
                         0);
        assert_int_equal((estimate.rows > cases[i].rows) - (estimate.rows < cases[i].rows),
                         cases[i].change);
        assert_true(pow(estimate.hitter_count + estimate.zipf_q, estimate.zipf_s - 1) < 1.1e5);
        assert_draws_again(estimate);
        br_free_tally(&tally);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_samples), cmocka_unit_test(test_what_torch_saves),
        cmocka_unit_test(test_saved_requests_come_back),
        cmocka_unit_test(test_the_estimate_finds_what_was_drawn),
        cmocka_unit_test(test_the_estimate_keeps_the_distinct_rows_of_any_trace)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
