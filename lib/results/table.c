#include "results/table.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool grow(br_table *table)
{
    const int64_t capacity = br_max(2 * table->capacity, 16);
    for (int column = 0; column < table->column_count; column++) {
        br_cell *cells = realloc(table->columns[column], (size_t)capacity * sizeof *cells);
        if (!cells)
            return false;
        memset(cells + table->capacity, 0, (size_t)(capacity - table->capacity) * sizeof *cells);
        table->columns[column] = cells;
    }
    table->capacity = capacity;
    return true;
}

void br_add_row(br_table *table)
{
    if (table->out_of_memory || (table->row_count == table->capacity && !grow(table)))
        table->out_of_memory = true;
    else
        table->row_count++;
}

/* Rows set their keys in the same order, and equal literals usually have one address. */
static int find_column(const br_table *table, const char *key)
{
    if (table->last_column + 1 < table->column_count && table->keys[table->last_column + 1] == key)
        return table->last_column + 1;
    for (int column = 0; column < table->column_count; column++)
        if (table->keys[column] == key)
            return column;
    for (int column = 0; column < table->column_count; column++)
        if (table->keys[column][0] == key[0] && strcmp(table->keys[column], key) == 0)
            return column;
    return -1;
}

static int add_column(br_table *table, const char *key)
{
    if (table->column_count == BR_MAX_COLUMNS)
        return -1;
    table->columns[table->column_count] = calloc((size_t)table->capacity, sizeof(br_cell));
    if (!table->columns[table->column_count])
        return -1;
    table->keys[table->column_count] = key;
    return table->column_count++;
}

static void free_cell(const br_cell *cell)
{
    if (cell->kind == BR_TEXT && !cell->is_constant)
        free(cell->text);
}

void br_set_cell(br_table *table, int64_t row, const char *key, br_cell cell)
{
    int column = find_column(table, key);
    if (column < 0 && !table->out_of_memory)
        column = add_column(table, key);
    table->out_of_memory |= column < 0 || (cell.kind == BR_TEXT && !cell.text);
    if (table->out_of_memory) {
        free_cell(&cell);
        return;
    }
    table->last_column = column;
    free_cell(&table->columns[column][row]);
    table->columns[column][row] = cell;
}

static void put(br_table *table, const char *key, br_cell cell)
{
    br_set_cell(table, table->row_count - 1, key, cell);
}

void br_put_constant(br_table *table, const char *key, const char *text)
{
    put(table, key, (br_cell){text ? BR_TEXT : BR_NULL, .is_constant = true, .text = (char *)text});
}

/* A sweep repeats most of its text, so a cell shares that of the one above where it can. */
void br_put_text(br_table *table, const char *key, const char *text)
{
    const br_cell above = text && table->row_count > 1
                              ? br_get_cell(table, table->row_count - 2, key)
                              : (br_cell){.kind = BR_NULL};
    if (!text || (above.kind == BR_TEXT && strcmp(above.text, text) == 0))
        br_put_constant(table, key, text ? above.text : NULL);
    else
        br_put_printf(table, key, "%s", text);
}

void br_put_words(br_table *table, const char *key, const char *words)
{
    br_put_printf(table, key, "%s", words);
    if (!table->out_of_memory)
        table->columns[table->last_column][table->row_count - 1].is_list = true;
}

void br_borrow_row(br_table *table, const br_table *from, int64_t row)
{
    br_add_row(table);
    for (int column = 0; column < from->column_count; column++) {
        br_cell cell = from->columns[column][row];
        cell.is_constant = true;
        put(table, from->keys[column], cell);
    }
}

void br_put_cells(br_table *table, const br_table *from, int64_t row)
{
    for (int column = 0; column < from->column_count; column++) {
        br_cell cell = from->columns[column][row];
        cell.is_constant = false;
        if (cell.kind == BR_TEXT)
            cell.text = strdup(cell.text);
        put(table, from->keys[column], cell);
    }
}

void br_append_row(br_table *table, const br_table *from, int64_t row)
{
    br_add_row(table);
    br_put_cells(table, from, row);
}

