#include "cpu/contributions.h"

#include "cpu/bags.h"

/* More buckets than this would not keep their lines in L1. */
enum { MAX_DIGIT_BITS = 9 };

enum { BAGS_AT_A_LEAP = 16 };

typedef struct range {
    int64_t first, end;
} range;

static range segments_of(const br_lookup *lookup, const br_embedding *table)
{
    const int64_t first = (int64_t)table->first_feature * lookup->ranks;
    return (range){first, first + (int64_t)table->feature_count * lookup->ranks};
}

static range positions_of(const br_lookup *lookup, const br_embedding *table)
{
    if (table->feature_count == 0)
        return (range){0, 0};
    const range segments = segments_of(lookup, table);
    const br_segment first = br_segment_at(lookup, &lookup->host, segments.first),
                     last = br_segment_at(lookup, &lookup->host, segments.end - 1);
    return (range){br_index_at(lookup->offsets, first.first_bag),
                   br_index_at(lookup->offsets, last.first_bag + last.bags)};
}

int64_t br_table_lookups(const br_lookup *lookup, const br_embedding *table)
{
    const range positions = positions_of(lookup, table);
    return positions.end - positions.first;
}

static int64_t part_of(int64_t row, int64_t parts)
{
    const uint32_t hash = (uint32_t)row * 0x9E3779B9u; /* the golden ratio's fraction */
    return hash * parts >> 32;
}

void br_label_parts(const br_bag_job *bags, int64_t parts, uint8_t *labels)
{
    const br_index_array indices = bags->indices;
    const int64_t rows = bags->table->rows, end = br_bag_start(bags, bags->values.rows);
    for (int64_t position = br_bag_start(bags, 0); position < end; position++)
        labels[position] =
            (uint8_t)part_of(br_row_for(br_index_at(indices, position), rows), parts);
}

static void sort_by_digit(const br_contribution *from, br_contribution *to, int64_t count,
                          int shift, int bits)
{
    const uint32_t mask = (1u << bits) - 1;
    int64_t starts[1 << MAX_DIGIT_BITS];
    memset(starts, 0, sizeof *starts << bits);
    for (int64_t i = 0; i < count; i++)
        starts[from[i].row >> shift & mask]++;
    for (int64_t digit = 0, before = 0; digit <= mask; digit++) {
        const int64_t tally = starts[digit];
        starts[digit] = before;
        before += tally;
    }
    for (int64_t i = 0; i < count; i++)
        to[starts[from[i].row >> shift & mask]++] = from[i];
}

/* Keeps the order within a row. The result is at the list, or just after it. */
static const br_contribution *sort_by_row(br_contribution *list, int64_t count, int64_t rows)
{
    br_contribution *spare = list + count;
    const int row_bits = 64 - __builtin_clzll((uint64_t)(rows - 1) | 1);
    const int bits = (int)br_ceil_div(row_bits, br_ceil_div(row_bits, MAX_DIGIT_BITS));
    for (int shift = 0; shift < row_bits; shift += bits) {
        sort_by_digit(list, spare, count, shift, bits);
        br_contribution *sorted = spare;
        spare = list;
        list = sorted;
    }
    return list;
}

/* One pass over the lookups of a part. It lists those of a range of rows, which shrinks whenever
 * the list is full. */
typedef struct pass {
    br_row_share part;
    br_list_room room;
    range rows;
    void (*update)(const br_update_job *);
    br_update_job job;
} pass;

static void sort_list(pass *self, const br_contribution *end)
{
    br_contribution *list = self->room.items;
    self->job.count = end - list;
    self->job.contributions = self->rows.end - self->rows.first == 1
                                  ? list
                                  : sort_by_row(list, self->job.count, self->job.table->rows);
}

/* Leaves the upper half of the rows to a later pass. If the range's first row fills the lower half,
 * that row is summed as it comes instead. Returns the list's new end. */
