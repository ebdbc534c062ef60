/* The ledger's insides, which its two files share. */
#ifndef BR_CLI_LEDGER_STEPS_H
#define BR_CLI_LEDGER_STEPS_H

#include "cli/ledger.h"

typedef struct br_ledger_step {
    enum { BR_STEP_PENDING, BR_STEP_FOREIGN, BR_STEP_KEPT, BR_STEP_MEASURED } state;
    int64_t rows, rows_found; /* in the earlier output */
} br_ledger_step;

/* -1 for a cell that is no integer. */
static inline int64_t br_get_index(const br_table *table, int64_t row, const char *key)
{
    const br_cell cell = br_get_cell(table, row, key);
    return cell.kind == BR_INTEGER ? cell.integer : -1;
}

void br_enter_row(br_ledger *ledger, const br_table *from, int64_t row, int64_t step,
                  int64_t position, bool is_earlier);

/* Sets `inputs`, once the command has read its files. */
void br_identify_inputs(br_ledger *ledger);

/* Under --resume, enters the output's rows. `listed` has all rows of the sweep, in the order of
 * due_places. */
bitroof_status br_read_earlier_output(br_ledger *ledger, const br_table *listed);

#endif
