/* A benchmark's table. Rows that differ only in their cache mode are also printed side by side. */
#include "io/names.h"
#include "report/text.h"

#include <math.h>

#define FLATTERS_ABOVE 1.1

/* The rows of one workload, or -1 for a mode that was not measured. */
typedef struct mode_rows {
    int64_t of[BR_CACHE_MODE_COUNT];
    int64_t first;
} mode_rows;

static const char *const time_keys[] = {"hot_s", "rotate_s", "flush_s"};
static const char *const speedup_keys[] = {"hot_speedup", "rotate_speedup", "flush_speedup"};

static int mode_of(const br_table *table, int64_t row)
{
    return br_find_name(BR_NAMES(br_cache_mode_names), br_get(table, row, cache));
}

/* br_label_conditions ends every workload with the cache mode. */
static size_t length_without_mode(const char *workload)
{
    const char *mode = g_strrstr(workload, " cache=");
    return mode ? (size_t)(mode - workload) : 0;
}

static bool same_work(const br_table *table, int64_t a, int64_t b)
{
    const char *first = br_get(table, a, workload), *second = br_get(table, b, workload);
    const size_t length = length_without_mode(first);
    return length == length_without_mode(second) && memcmp(first, second, length) == 0 &&
           strcmp(br_get(table, a, isa), br_get(table, b, isa)) == 0;
}

static mode_rows take_rows(const br_table *table, int64_t first, int modes, bool *taken)
{
    mode_rows rows = {{-1, -1, -1}, first};
    for (int64_t row = first; row < table->row_count && modes > 0; row++) {
        const int mode = mode_of(table, row);
        if (taken[row] || mode < 0 || rows.of[mode] >= 0 || !same_work(table, first, row))
            continue;
        rows.of[mode] = row;
        taken[row] = true;
        modes--;
    }
    return rows;
}

/* How many times as long the call takes out of cache. NaN unless the intervals tell them apart. */
static double flattery(const br_table *table, const mode_rows *rows)
{
    const int64_t hot = rows->of[BR_HOT],
                  cold = rows->of[rows->of[BR_ROTATE] >= 0 ? BR_ROTATE : BR_FLUSH];
    if (hot < 0 || cold < 0 || !(br_get(table, cold, time_lo_s) > br_get(table, hot, time_hi_s)))
        return NAN;
    const double ratio = br_get(table, cold, time_s) / br_get(table, hot, time_s);
    return ratio > FLATTERS_ABOVE ? ratio : NAN;
}

static void borrow_cell(br_table *to, const char *key, br_cell cell)
{
    cell.is_constant = true;
    br_set_cell(to, to->row_count - 1, key, cell);
}

/* Those before the time say what a row is. */
static bool describes_row(const br_column *column)
{
    return column->key && strcmp(column->key, BR_KEY(time_s)) != 0;
}

static void add_row(br_table *sides, const br_table *table, const mode_rows *rows,
                    const br_column *columns)
{
    br_add_row(sides);
    for (; describes_row(columns); columns++)
        if (strcmp(columns->key, BR_KEY(cache)) != 0)
            borrow_cell(sides, columns->key, br_get_cell(table, rows->first, columns->key));
    for (int mode = 0; mode < BR_CACHE_MODE_COUNT; mode++) {
        if (rows->of[mode] < 0)
            continue;
        borrow_cell(sides, time_keys[mode], br_get_cell(table, rows->of[mode], BR_KEY(time_s)));
        borrow_cell(sides, speedup_keys[mode], br_get_cell(table, rows->of[mode], BR_KEY(speedup)));
    }
    br_put_real(sides, "flattery", flattery(table, rows));
}

static void print_sides(FILE *stream, const br_table *sides, const br_column *columns)
{
    br_column shown[BR_MAX_COLUMNS] = {{0}};
    int count = 0;
    for (; describes_row(&columns[count]); count++)
        shown[count] = columns[count];
    for (int mode = 0; mode < BR_CACHE_MODE_COUNT; mode++)
        shown[count++] = (br_column){time_keys[mode], br_cache_mode_names[mode], BR_SECONDS,
                                     BR_IF_KNOWN, "time"};
    for (int mode = 0; mode < BR_CACHE_MODE_COUNT; mode++)
        shown[count++] = (br_column){speedup_keys[mode], br_cache_mode_names[mode], BR_SPEEDUP,
                                     BR_IF_KNOWN, "speedup"};
    shown[count] = (br_column){"flattery", "hot flatters", BR_SPEEDUP, BR_IF_KNOWN, NULL};
    fputs("\nThe cache modes side by side\n\n", stream);
    br_print_table(stream, sides, 0, sides->row_count, shown);
}

static void print_verdict(FILE *stream, const br_table *sides, const char *cold)
{
    long long flattered = 0;
    for (int64_t row = 0; row < sides->row_count; row++)
        flattered += !isnan(br_get_real(sides, row, "flattery"));
    if (flattered)
        br_print_paragraph(
            stream, 0,
            "The hot figure flatters %lld of %lld: %s takes that many times as long. "
            "Inside a model, a layer's data comes from memory, so quote rotate.",
            flattered, (long long)sides->row_count, cold);
    else
        fprintf(stream, "No hot figure flatters: %s is never clearly over 10%% slower.\n", cold);
}

static void print_cache_modes(FILE *stream, const br_table *table, const br_column *columns)
{
    bool measured[BR_CACHE_MODE_COUNT] = {false};
    for (int64_t row = 0; row < table->row_count; row++)
        if (mode_of(table, row) >= 0)
            measured[mode_of(table, row)] = true;
    const int modes = measured[BR_HOT] + measured[BR_ROTATE] + measured[BR_FLUSH];
    if (modes < 2)
        return;
    g_auto(br_table) sides = {0};
    g_autofree bool *taken = g_new0(bool, table->row_count);
    for (int64_t row = 0; row < table->row_count; row++) {
        if (taken[row])
            continue;
        const mode_rows rows = take_rows(table, row, modes, taken);
        add_row(&sides, table, &rows, columns);
    }
    print_sides(stream, &sides, columns);
    if (measured[BR_HOT])
        print_verdict(stream, &sides,
                      br_cache_mode_names[measured[BR_ROTATE] ? BR_ROTATE : BR_FLUSH]);
}

void br_print_timings(const br_sink *sink, const br_report *report, const br_column *columns)
{
    FILE *stream = sink->stream;
    br_print_paragraph(stream, 0, "%s", report->title);
    fputc('\n', stream);
    br_print_table(stream, &report->results, 0, report->results.row_count, columns);
    print_cache_modes(stream, &report->results, columns);
    bool all_verified = true;
    for (int64_t row = 0; row < report->results.row_count; row++)
        all_verified &= br_get(&report->results, row, verified);
    fprintf(stream,
            "\n%s result was checked before it was timed. Times are medians; --json has their "
            "intervals.\n",
            all_verified ? "Every" : "Not every");
}
