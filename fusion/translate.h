// What the translators share. Each turns one kind of node into steps of a draft.
#ifndef SINTER_TRANSLATE_H
#define SINTER_TRANSLATE_H

#include "fusion/draft.h"

struct translation {
    struct draft *draft;
    const struct node *node;
    int index;
    int part;
    // Unless its rank is 0, this maps each position of the part that the node joins to one of the node's own.
    struct index_map order;
};

static inline const struct layout *source_layout(const struct translation *at, int source) {
    return &at->draft->graph->nodes[at->node->sources[source]].layout;
}

static inline bool has_source(const struct translation *at, int source) {
    return at->node->sources[source] != NO_NODE;
}

static inline struct operand source_operand(const struct translation *at, int source, enum access access) {
    return make_operand(at->draft->graph, at->node->sources[source], access);
}

// Stands for a source that is not given. It has no elements.
static inline struct operand absent_operand(void) {
    return (struct operand){.access = ACCESS_READ_ANY, .region.value = NO_NODE, .tile = 1};
}

static inline struct part *current_part(const struct translation *at) {
    return &at->draft->group.parts[at->part];
}

static inline struct step new_step(const struct translation *at, enum step_code code, int a, int b) {
    return (struct step){.code = code, .type = SINTER_F32, .part = at->part, .operand = NONE, .a = a, .b = b};
}

void begin_part(struct translation *at, int64_t positions);
// Adds a load that the caller has checked, or finds an equal one. `row` is the step that chooses the row, or NONE.
int load_from_memory(const struct translation *at, const struct operand *operand, int row);
// Checks and adds an operand of which any position may read any element.
int random_access_operand(const struct translation *at, const struct operand *operand);
void store_result(const struct translation *at, int value);

typedef void translator(struct translation *at);
translator translate_mul_mat, translate_convolution, translate_routine;
bool is_routine(const struct graph *graph, int node);

#endif
