// Questions about many byte ranges in device buffers, each answered in logarithmic time.
#ifndef SINTER_RANGES_H
#define SINTER_RANGES_H

#include "graph/graph.h"

struct point {
    const struct buffer *buffer;
    int64_t offset;
};

// From a start to an end in one buffer, as the numbers that an axis gives those points. Never empty.
struct range {
    int start, end;
};

// Every point that a range will start or end at. Starts zeroed.
struct axis {
    struct point *points, recent[61];
    int count, capacity;
};
sinter_status axis_add(struct axis *axis, struct point start, int64_t bytes);
// Call it once, after the last axis_add().
void axis_sort(struct axis *axis);
struct range axis_range(const struct axis *axis, struct point start, int64_t bytes);

// A multiset of ranges: two Fenwick trees, each with an entry for every point of the axis. They start zeroed.
struct tally {
    int *starts, *ends;
    int points;
};
void tally_add(struct tally *tally, struct range range, int copies);
int tally_overlapping(const struct tally *tally, struct range range);

// A union of ranges. `skips` has an entry for every point of the axis, and starts zeroed.
void cover_add(int *skips, struct range range);
bool cover_holds(int *skips, struct range range);

#endif
