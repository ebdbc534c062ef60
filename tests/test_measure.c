/* The public harness, through the shared library. test_harness.c tests the method itself. */
#include <bitroof/bitroof.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum { COUNT = 1024, BYTES = COUNT * sizeof(float), SETS = 8 };

static bitroof_context *context;
static bitroof_results *results;
static bitroof_measure_options options;
static bitroof_kernel kernel;
static bitroof_buffer buffers[2];
static float in[COUNT], out[COUNT];
static struct {
    int calls, failing_call, written;
    const uint8_t *lowest, *highest;
    uint8_t *memory;
} seen;

static int negate(void *user, void *const *set)
{
    assert_ptr_equal(user, &seen);
    const uint8_t *input = set[0];
    if (input != (uint8_t *)in) {
        seen.lowest = seen.lowest && seen.lowest < input ? seen.lowest : input;
        seen.highest = seen.highest && seen.highest > input ? seen.highest : input;
    }
    for (int i = 0; i < seen.written; i++)
        ((float *)set[1])[i] = -((const float *)set[0])[i];
    return ++seen.calls == seen.failing_call ? 7 : 0;
}

static int check(void *user, void *const *set)
{
    (void)user;
    int wrong = 0;
    for (int i = 0; i < COUNT; i++)
        wrong += ((const float *)set[1])[i] != -in[i];
    return wrong;
}

static int set_up(void **state)
{
    (void)state;
    memset(&seen, 0, sizeof seen);
    seen.written = COUNT;
    for (int i = 0; i < COUNT; i++)
        out[i] = -(in[i] = (float)i);
    buffers[0] = (bitroof_buffer){in, BYTES, BITROOF_BUFFER_INPUT};
    buffers[1] = (bitroof_buffer){out, BYTES, BITROOF_BUFFER_OUTPUT};
    kernel = (bitroof_kernel){sizeof kernel, "negate", "n=1024",           negate,
                              check,         &seen,    .buffers = buffers, .buffer_count = 2};
    bitroof_measure_options_init(&options, sizeof options);
    options.roof = 0;
    options.max_time_s = 0.005;
    options.rotating_bytes = (int64_t)SETS * 2 * BYTES;
    const bitroof_context_options one_thread = {.size = sizeof one_thread, .threads = 1};
    return bitroof_context_create(&context, &one_thread) ||
           bitroof_results_create(context, &results);
}

static int tear_down(void **state)
{
    (void)state;
    bitroof_results_destroy(results);
    bitroof_context_destroy(context);
    return 0;
}

static bitroof_status measure(void)
{
    return bitroof_measure(context, &kernel, 1, results, &options);
}

static double number(int64_t row, const char *key)
{
    return bitroof_results_number(results, row, key);
}

static void assert_holds(const char *text, const char *words)
{
    if (!strstr(text, words))
        fail_msg("'%s' lacks '%s'", text, words);
}

static void assert_fails(bitroof_status status, const char *words)
{
    assert_int_equal(measure(), status);
    assert_holds(bitroof_last_error(context), words);
    assert_int_equal(bitroof_results_count(results), 0);
}

static void a_row_describes_the_timing(void **state)
{
    (void)state;
    kernel.flops = COUNT;
    assert_int_equal(measure(), BITROOF_OK);
    assert_string_equal(bitroof_results_text(results, 0, "workload"),
                        "custom kernel=negate n=1024 threads=1 cache=rotate rotating_size=65536");
    assert_true(0 < number(0, "time_lo_s") && number(0, "time_lo_s") <= number(0, "time_s") &&
                number(0, "time_s") <= number(0, "time_hi_s"));
    assert_true(number(0, "bytes") == 2 * BYTES && number(0, "flops") == COUNT);
    assert_true(number(0, "footprint_bytes") == SETS * 2 * BYTES && number(0, "verified") == 1);
    assert_holds(bitroof_results_text(results, 0, "notes"), "too small to leave the cache");
    assert_true(isnan(number(0, "roof_share")) && isnan(number(0, "kernel")));
    assert_true(isnan(number(1, "time_s")) && isnan(number(-1, "time_s")) &&
                isnan(number(0, NULL)));
    assert_string_equal(bitroof_results_text(NULL, 0, "kernel"), "");
}

static void *allocate(void *user, int64_t bytes)
{
    (void)user;
    seen.memory = malloc((size_t)bytes + 1);
    return seen.memory + 1;
}

static void copies_lie_aligned_in_the_callers_memory(void **state)
{
    (void)state;
    kernel.allocate = allocate;
    for (options.max_time_s = 0.005; seen.calls <= SETS; options.max_time_s *= 4) {
        free(seen.memory);
        memset(&seen, 0, sizeof seen);
        seen.written = COUNT;
        assert_int_equal(measure(), BITROOF_OK);
    }
    assert_true(seen.lowest > seen.memory && (uintptr_t)seen.lowest % 64 == 0);
    assert_int_equal(seen.highest - seen.lowest, (SETS - 1) * 2 * BYTES);
    free(seen.memory);
}

