#include "backend/intervals.h"

// It shapes the tree, and changes no answer.
static uint64_t priority(const struct interval *interval) {
    uint64_t bits = (uintptr_t)interval * 0x9e3779b97f4a7c15;
    return (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
}

static void summarise(struct interval *node) {
    node->last_end = node->end;
    node->longest = node->end - node->start;
    for (int side = 0; side < 2; side++) {
        if (node->children[side]) {
            node->last_end = max64(node->last_end, node->children[side]->last_end);
            node->longest = max64(node->longest, node->children[side]->longest);
        }
    }
}

static void summarise_upwards(struct interval *node) {
    for (; node; node = node->parent)
        summarise(node);
}

static struct interval **link_to(struct interval **set, const struct interval *node) {
    return node->parent ? &node->parent->children[node->parent->children[1] == node] : set;
}

static void rotate_up(struct interval **set, struct interval *node) {
    struct interval *parent = node->parent;
    int side = parent->children[1] == node;
    *link_to(set, parent) = node;
    node->parent = parent->parent;
    parent->children[side] = node->children[!side];
    if (parent->children[side])
        parent->children[side]->parent = parent;
    node->children[!side] = parent;
    parent->parent = node;
    summarise(parent);
}

void intervals_add(struct interval **set, struct interval *interval) {
    struct interval **link = set;
    interval->parent = interval->children[0] = interval->children[1] = NULL;
    for (; *link; link = &(*link)->children[interval->start >= (*link)->start])
        interval->parent = *link;
    *link = interval;
    while (interval->parent && priority(interval) > priority(interval->parent))
        rotate_up(set, interval);
    summarise_upwards(interval);
}

void intervals_remove(struct interval **set, struct interval *interval) {
    for (struct interval **below = interval->children; below[0] || below[1];)
        rotate_up(set, below[!below[0] || (below[1] && priority(below[1]) > priority(below[0]))]);
    *link_to(set, interval) = NULL;
    summarise_upwards(interval->parent);
}

static struct interval *first_ending_after(struct interval *node, int64_t point) {
    while (node && node->last_end > point) {
        bool on_left = node->children[0] && node->children[0]->last_end > point;
        if (!on_left && node->end > point)
            return node;
        node = node->children[!on_left];
    }
    return NULL;
}

static struct interval *next_ending_after(struct interval *node, int64_t point) {
    struct interval *found = first_ending_after(node->children[1], point);
    for (struct interval *parent = node->parent; !found && parent; node = parent, parent = node->parent)
        if (parent->children[0] == node)
            found = parent->end > point ? parent : first_ending_after(parent->children[1], point);
    return found;
}

struct interval *intervals_overlapping(struct interval *set, int64_t start, int64_t end, struct interval *after) {
    struct interval *found = after ? next_ending_after(after, start) : first_ending_after(set, start);
    return found && found->start < end ? found : NULL;
}

struct interval *intervals_of_length(struct interval *set, int64_t least) {
    while (set && set->longest >= least) {
        bool on_left = set->children[0] && set->children[0]->longest >= least;
        if (!on_left && set->end - set->start >= least)
            return set;
        set = set->children[!on_left];
    }
    return NULL;
}
