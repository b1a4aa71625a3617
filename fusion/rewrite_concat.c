// A large CONCAT becomes a copy of each source into its share of the result. Each copy follows the node that makes its
// source, and so can join that node's group, which saves a pass over memory.
#include "fusion/rewrite.h"

enum { FEWEST_VALUES = 1 << 16 }; // fewer cost little but their launch

// The last node to write this source, if it writes all of it and could store it in a second place. Else NO_NODE.
static int maker_of(const struct rewriter *rewriter, int concat, int source) {
    const struct node *read = source_at(rewriter, concat, source);
    for (int i = concat - 1; i >= max64(concat - REWRITE_REACH, 0); i--) {
        const struct node *made = node_at(rewriter, i);
        if (made->root != read->root || !node_has_work(rewriter->graph, i))
            continue;
        bool whole = made->offset == read->offset && layout_is_contiguous(&made->layout) &&
                     layout_is_contiguous(&read->layout) && layout_span(&made->layout) == layout_span(&read->layout);
        bool alone = made->op == OP_FLASH_ATTN_EXT || op_table[made->op].is_routine || made->op == OP_CONCAT;
        return whole && !alone && stays_unchanged(rewriter, source_of(rewriter, concat, source), i, concat) ? i
                                                                                                            : NO_NODE;
    }
    return NO_NODE;
}

// A copy of the whole result, such as its cast, which the sources can go to instead. Else the CONCAT itself.
static int destination_of(const struct rewriter *rewriter, int concat) {
    int copy = sole_reader(rewriter, concat, 0);
    const struct node *node = copy == NO_NODE ? NULL : node_at(rewriter, copy);
    bool suits = node && node->op == OP_CPY && node->root == copy && !node->kept && is_float(node->layout.type) &&
                 same_shape(&node->layout, &node_at(rewriter, concat)->layout) &&
                 reads_whole(rewriter, copy, 0, concat);
    return suits ? copy : concat;
}

// Such a reader takes the CONCAT into its own group, or has a rewrite for it. A GROUP_NORM could too, but reads its
// long rows twice.
static bool is_absorbed(const struct rewriter *rewriter, int concat) {
    int reader = rewriter->next_touch[concat];
    enum op op = reader == NO_NODE ? OP_NONE : node_at(rewriter, reader)->op;
    bool joins = op_table[op].expression || op == OP_CPY || op == OP_NORM || op == OP_RMS_NORM || op == OP_SET_ROWS ||
                 op == OP_ROPE;
    return (joins && reads_whole(rewriter, reader, 0, concat)) || is_window(rewriter, concat);
}

void rewrite_concat(struct rewriter *rewriter, int concat) {
    const struct node *node = node_at(rewriter, concat);
    if (node->op != OP_CONCAT || node->root != concat || node->kept || !is_float(node->layout.type) ||
        layout_elements(&node->layout) < FEWEST_VALUES)
        return;
    int destination = destination_of(rewriter, concat), dim = node->params.dim, makers[2];
    int64_t joining = 0, start = 0;
    for (int s = 0; s < 2; s++) {
        makers[s] = maker_of(rewriter, concat, s);
        joining += makers[s] == NO_NODE ? 0 : layout_elements(&source_at(rewriter, concat, s)->layout);
    }
    if (2 * joining < layout_elements(&node->layout) || (destination == concat && is_absorbed(rewriter, concat)))
        return;
    for (int s = 0; s < 2; s++) {
        int first = rewriter->graph->count, after = makers[s] == NO_NODE ? concat : makers[s];
        struct layout share = node_at(rewriter, destination)->layout;
        struct node_request request = node_request(OP_CPY);
        share.ne[dim] = source_at(rewriter, concat, s)->layout.ne[dim];
        request.sources[0] = source_of(rewriter, concat, s);
        request.into = graph_view(rewriter->graph, destination, &share, share.ne[dim] ? start * share.nb[dim] : 0);
        note_rewrite(rewriter, add_in_place_of(rewriter, after, &request), REWRITE_CONCAT, NULL);
        follow_with_added(rewriter, after, first);
        start += share.ne[dim];
    }
    drop_node(rewriter, concat);
    drop_node(rewriter, destination);
}