static void kernels_of_a_later_version_each_get_a_row(void **state)
{
    (void)state;
    struct {
        bitroof_kernel kernel;
        int64_t added;
    } pair[2] = {{kernel, 0}, {kernel, 0}};
    pair[0].kernel.size = pair[1].kernel.size = sizeof pair[0];
    pair[1].kernel.check = NULL;
    pair[1].kernel.settings = NULL;
    buffers[0].use = BITROOF_BUFFER_UPDATED;
    options.cache = BITROOF_CACHE_HOT;
    options.rotating_bytes = 0;
    assert_int_equal(bitroof_measure(context, &pair[0].kernel, 2, results, &options), BITROOF_OK);
    assert_null(seen.lowest);
    assert_string_equal(bitroof_results_text(results, 1, "workload"),
                        "custom kernel=negate bytes=12288 threads=1 cache=hot");
    assert_true(number(0, "verified") == 1 && number(1, "verified") == 0);
    assert_holds(bitroof_results_text(results, 1, "notes"), "not checked");
}

static void a_failing_kernel_adds_no_row(void **state)
{
    (void)state;
    seen.written = COUNT - 1; /* the last element was right before it was poisoned */
    assert_fails(BITROOF_WRONG_RESULT, "negate: failed its check");
    seen.written = COUNT;
    seen.failing_call = seen.calls + 3;
    assert_fails(BITROOF_SYSTEM_ERROR, "negate: run returned 7");
    options.rotating_bytes = INT64_MAX;
    assert_fails(BITROOF_OUT_OF_MEMORY, "is free");
}

#define assert_refused_with(field, value, words)                                                   \
    do {                                                                                           \
        const __typeof__(field) before = field;                                                    \
        (field) = value;                                                                           \
        assert_fails(BITROOF_INVALID_ARGUMENT, words);                                             \
        (field) = before;                                                                          \
    } while (0)

static void bad_arguments_are_named(void **state)
{
    (void)state;
    assert_refused_with(kernel.size, 0, "size is 0");
    assert_refused_with(kernel.name, "", "needs a name");
    assert_refused_with(kernel.run, NULL, "negate: run is NULL");
    assert_refused_with(kernel.buffers, NULL, "buffers is NULL");
    assert_refused_with(kernel.buffer_count, 21, "the limit is 20");
    assert_refused_with(kernel.buffer_count, 0, "no bytes to rotate");
    assert_refused_with(kernel.flops, -1, "flops");
    assert_refused_with(kernel.arithmetic, BITROOF_FUSED4, "arithmetic");
    assert_refused_with(buffers[1].data, NULL, "buffer 1: data is NULL");
    assert_refused_with(buffers[1].data, &in[COUNT - 1], "buffers 0 and 1 overlap");
    assert_refused_with(buffers[0].bytes, INT64_MAX, "buffer 0: bytes");
    assert_refused_with(buffers[0].use, 3, "bitroof_buffer_use");
    assert_refused_with(options.cache, 3, "bitroof_cache_mode");
    assert_refused_with(options.cache, BITROOF_CACHE_FLUSH, "rotating_bytes is for rotate");
    assert_refused_with(options.max_time_s, NAN, "max_time_s");
    assert_refused_with(results, NULL, "results is NULL");
    assert_int_equal(bitroof_measure(context, &kernel, 0, results, NULL), BITROOF_INVALID_ARGUMENT);
    assert_true(seen.calls == 0 && out[1] == -1);
}

static void assert_saved(const char *folder, const char *name, const char *words)
{
    char path[256], text[4096] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    assert_int_equal(bitroof_results_save(context, results, path), BITROOF_OK);
    FILE *file = fopen(path, "r");
    assert_true(file && fread(text, 1, sizeof text - 1, file) > 0);
    assert_true(fclose(file) == 0 && unlink(path) == 0);
    assert_holds(text, words);
}

static void a_name_stays_text_in_the_file(void **state)
{
    (void)state;
    char folder[] = "/tmp/bitroof-test-XXXXXX";
    kernel.name = "=\"\x1b";
    assert_non_null(mkdtemp(folder));
    assert_int_equal(measure(), BITROOF_OK);
    assert_saved(folder, "rows.json", "\"kernel\": \"=\\\"\\u001b\"");
    assert_saved(folder, "rows.CSV", ",custom,\"'=\"\"\\x1b\",n=1024,cpu,");
    char path[256];
    snprintf(path, sizeof path, "%s/config.json", folder);
    FILE *other = fopen(path, "w");
    assert_true(other && fputs("{\"hidden_size\": 64}", other) >= 0 && fclose(other) == 0);
    assert_int_equal(bitroof_results_save(context, results, path), BITROOF_INVALID_ARGUMENT);
    assert_holds(bitroof_last_error(context), "is not a bitroof result");
    assert_int_equal(unlink(path), 0);
    for (int i = 0; i < 2; i++)
        assert_int_equal(bitroof_results_save(context, results, path), BITROOF_OK);
    assert_true(unlink(path) == 0 && rmdir(folder) == 0);
    assert_int_equal(bitroof_results_save(context, results, "rows.txt"), BITROOF_INVALID_ARGUMENT);
    assert_holds(bitroof_last_error(context), "must end in .json or .csv");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_row_describes_the_timing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(copies_lie_aligned_in_the_callers_memory, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(kernels_of_a_later_version_each_get_a_row, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_failing_kernel_adds_no_row, set_up, tear_down),
        cmocka_unit_test_setup_teardown(bad_arguments_are_named, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_name_stays_text_in_the_file, set_up, tear_down)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
