#include "plugin/ranges.h"

#include <stdlib.h>

static int in_address_order(const void *a, const void *b) {
    const struct point *x = a, *y = b;
    if (x->buffer != y->buffer)
        return (uintptr_t)x->buffer < (uintptr_t)y->buffer ? -1 : 1;
    return (x->offset > y->offset) - (x->offset < y->offset);
}

// An allocator comes back to the same few addresses, so most points need never be sorted.
static sinter_status add_point(struct axis *axis, struct point point) {
    struct point *recent = &axis->recent[(uint64_t)point.offset % COUNT_OF(axis->recent)];
    if (in_address_order(recent, &point) == 0)
        return SINTER_OK;
    TRY(reserve(&axis->points, &axis->capacity, axis->count, sizeof point));
    axis->points[axis->count++] = *recent = point;
    return SINTER_OK;
}

sinter_status axis_add(struct axis *axis, struct point start, int64_t bytes) {
    TRY(add_point(axis, start));
    return add_point(axis, (struct point){start.buffer, start.offset + bytes});
}

void axis_sort(struct axis *axis) {
    if (!axis->count)
        return;
    qsort(axis->points, (size_t)axis->count, sizeof *axis->points, in_address_order);
    int distinct = 1;
    for (int i = 1; i < axis->count; i++)
        if (in_address_order(&axis->points[distinct - 1], &axis->points[i]) != 0)
            axis->points[distinct++] = axis->points[i];
    axis->count = distinct;
}

static int number_of(const struct axis *axis, struct point point) {
    int low = 0;
    for (int high = axis->count - 1; low < high;) {
        int middle = low + (high - low) / 2;
        if (in_address_order(&axis->points[middle], &point) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct range axis_range(const struct axis *axis, struct point start, int64_t bytes) {
    return (struct range){number_of(axis, start), number_of(axis, (struct point){start.buffer, start.offset + bytes})};
}

static void add_at(int *tree, int points, int point, int copies) {
    for (; point < points; point |= point + 1)
        tree[point] += copies;
}

static int sum_before(const int *tree, int point) {
    int sum = 0;
    for (; point > 0; point &= point - 1)
        sum += tree[point - 1];
    return sum;
}

void tally_add(struct tally *tally, struct range range, int copies) {
    add_at(tally->starts, tally->points, range.start, copies);
    add_at(tally->ends, tally->points, range.end, copies);
}

// Those that start before it ends, less those that have ended by its start.
int tally_overlapping(const struct tally *tally, struct range range) {
    return sum_before(tally->starts, range.end) - sum_before(tally->ends, range.start + 1);
}

// The first point from here on whose next byte is not covered. Each search halves its path.
static int first_gap(int *skips, int point) {
    while (skips[point]) {
        skips[point] += skips[point + skips[point]];
        point += skips[point];
    }
    return point;
}

void cover_add(int *skips, struct range range) {
    for (int point = first_gap(skips, range.start); point < range.end; point = first_gap(skips, point))
        skips[point] = 1;
}

bool cover_holds(int *skips, struct range range) {
    return first_gap(skips, range.start) >= range.end;
}
