// What the lowerings of the ops share.
#ifndef SINTER_LOWERING_H
#define SINTER_LOWERING_H

#include "fusion/draft.h"

struct lowering {
    struct draft *draft;
    const struct node *node;
    int index;
    int part;
    // If it has a rank: takes each position of the part that the node joins to one of the node's own.
    struct index_map order;
};

static inline const struct layout *source_layout(const struct lowering *at, int source) {
    return &at->draft->graph->nodes[at->node->sources[source]].layout;
}

static inline bool has_source(const struct lowering *at, int source) {
    return at->node->sources[source] != NO_NODE;
}

static inline struct operand source_operand(const struct lowering *at, int source, enum access access) {
    return make_operand(at->draft->graph, at->node->sources[source], access);
}

// Stands for a source that is not given. It has no elements.
static inline struct operand absent_operand(void) {
    return (struct operand){.access = ACCESS_READ_ANY, .region.value = NO_NODE, .tile = 1};
}

static inline struct part *current_part(const struct lowering *at) {
    return &at->draft->group.parts[at->part];
}

static inline struct step new_step(const struct lowering *at, enum step_code code, int a, int b) {
    return (struct step){.code = code, .type = SINTER_F32, .part = at->part, .operand = NONE, .a = a, .b = b};
}

void begin_part(struct lowering *at, int64_t positions);
// The caller has made the legality check. `row` is the step that chooses the operand's row, or NONE.
int load_from_memory(const struct lowering *at, const struct operand *operand, int row);
// For an operand of which any position may read any element.
int random_access_operand(const struct lowering *at, const struct operand *operand);
void store_result(const struct lowering *at, int value);

typedef void lowering_function(struct lowering *at);
lowering_function lower_mul_mat, lower_convolution, lower_routine;
bool is_routine(const struct graph *graph, int node);

#endif