static br_contribution *make_room(pass *self)
{
    br_contribution *list = self->room.items;
    sort_list(self, list + self->room.capacity);
    const br_contribution *first = self->job.contributions, *end = first + self->job.count;
    const int64_t middle_row = first[self->job.count / 2].row;
    self->rows.end = br_max(middle_row, self->rows.first + 1);
    while (end > first && end[-1].row >= self->rows.end)
        end--;
    if (middle_row == self->rows.first) {
        self->job.count = end - first - 1; /* the last is kept back, to finish the row with */
        self->job.leaves_row_open = true;
        self->update(&self->job);
        self->job.resumes_row = true;
        first = end - 1;
    }
    memmove(list, first, (size_t)(end - first) * sizeof *list);
    return list + (end - first);
}

/* What the lookups of one bag have in common. */
typedef struct bag_share {
    range positions;
    float divisor;
    const uint8_t *gradient;
} bag_share;

static inline bag_share share_of(const br_bag_job *job, int64_t bag)
{
    const range positions = {br_bag_start(job, bag), br_bag_start(job, bag + 1)};
    return (bag_share){positions, job->takes_mean ? (float)(positions.end - positions.first) : 1,
                       br_view_address(&job->values, bag, 0)};
}

/* Every lookup is written, and then kept or not, since no branch could predict which. */
static inline br_contribution *offer(pass *self, const br_bag_job *job, const bag_share *bag,
                                     int64_t position, br_contribution *next)
{
    const int64_t row = br_row_for(br_index_at(job->indices, position), job->table->rows);
    const float weight = job->weights ? job->weights[position] : 1;
    *next = (br_contribution){(uint32_t)row, weight / bag->divisor, bag->gradient};
    next += (row >= self->rows.first) & (row < self->rows.end) &
            (part_of(row, self->part.count) == self->part.index);
    return next == self->room.items + self->room.capacity ? make_room(self) : next;
}

static br_contribution *offer_all(pass *self, br_bag_job job, br_contribution *next)
{
    for (int64_t i = 0; i < job.values.rows; i++) {
        const bag_share bag = share_of(&job, i);
        for (int64_t position = bag.positions.first; position < bag.positions.end; position++)
            next = offer(self, &job, &bag, position, next);
    }
    return next;
}

/* The bag that holds a position, searching on from an earlier one. */
static int64_t bag_holding(const br_bag_job *job, int64_t bag, int64_t position)
{
    while (bag + BAGS_AT_A_LEAP < job->values.rows &&
           br_bag_start(job, bag + BAGS_AT_A_LEAP) <= position)
        bag += BAGS_AT_A_LEAP;
    while (br_bag_start(job, bag + 1) <= position)
        bag++;
    return bag;
}

static br_contribution *offer_labelled(pass *self, br_bag_job job, br_contribution *next)
{
    const uint8_t *labels = self->part.labels, *end = labels + br_bag_start(&job, job.values.rows);
    int64_t holder = 0;
    for (const uint8_t *at = labels + br_bag_start(&job, 0);
         (at = memchr(at, (uint8_t)self->part.index, (size_t)(end - at))); at++) {
        holder = bag_holding(&job, holder, at - labels);
        const bag_share bag = share_of(&job, holder);
        next = offer(self, &job, &bag, at - labels, next);
    }
    return next;
}

static void run_pass(const br_lookup *lookup, pass *self)
{
    const range segments = segments_of(lookup, self->job.table);
    br_contribution *next = self->room.items;
    for (int64_t i = segments.first; i < segments.end; i++) {
        const br_segment segment = br_segment_at(lookup, &lookup->host, i);
        const br_bag_job bags =
            br_bags_between(lookup, &segment, segment.first_bag, segment.first_bag + segment.bags);
        next = self->part.labels ? offer_labelled(self, bags, next) : offer_all(self, bags, next);
    }
    sort_list(self, next);
    self->job.leaves_row_open = false;
    self->update(&self->job);
}

void br_update_part(const br_lookup *lookup, br_row_share part, br_list_room room,
                    void (*update)(const br_update_job *), br_update_job job)
{
    for (int64_t first_row = 0; first_row < job.table->rows;) {
        pass self = {part, room, {first_row, job.table->rows}, update, job};
        run_pass(lookup, &self);
        first_row = self.rows.end;
    }
}
