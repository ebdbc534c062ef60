#include "report/row_order.h"

#include "core/array.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

br_row_name br_name_of_row(const br_table *table, int64_t row)
{
    return (br_row_name){br_get_text(table, row, "workload"), br_get_text(table, row, "device"),
                         br_get_text(table, row, "isa")};
}

int br_compare_row_names(br_row_name a, br_row_name b)
{
    int order = strcmp(a.workload, b.workload);
    order = order ? order : strcmp(a.device, b.device);
    return order ? order : strcmp(a.isa, b.isa);
}

typedef struct ordering {
    const br_table *table;
    const char *key; /* NULL for the name */
} ordering;

static int compare_numbers(double a, double b)
{
    return isnan(a) || isnan(b) ? !isnan(b) - !isnan(a) : (a > b) - (a < b);
}

static int compare_rows(const void *first, const void *second, void *user)
{
    const ordering *by = user;
    const int64_t a = *(const int64_t *)first, b = *(const int64_t *)second;
    const int order =
        by->key ? compare_numbers(br_get_real(by->table, a, by->key),
                                  br_get_real(by->table, b, by->key))
                : br_compare_row_names(br_name_of_row(by->table, a), br_name_of_row(by->table, b));
    return order ? order : br_order_of(a, b);
}

static int64_t *order_rows(ordering by)
{
    int64_t *rows = calloc((size_t)by.table->row_count + 1, sizeof *rows);
    if (!rows)
        return NULL;
    for (int64_t row = 0; row < by.table->row_count; row++)
        rows[row] = row;
    qsort_r(rows, (size_t)by.table->row_count, sizeof *rows, compare_rows, &by);
    return rows;
}

int64_t *br_order_by_name(const br_table *table)
{
    return order_rows((ordering){table, NULL});
}

int64_t *br_order_by_number(const br_table *table, const char *key)
{
    return order_rows((ordering){table, key});
}

int64_t br_find_row(const br_table *table, const int64_t *by_name, br_row_name name)
{
    int64_t low = 0, high = table->row_count;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        if (br_compare_row_names(br_name_of_row(table, by_name[middle]), name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    const bool found = low < table->row_count &&
                       br_compare_row_names(br_name_of_row(table, by_name[low]), name) == 0;
    return found ? by_name[low] : -1;
}