void br_put_printf(br_table *table, const char *key, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    put(table, key, (br_cell){.kind = BR_TEXT, .text = text});
}

void br_put_integer(br_table *table, const char *key, int64_t value)
{
    put(table, key, (br_cell){.kind = BR_INTEGER, .integer = value});
}

void br_put_count(br_table *table, const char *key, int64_t value)
{
    put(table, key, (br_cell){.kind = value ? BR_INTEGER : BR_NULL, .integer = value});
}

void br_put_real(br_table *table, const char *key, double value)
{
    put(table, key, (br_cell){.kind = isfinite(value) ? BR_REAL : BR_NULL, .real = value});
}

void br_put_boolean(br_table *table, const char *key, bool value)
{
    put(table, key, (br_cell){.kind = BR_BOOLEAN, .integer = value});
}

void br_put_maybe(br_table *table, const char *key, br_maybe value)
{
    put(table, key, (br_cell){.kind = value ? BR_BOOLEAN : BR_NULL, .integer = value == BR_YES});
}

br_cell br_get_cell(const br_table *table, int64_t row, const char *key)
{
    const int column = row >= 0 && row < table->row_count ? find_column(table, key) : -1;
    return column < 0 ? (br_cell){.kind = BR_NULL} : table->columns[column][row];
}

double br_get_real(const br_table *table, int64_t row, const char *key)
{
    const br_cell cell = br_get_cell(table, row, key);
    return cell.kind == BR_REAL ? cell.real : cell.kind == BR_INTEGER ? (double)cell.integer : NAN;
}

const char *br_get_text(const br_table *table, int64_t row, const char *key)
{
    const br_cell cell = br_get_cell(table, row, key);
    return cell.kind == BR_TEXT ? cell.text : "";
}

int64_t br_get_integer(const br_table *table, int64_t row, const char *key)
{
    const br_cell cell = br_get_cell(table, row, key);
    if (cell.kind == BR_REAL && fabs(cell.real) < 0x1p63)
        return (int64_t)cell.real;
    return cell.kind == BR_INTEGER ? cell.integer : 0;
}

br_maybe br_get_maybe(const br_table *table, int64_t row, const char *key)
{
    const br_cell cell = br_get_cell(table, row, key);
    return cell.kind != BR_BOOLEAN ? BR_UNKNOWN : cell.integer ? BR_YES : BR_NO;
}

bool br_get_boolean(const br_table *table, int64_t row, const char *key)
{
    return br_get_maybe(table, row, key) == BR_YES;
}

bool br_cells_agree(const br_table *a, int64_t a_row, const br_table *b, int64_t b_row,
                    const char *key)
{
    const br_cell first = br_get_cell(a, a_row, key), second = br_get_cell(b, b_row, key);
    if (first.kind != second.kind || first.kind == BR_NULL)
        return first.kind == second.kind;
    return first.kind == BR_TEXT ? strcmp(first.text, second.text) == 0
                                 : first.integer == second.integer;
}

bool br_column_varies(const br_table *table, const char *key)
{
    for (int64_t row = 1; row < table->row_count; row++)
        if (!br_cells_agree(table, 0, table, row, key))
            return true;
    return false;
}

bool br_rows_agree(const br_table *a, int64_t a_row, const br_table *b, int64_t b_row,
                   const char *const *keys)
{
    for (; *keys; keys++)
        if (!br_cells_agree(a, a_row, b, b_row, *keys))
            return false;
    return true;
}

void br_truncate_table(br_table *table, int64_t rows)
{
    for (int column = 0; column < table->column_count; column++) {
        for (int64_t row = rows; row < table->row_count; row++) {
            free_cell(&table->columns[column][row]);
            table->columns[column][row] = (br_cell){.kind = BR_NULL};
        }
    }
    table->row_count = rows;
    table->out_of_memory = false;
}

void br_free_table(br_table *table)
{
    br_truncate_table(table, 0);
    for (int column = 0; column < table->column_count; column++)
        free(table->columns[column]);
    *table = (br_table){0};
}
