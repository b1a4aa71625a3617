// Ops that run alone, as a function that makes its own loads and stores.
#include "fusion/lowering.h"
#include "fusion/routine.h"

bool is_routine(const struct graph *graph, int index) {
    const struct node *node = &graph->nodes[index];
    return node_quantises(graph, node);
}

void lower_routine(struct lowering *at) {
    struct operand tensors[ROUTINE_TENSORS];
    for (int t = 0; t < ROUTINE_TENSORS; t++)
        tensors[t] = (struct operand){.access = ACCESS_READ_ANY, .region.value = NO_NODE, .tile = 1};
    tensors[0] = make_operand(at->draft->graph, at->index, ACCESS_WRITE_ANY);
    for (int s = 0; s < MAX_SOURCES; s++)
        if (has_source(at, s))
            tensors[1 + s] = source_operand(at, s, ACCESS_READ_ANY);
    at->draft->group.anchor = ANCHOR_ROUTINE;
    for (int t = 0; t < ROUTINE_TENSORS; t++) {
        struct step use = new_step(at, STEP_SOURCE, NONE, NONE);
        use.op = at->node->op;
        use.params = at->node->params;
        use.operand = draft_operand(at->draft, &tensors[t]);
        draft_step(at->draft, use);
    }
}
