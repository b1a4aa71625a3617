// Ops that run alone, as a function that makes its own loads and stores.
#include "fusion/lowering.h"

bool is_routine(const struct graph *graph, int node) {
    (void)graph, (void)node;
    return false;
}

void lower_routine(struct lowering *at) {
    at->draft->group.anchor = ANCHOR_ROUTINE;
}
