#include "diagnostics/traffic.h"

static bool same_region(const struct region *a, const struct region *b) {
    return regions_overlap(a, b) && a->offset == b->offset && a->bytes == b->bytes;
}

// The elements that a node's ids can pick from a table in this region, or INT64_MAX if it has no such table.
static int64_t elements_picked(const struct graph *graph, int index, const struct region *region) {
    const struct node *node = &graph->nodes[index];
    int table = node->op == OP_SET_ROWS ? index : node->sources[node->op == OP_ADD_ID];
    if (node->op != OP_SET_ROWS && node->op != OP_GET_ROWS && node->op != OP_ADD_ID && node->op != OP_MUL_MAT_ID)
        return INT64_MAX;
    struct region whole = node_region(graph, table);
    if (!same_region(&whole, region))
        return INT64_MAX;
    const struct layout *first = &graph->nodes[node->sources[0]].layout;
    if (node->op == OP_MUL_MAT_ID)
        return first->ne[0] * first->ne[1] *
               min64(first->ne[2], layout_elements(&graph->nodes[node->sources[2]].layout));
    return layout_elements(node->op == OP_SET_ROWS ? first : &node->layout);
}

static int64_t operand_bytes(const struct group *group, const struct graph *graph, const struct operand *operand) {
    int64_t elements = shape_elements(operand->ne);
    for (int i = 0; i < group->node_count; i++)
        elements = min64(elements, elements_picked(graph, group->nodes[i], &operand->region));
    const struct type_info *type = type_info(operand->type);
    return min64(operand->region.bytes, elements / type->block * type->bytes);
}

int64_t group_bytes(const struct group *group, const struct graph *graph) {
    int64_t bytes = 0;
    for (const struct operand *operand = group->operands; operand < group->operands + group->operand_count; operand++) {
        const struct operand *first = group->operands;
        while (first < operand && !(same_region(&first->region, &operand->region) &&
                                    operand_is_written(first) == operand_is_written(operand)))
            first++;
        bytes += first == operand ? operand_bytes(group, graph, operand) : 0;
    }
    return bytes;
}
