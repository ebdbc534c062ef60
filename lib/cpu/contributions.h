/* Lists what the lookups of one table add to its rows' gradients, and hands that on row by row. */
#ifndef BR_CPU_CONTRIBUTIONS_H
#define BR_CPU_CONTRIBUTIONS_H

#include "cpu/table_kernels.h"

/* A table's rows are dealt into parts by a hash, which spreads even neighbouring hot rows. */
typedef struct br_row_share {
    int64_t index, count;
    const uint8_t *labels; /* from br_label_parts, or NULL to read every index instead */
} br_row_share;

/* Each function needs sound offsets. */
int64_t br_table_lookups(const br_lookup *lookup, const br_embedding *table);

/* Stores the low byte of its part's index for each position of the bags. */
void br_label_parts(const br_bag_job *bags, int64_t parts, uint8_t *labels);

/* Memory for twice `capacity` contributions. That is at least 4, or else above the table's lookups.
 * A part that has more is taken in several passes. */
typedef struct br_list_room {
    br_contribution *items;
    int64_t capacity;
} br_list_room;

/* Gives `update` all contributions to one part of the job's table. The job has none yet. */
void br_update_part(const br_lookup *lookup, br_row_share part, br_list_room room,
                    void (*update)(const br_update_job *), br_update_job job);

#endif
