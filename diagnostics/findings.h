// Compares results with the reference's, and keeps count of what differs.
#ifndef SINTER_FINDINGS_H
#define SINTER_FINDINGS_H

#include "graph/graph.h"

// Start from zero.
struct comparison {
    double differences, squares; // sums of squares
    double largest, got, wanted; // of the element that is farthest out
    int64_t element;
};

// Takes in one block, or one value of a plain type. `number` counts blocks.
void compare_block(struct comparison *comparison, sinter_type type, const uint8_t *got, const uint8_t *wanted,
                   int64_t number);
// Infinite if an integer, an infinity or a NaN does not match.
double comparison_error(const struct comparison *comparison);

// The error that a result of this type may have by rounding the other way.
double type_limit(sinter_type type);

struct tally_of_checks {
    int64_t checked, differing;
};

// Start from zero.
struct findings {
    struct tally_of_checks groups, rewritten_nodes;
    double worst_share; // of its limit, that any result's error reached
    char first[MESSAGE_SIZE], worst[MESSAGE_SIZE];
};

// Where a result comes from, for messages.
struct origin {
    const char *place, *context;
    const struct node *node;
};

// Returns whether the result is within the limit.
bool findings_judge(struct findings *findings, const struct comparison *comparison, double limit, struct origin origin);
void findings_add(struct findings *total, const struct findings *later);
void findings_summarise(const struct findings *findings, struct text *text);

static inline bool has_fault(const struct findings *findings) {
    return findings->worst_share > 1;
}

#endif
