// A set of half-open intervals, in order of their starts. Each call takes logarithmic time, as it is a treap.
#ifndef SINTER_INTERVALS_H
#define SINTER_INTERVALS_H

#include "base/base.h"

// The caller owns it, and leaves `start` and `end` alone while it is in a set. A set is its root, or NULL if empty.
struct interval {
    int64_t start, end;
    struct interval *parent, *children[2];
    int64_t last_end, longest; // in its subtree
};

void intervals_add(struct interval **set, struct interval *interval);
void intervals_remove(struct interval **set, struct interval *interval);
// These give the first that qualifies, or NULL. `after` is NULL or an earlier answer.
struct interval *intervals_overlapping(struct interval *set, int64_t start, int64_t end, struct interval *after);
struct interval *intervals_of_length(struct interval *set, int64_t least);

#endif
