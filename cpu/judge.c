// Lends the reference to backend/, a node at a time.
#include "backend/judge.h"

#include "cpu/reference.h"

// Runs a graph of the node alone, in which each source is a view with no work and memory of its own.
static sinter_status compute_node(const struct graph *graph, uint8_t *const *memory, int index) {
    struct node nodes[MAX_SOURCES + 1] = {0}, *node = &nodes[MAX_SOURCES];
    uint8_t *bytes[MAX_SOURCES + 1] = {0};
    *node = graph->nodes[index];
    bytes[MAX_SOURCES] = memory[node->root];
    node->root = MAX_SOURCES;
    for (int s = 0; s < MAX_SOURCES; s++) {
        if (node->sources[s] == NO_NODE)
            continue;
        nodes[s] = graph->nodes[node->sources[s]];
        bytes[s] = memory[nodes[s].root];
        nodes[s].op = OP_VIEW;
        nodes[s].root = node->sources[s] = s;
    }
    return reference_compute(&(struct graph){.nodes = nodes, .count = COUNT_OF(nodes)}, bytes);
}

const struct judge cpu_judge = {compute_node, value_decode};
