/* Finding and ordering a table's rows without moving them. */
#ifndef BR_REPORT_ROW_ORDER_H
#define BR_REPORT_ROW_ORDER_H

#include "private.h"

/* What tells one row from another, among those of one run. */
typedef struct br_row_name {
    const char *workload, *device, *isa;
} br_row_name;

br_row_name br_name_of_row(const br_table *table, int64_t row);
int br_compare_row_names(br_row_name a, br_row_name b);

/* Each gives the row numbers in order, which the caller frees; or NULL without memory. Ties keep
 * their order, and a row without a number comes last. */
int64_t *br_order_by_name(const br_table *table);
int64_t *br_order_by_number(const br_table *table, const char *key);

/* The first row of that name, or -1. */
int64_t br_find_row(const br_table *table, const int64_t *by_name, br_row_name name);

#endif
